// The list asks only for descriptions, so it wakes nothing.

import { path } from "../api/client.ts";
import { poll } from "../api/poll.ts";
import type { Session } from "../api/session.ts";
import type { List, Sandbox } from "../api/types.ts";
import { button } from "../ui/button.ts";
import { h, redrawn } from "../ui/dom.ts";
import { blank, cells, page, table, when } from "../ui/parts.ts";
import { failure, loading } from "../ui/states.ts";
import { create } from "./create.ts";
import { nameOf, stateBadge } from "./place.ts";

export const expiry = (sandbox: Sandbox) => sandbox.expires && [sandbox.onExpiry === "delete" ? "Is deleted " : "Pauses ", when(sandbox.expires)];

const row = (sandbox: Sandbox) => h("tr", "", cells(
  h("a", { class: "name", href: path`#/sandboxes/${sandbox.id}` }, nameOf(sandbox)),
  stateBadge(sandbox), h("code", "hint", sandbox.id), sandbox.image ?? "default", when(sandbox.created), expiry(sandbox) || "At rest"));

export function sandboxList(session: Session): HTMLElement {
  const card = h("div", "card", loading());
  let pages = 1, loaded = false;
  const more = button("Show more", {}, () => {
    pages++;
    refresh();
  });
  const draw = redrawn(card, ({ items, next }: List<Sandbox>) => items.length === 0
    ? blank("box", "No sandboxes yet", "A sandbox is a Linux machine for an agent's commands, behind a firewall. Make one here, or with the API, the SDK or an E2B client.")
    : [table("Sandboxes", ["Name", "State", "Id", "Image", "Created", "Expiry"], h("tbody", "", items.map(row))), next && h("div", "foot", more)]);
  const refresh = poll(session.signal, 3000, async () => {
    const all: List<Sandbox> = { items: [] };
    for (let i = 0; i < pages && (i === 0 || all.next); i++) {
      const list = await session.client.get<List<Sandbox>>(all.next ? path`/sandboxes?cursor=${all.next}` : "/sandboxes", session.signal);
      all.items.push(...list.items);
      all.next = list.next;
    }
    const focused = card.querySelector("a:focus")?.getAttribute("href");
    draw(all);
    if (focused) card.querySelector<HTMLElement>(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    loaded = true;
  }, (error) => loaded || card.replaceChildren(failure(error, refresh)));
  return page("Sandboxes", "Linux machines for agents. One that is paused or stopped wakes when it is used.",
    button("New sandbox", { kind: "primary", icon: "plus" }, () => create(session)), card);
}
