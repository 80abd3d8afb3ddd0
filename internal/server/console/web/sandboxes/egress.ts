// The firewall's decisions, from the audit log, as they are made.

import { messageOf, path } from "../api/client.ts";
import { poll } from "../api/poll.ts";
import { can } from "../api/session.ts";
import type { AuditLine } from "../api/types.ts";
import { brief, clock } from "../text/format.ts";
import { fill, h } from "../ui/dom.ts";
import { badge, bar, blank, cells, table } from "../ui/parts.ts";
import { closed } from "../ui/states.ts";
import type { Place } from "./place.ts";

const mostRows = 200;

interface Decision { protocol: string; host: string; port?: number; method?: string; path?: string; action: string; reason: string; rule?: string; status?: number; error?: string }

function row(time: string, d: Decision): HTMLElement {
  return h("tr", "", cells(
    h("span", "hint", clock(time)), badge(d.action, d.action === "deny" ? "bad" : d.action === "respond" ? "wait" : "good"), d.protocol.toUpperCase(),
    h("code", "wrap", brief(`${d.method ?? ""} ${d.host}${d.port ? `:${d.port}` : ""}${d.path ?? ""}`.trim(), 400)),
    h("div", "wrap", d.reason.replaceAll("-", " "), d.rule && h("code", "hint", brief(d.rule)), d.error && h("span", "hint", brief(d.error))),
    d.status ? String(d.status) : ""));
}

export function egress(place: Place): HTMLElement {
  if (!can(place, "approve")) return h("div", "card", closed(place, "approve", "read the audit log"));
  const rows = h("tbody"), state = h("span", { role: "status" }, badge("Connecting"));
  const none = blank("globe", "No traffic yet", "Each lookup, connection and request of this sandbox appears here, with what the firewall decided.");
  const list = table("Egress decisions", ["Time", "Decision", "Protocol", "Target", "Why", "Status"], rows);
  const route = path`/audit?subject=${place.sandbox().id}&action=egress&limit=${mostRows}&follow=true`;
  list.hidden = true;
  poll(place.signal, 2000, async () => {
    for await (const { type, record } of place.client.stream<AuditLine>("GET", route, { signal: place.signal })) {
      if (type === "open") { // Each stream begins with the latest records.
        rows.replaceChildren();
        fill(state, badge("Live", "good"));
      }
      if (record?.detail) rows.prepend(row(record.time, JSON.parse(record.detail) as Decision));
      rows.children[mostRows]?.remove();
      none.hidden = rows.hasChildNodes();
      list.hidden = !none.hidden;
    }
    fill(state, badge("Reconnecting", "wait"));
  }, (error) => fill(state, h("span", "hint", messageOf(error), " "), badge("Reconnecting", "wait")));
  return h("div", "card", bar(h("h2", "", "Egress decisions"), h("span", "hint", `The latest ${mostRows}, newest first`), state), none, list);
}
