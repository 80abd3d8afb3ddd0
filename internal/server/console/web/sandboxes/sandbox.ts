// The page of one sandbox.

import { isFault, path } from "../api/client.ts";
import { poll } from "../api/poll.ts";
import { turns, type Session } from "../api/session.ts";
import type { Sandbox } from "../api/types.ts";
import { bytes, count } from "../text/format.ts";
import { button } from "../ui/button.ts";
import { ask } from "../ui/dialog.ts";
import { fill, h, redrawn, type Child } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { blank, notice, page } from "../ui/parts.ts";
import { failure, loading } from "../ui/states.ts";
import { tabs } from "../ui/tabs.ts";
import { toast } from "../ui/toast.ts";
import { changes } from "./changes.ts";
import { fork } from "./create.ts";
import { egress } from "./egress.ts";
import { files } from "./files.ts";
import { expiry } from "./list.ts";
import { awake, nameOf, stateBadge, type Place } from "./place.ts";
import { policy } from "./policy.ts";
import { snapshots } from "./snapshots.ts";
import { terminal } from "./terminal.ts";

function actions(place: Place): { element: Child; update(): void } {
  const running = () => place.sandbox().state === "running";
  const toggle = button("", {}, async () => {
    await place.client.call("POST", `${place.base}/${running() ? "pause" : "resume"}`);
    place.refresh();
  });
  const label = redrawn(toggle, (on: boolean) => (on ? [icon("pause"), "Pause"] : [icon("play"), "Resume"]));
  const remove = () => ask({
    title: `Delete ${nameOf(place.sandbox())}?`, verb: "Delete", danger: true,
    content: h("p", "", "Its processes end and its files are removed. This cannot be undone."),
    async action() {
      await place.client.call("DELETE", place.base);
      location.hash = "#/sandboxes";
      toast(`Deleted ${nameOf(place.sandbox())}.`);
    },
  });
  return {
    element: [toggle, button("Fork", { icon: "fork" }, () => fork(place, place.base)), button("Delete", { kind: "danger", icon: "bin" }, remove)],
    update: () => label(running()),
  };
}

function panels(place: Place, id: string, first?: string): Child {
  const nextTab = turns(place.signal);
  // These two hold what the user typed, so they last. The others are read afresh.
  let shell: ReturnType<typeof terminal> | undefined, rules: ReturnType<typeof policy> | undefined;
  const all: Record<string, (here: Place) => Child> = {
    Terminal: () => (shell ??= terminal(place)).shown(),
    Files: (here) => awake(here, () => files(here)),
    Changes: (here) => awake(here, () => changes(here)),
    Snapshots: snapshots,
    Policy: () => (rules ??= policy(place)).shown(),
    Egress: egress,
  };
  const names = Object.keys(all);
  const { list, panel } = tabs("Sandbox", names, names.find((name) => name.toLowerCase() === first) ?? "Terminal", (name) => {
    history.replaceState(null, "", path`#/sandboxes/${id}/${name.toLowerCase()}`);
    return all[name]?.({ ...place, signal: nextTab() });
  });
  return [list, panel];
}

export function sandboxPage(session: Session, id: string, tab?: string): HTMLElement {
  const holder = h("div", "content", loading()), title = h("span", "title"), facts = h("span", "dotted"), notices = h("div", "problem");
  const base = path`/sandboxes/${id}`, gone = new AbortController(), signal = AbortSignal.any([session.signal, gone.signal]);
  const drawTitle = redrawn(title, (now: Sandbox) => [h("a", { href: "#/sandboxes" }, "Sandboxes"), h("span", "slash", "/"), nameOf(now), stateBadge(now)]);
  const drawFacts = redrawn(facts, (now: Sandbox) => [
    h("code", "", now.id), now.image, now.limits.cpus ? count(now.limits.cpus, "CPU") : "", now.limits.memoryBytes ? bytes(now.limits.memoryBytes) : "", expiry(now),
  ].map((fact) => fact && h("span", "", fact)));
  const drawNotices = redrawn(notices, (all: string[]) => all.length > 0 && notice("wait", all.map((text) => h("p", "", text))));
  let latest: Sandbox, controls: ReturnType<typeof actions> | undefined;

  const refresh = poll(signal, 3000, async () => {
    latest = await session.client.get<Sandbox>(base, signal);
    if (!controls) {
      const place: Place = { ...session, signal, base: path`/sandboxes/${latest.id}`, sandbox: () => latest, refresh };
      controls = actions(place);
      fill(holder, page(title, facts, controls.element, notices, panels(place, id, tab)));
      if (document.activeElement?.matches("main, body")) holder.querySelector("h1")?.focus();
    }
    controls.update();
    drawTitle(latest);
    drawFacts(latest);
    drawNotices(latest.notices ?? []);
  }, (error) => {
    if (isFault(error, "not_found")) {
      gone.abort();
      fill(holder, page("Sandboxes", "", null, h("div", "card", blank("box", "There is no such sandbox", "It may have been deleted, or have expired.",
        h("a", { class: "button", href: "#/sandboxes" }, "See all sandboxes")))));
    } else if (!controls) fill(holder, failure(error, refresh));
  });
  return holder;
}
