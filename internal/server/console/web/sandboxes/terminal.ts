// A command line. Each line is a command of its own, with no input; only the folder carries over.

import { messageOf } from "../api/client.ts";
import type { Output } from "../api/types.ts";
import { duration } from "../text/format.ts";
import { button } from "../ui/button.ts";
import { fill, h } from "../ui/dom.ts";
import { input } from "../ui/parts.ts";
import { Escapes } from "./escapes.ts";
import type { Place } from "./place.ts";
import { Screen } from "./screen.ts";

const mostHistory = 200, mostPath = 4096;

const bytesOf = ({ text, base64 }: Output) => (base64 ? Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)) : new TextEncoder().encode(text));
const quoted = (text: string) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** Has the arrow keys walk through earlier lines. The result adds one. */
function recall(line: HTMLInputElement): (command: string) => void {
  const past: string[] = [];
  let back = 0, draft = "";
  line.addEventListener("keydown", (event) => {
    const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    if (back === 0) draft = line.value;
    back = Math.max(0, Math.min(past.length, back + step));
    line.value = past[back - 1] ?? draft;
  });
  return (command) => {
    if (past[0] !== command) past.unshift(command);
    past.length = Math.min(past.length, mostHistory);
    back = 0;
  };
}

export function terminal(place: Place): { shown(): HTMLElement } {
  const screen = new Screen(), line = input({ "aria-label": "Command", placeholder: "Type a command" }), remember = recall(line);
  let dir = "/workspace", running: AbortController | undefined;
  const prompt = h("span", "prompt", `${dir} $`);
  const stopper = button("Stop", { icon: "stop" }, () => {
    running?.abort();
    line.focus();
  });
  stopper.hidden = true;

  async function run(command: string, signal: AbortSignal): Promise<void> {
    const moves = /^cd(\s[^;&|]*)?$/.test(command);
    // The present folder may be gone, and cd must still lead out of it.
    const body = moves ? { shell: `cd ${quoted(dir)} 2>/dev/null; ${command} >/dev/null && pwd` } : { shell: command, dir };
    const streams = new Map([["stdout", new Escapes()], ["stderr", new Escapes()]]);
    let printed = "";
    for await (const event of place.client.stream<Output>("POST", `${place.base}/commands?stream=true`, { body, signal })) {
      if (event.type === "open") place.refresh();
      if (moves && event.type === "stdout") printed = (printed + (event.text ?? "")).slice(0, mostPath);
      else streams.get(event.type)?.read(bytesOf(event), (text, style) => screen.write(text, style || event.type));
      if (!event.exit) continue;
      const { exitCode, durationMs, message } = event.exit;
      if (moves && exitCode === 0 && printed.startsWith("/")) return fill(prompt, `${(dir = printed.replace(/\n$/, ""))} $`);
      return screen.say([`exit ${exitCode}`, duration(durationMs), message].filter(Boolean).join(" · "), exitCode ? "ending c1" : "ending");
    }
    throw new Error("The output ended before the command did.");
  }

  const form = h("form", "command", prompt, line, stopper, button("Clear", { kind: "quiet" }, () => screen.clear()));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const command = line.value.trim();
    if (!command || running) return;
    remember(command);
    line.value = "";
    if (command === "clear") return screen.clear();
    screen.say(`${dir} $ ${command}`, "echo");
    screen.toEnd();
    running = new AbortController();
    stopper.hidden = false;
    line.placeholder = "Running… Ctrl C stops it";
    const signal = AbortSignal.any([running.signal, place.signal]);
    await run(command, signal).catch((error: unknown) => screen.say(signal.aborted ? "stopped" : messageOf(error), "ending c1"));
    running = undefined;
    stopper.hidden = true;
    line.placeholder = "Type a command";
  });
  line.addEventListener("keydown", (event) => {
    if (event.ctrlKey && event.key === "c" && line.selectionStart === line.selectionEnd) running?.abort();
  });
  screen.element.addEventListener("click", () => getSelection()?.isCollapsed && line.focus());
  screen.say("Each line runs in a new shell, with no input. Leaving this sandbox's page stops it.", "ending");
  const element = h("div", "card terminal", screen.element, form);
  return {
    shown() {
      queueMicrotask(() => screen.toEnd());
      return element;
    },
  };
}
