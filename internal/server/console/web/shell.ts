// The frame around the views, and the choice of one by the address.

import { poll } from "./api/poll.ts";
import { can, turns, type Need, type Session } from "./api/session.ts";
import { inbox } from "./inbox/inbox.ts";
import { Waiting } from "./inbox/waiting.ts";
import { playground } from "./playground/playground.ts";
import { sandboxList } from "./sandboxes/list.ts";
import { sandboxPage } from "./sandboxes/sandbox.ts";
import { settings } from "./settings/settings.ts";
import { button } from "./ui/button.ts";
import { fill, h } from "./ui/dom.ts";
import { icon, type Icon } from "./ui/icons.ts";
import { badge, brand, page } from "./ui/parts.ts";
import { closed } from "./ui/states.ts";
import { themeSwitch } from "./ui/theme.ts";

interface View { title: string; icon: Icon; need: Need; does: string; open(session: Session, rest: string[]): HTMLElement }

export function shell(session: Session, signOut: () => void): HTMLElement {
  const waiting = new Waiting(session);
  let scripts: HTMLElement | undefined; // It lasts, so that a run is still there after a look at the inbox.
  const work: View = { title: "Playground", icon: "code", need: "work", does: "run scripts", open: () => (scripts ??= playground(session, waiting)) };
  const approvals: View = { title: "Inbox", icon: "inbox", need: "approve", does: "answer approvals", open: (s) => inbox(s, waiting) };
  const views: View[] = [work, approvals,
    { title: "Sandboxes", icon: "box", need: "work", does: "use sandboxes", open: (s, [id, tab]) => (id && /^[\w-][\w.-]*$/.test(id) ? sandboxPage(s, id, tab) : sandboxList(s)) },
    { title: "Settings", icon: "sliders", need: "manage", does: "manage secrets and keys", open: settings },
  ];
  const tally = h("span", "tally"), main = h("main", { tabindex: -1 });
  const links = views.map((view) => h("a", { href: `#/${view.title.toLowerCase()}` },
    icon(view.icon), h("span", "grow", view.title), can(session, view.need) ? view === approvals && tally : icon("lock")));
  const nextView = turns(session.signal);
  let title = "";

  const count = () => {
    const text = waiting.items?.length ? `${waiting.items.length}${waiting.more ? "+" : ""}` : "";
    tally.textContent = text;
    document.title = `${text && `(${text}) `}${title} · Paddock`;
  };
  const open = () => {
    const [, name, ...rest] = location.hash.split("/");
    const view = views.find((each) => each.title.toLowerCase() === name) ?? (can(session, "work") ? work : approvals);
    const signal = nextView();
    links.forEach((link, i) => (link.ariaCurrent = views[i] === view ? "page" : null));
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    fill(main, can(session, view.need) ? view.open({ ...session, signal }, rest) : page(view.title, "", null, h("div", "card", closed(session, view.need, view.does))));
    title = view.title;
    count();
  };
  addEventListener("hashchange", () => {
    open();
    main.querySelector("h1")?.focus();
  }, { signal: session.signal });
  waiting.watch(session.signal, count);
  // With no inbox to ask, something else must notice a revoked key or a lost server.
  if (!can(session, "approve")) poll(session.signal, 3000, () => session.client.get("/me", session.signal), () => {});
  open();

  const skip = button("Skip to the content", {}, () => main.focus());
  skip.classList.add("skip");
  return h("div", "shell", skip,
    h("header", "side", brand(), h("nav", { "aria-label": "Main" }, links),
      h("div", "who",
        h("div", { class: "identity", role: "group", "aria-label": "Tenant and role" }, h("span", "hint", "Tenant"), h("strong", "", session.key.tenant), badge(session.key.role)),
        h("div", "tools", themeSwitch(), button("", { kind: "quiet", icon: "leave", label: "Sign out" }, signOut)))),
    main);
}
