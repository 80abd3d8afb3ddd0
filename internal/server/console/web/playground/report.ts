// What a run gave.

import type { Run, RunError } from "../api/types.ts";
import { brief, bytes, duration } from "../text/format.ts";
import { pretty } from "../text/json.ts";
import { button } from "../ui/button.ts";
import { code } from "../ui/code.ts";
import { h, type Child } from "../ui/dom.ts";
import { badge, notice, part } from "../ui/parts.ts";
import { timeline } from "./timeline.ts";

type GoTo = (line: number, column: number) => void;

export function headline({ status, stats }: Run): Child {
  const figures = [stats?.durationMs && duration(stats.durationMs), stats?.peakMemoryBytes && bytes(stats.peakMemoryBytes)];
  return [
    h("span", "hint", figures.filter(Boolean).join(" · ")),
    status === "completed" ? badge("Completed", "good") : status === "failed" ? badge("Failed", "bad") : badge("Paused", "wait"),
  ];
}

function fault({ name, code: kind, message, stack, line, column = 1 }: RunError, goTo: GoTo): Child {
  return [
    notice("bad", h("strong", "", brief(name ?? kind)), h("p", "", brief(message, 1000)),
      line ? button(`Line ${line}, column ${column}`, {}, () => goTo(line, column)) : null),
    (stack || message.length > 1000) && h("details", "more", h("summary", "", "Stack"), code(stack.includes(message) ? stack : `${message}\n${stack}`, "plain")),
  ];
}

const mostLogs = 200;

function logs(all: Run["logs"]): Child {
  const long = all.length > mostLogs || all.some(({ text }) => text.length > 500);
  if (long) return code(all.map(({ level, text }) => `${level.padEnd(5)} ${text}`).join("\n"), "plain");
  return h("ol", "logs", all.map(({ level, text }) => h("li", { "data-level": level }, h("span", "level", level), h("span", "", text))));
}

export function report(run: Run, goTo: GoTo): Child {
  return [
    run.status === "completed" && part("Result", run.value ? code(pretty(run.value), "json") : h("p", "hint", "The script returned nothing.")),
    run.error && part("Error", fault(run.error, goTo)),
    part("Calls", run.calls.length ? timeline(run.calls) : h("p", "hint", "The script called no function.")),
    part("Logs", run.logs.length ? logs(run.logs) : h("p", "hint", "The script logged nothing.")),
  ];
}
