// A refresh never moves a row or changes which approval is open: new rows go at the end,
// and those that no longer wait keep their place.

import { can, turns, type Session } from "../api/session.ts";
import type { Approval } from "../api/types.ts";
import { button, enable } from "../ui/button.ts";
import { fill, h, redrawn } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { badge, bar, blank, page, when, type Tone } from "../ui/parts.ts";
import { failure, loading } from "../ui/states.ts";
import { detail } from "./detail.ts";
import { summary } from "./request.ts";
import type { Waiting } from "./waiting.ts";

/** Beyond this many finished rows, they are cleared while nobody is at the list. */
const mostFinished = 200;

interface Row { element: HTMLElement; opener: HTMLElement; state: HTMLElement; finished: boolean }

export function inbox(session: Session, waiting: Waiting): HTMLElement {
  const rows = new Map<string, Row>();
  const list = h("ul", { class: "queue", "aria-label": "Approvals" }), heading = h("h2"), reading = h("div", "reading"), content = h("div", "content");
  const nextDetail = turns(session.signal);
  let opened: { id: string; gone(): void } | undefined;

  const finish = (row: Row, text: string, tone: Tone) => {
    row.finished = true;
    row.element.classList.add("finished");
    fill(row.state, badge(text, tone));
  };
  const open = (id: string, row: Row) => {
    for (const other of rows.values()) other.opener.ariaCurrent = other === row ? "true" : null;
    const shown = detail({ ...session, signal: nextDetail() }, id, (approved) => {
      finish(row, approved ? "Approved" : "Denied", approved ? "good" : "bad");
      waiting.refresh();
    });
    opened = { id, gone: shown.gone };
    fill(reading, shown.element);
    return shown.element;
  };
  const add = (approval: Approval) => {
    const { title, detail: line } = summary(approval), state = h("span", "state", when(approval.created));
    const opener = button([icon(approval.kind === "egress" ? "globe" : "code"), h("strong", "", title), state, h("span", "hint", line)], { kind: "row" },
      () => open(approval.id, row).focus({ preventScroll: true }));
    const row: Row = { element: h("li", "", opener), opener, state, finished: false };
    rows.set(approval.id, row);
    list.append(row.element);
  };
  const clear = (spare?: string) => {
    for (const [id, row] of rows) {
      if (!row.finished || id === spare) continue;
      row.element.remove();
      rows.delete(id);
      if (opened?.id === id) opened = undefined;
    }
  };
  const clearer = button("Clear finished", { kind: "quiet" }, () => {
    clear();
    update();
  });
  const split = h("div", "split inbox", h("div", "card", bar(heading, clearer), list), reading);
  const show = redrawn(content, (state: string) => state === "rows" ? split : h("div", "card",
    state === "loading" ? loading() : state === "failed" ? failure(waiting.error, waiting.refresh) :
    blank("inbox", "Nothing is waiting", ["A call of a script or a task, or a sandbox's request, appears here when it needs a person.",
      can(session, "work") && [" To see one, run the refund example in the ", h("a", { href: "#/playground" }, "playground"), "."]])));

  function update(): void {
    if (!waiting.items) return show(waiting.error ? "failed" : "loading");
    const present = new Set(waiting.items.map((approval) => approval.id));
    for (const approval of waiting.items) if (!rows.has(approval.id)) add(approval);
    for (const [id, row] of rows) {
      if (present.has(id)) continue;
      if (!row.finished) finish(row, "Gone", "plain");
      if (opened?.id === id) opened.gone();
    }
    if (rows.size - present.size > mostFinished && !list.matches(":hover, :focus-within")) clear(opened?.id);
    const [first] = rows;
    if (!opened && first) open(...first);
    heading.textContent = waiting.error ? "Not up to date" : waiting.more ? `The oldest ${present.size} that wait` : `${present.size} waiting`;
    enable(clearer, rows.size > present.size);
    show(rows.size ? "rows" : waiting.error ? "failed" : "empty");
  }

  list.addEventListener("keydown", (event) => {
    const row = document.activeElement?.closest("li");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button")?.focus();
  });
  waiting.watch(session.signal, update);
  waiting.refresh();
  update();
  return page("Inbox", "Calls and requests that wait for a person. Nothing happens until someone answers.", null, content);
}
