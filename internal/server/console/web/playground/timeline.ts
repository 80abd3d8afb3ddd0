import type { Call } from "../api/types.ts";
import { brief, duration } from "../text/format.ts";
import { callText, pretty } from "../text/json.ts";
import { code } from "../ui/code.ts";
import { h } from "../ui/dom.ts";
import { badge, type Tone } from "../ui/parts.ts";

const tones: Record<string, Tone> = { completed: "good", failed: "bad", interrupted: "wait" };

/** A row for each call, with a bar for when it ran. It opens to show the arguments and the outcome. */
export function timeline(calls: Call[]): HTMLElement {
  const timed = calls.filter((call) => !call.replayed), first = Math.min(...timed.map((call) => call.startMs));
  const length = Math.max(0.001, ...timed.map((call) => call.startMs + call.durationMs - first));
  return h("ol", "timeline", calls.map((call) => {
    const tone = tones[call.status] ?? "plain", span = h("span", `span ${tone}`);
    span.style.left = `min(${(100 * (call.startMs - first)) / length}%, 100% - 6px)`;
    span.style.width = `${(100 * call.durationMs) / length}%`;
    const row = h("details", "", h("summary", "",
      h("code", "", brief(call.function)), h("span", "track", !call.replayed && span),
      h("span", "hint", call.replayed ? "replayed" : duration(call.durationMs)),
      badge(call.status === "interrupted" ? "waiting" : call.status, tone)));
    row.addEventListener("toggle", () => row.append(h("div", "opened",
      call.omitted ? h("p", "hint", "The server left out this call's values, since those before it are large.") : code(callText(call.function, call.arguments), "json"),
      call.value && code(`→ ${pretty(call.value)}`, "json"),
      call.error && code(`${call.error.name}: ${call.error.message}`, "plain"))), { once: true });
    return h("li", "", row);
  }));
}
