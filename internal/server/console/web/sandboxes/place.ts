import type { Session } from "../api/session.ts";
import type { Sandbox } from "../api/types.ts";
import { button } from "../ui/button.ts";
import { fill, h, type Child } from "../ui/dom.ts";
import { badge, blank } from "../ui/parts.ts";

/** What the tabs of a sandbox share. */
export interface Place extends Session {
  /** As it was last seen. */
  sandbox(): Sandbox;
  /** The sandbox's path in the API. */
  base: string;
  /** Looks at its state again. */
  refresh(): void;
}

export const nameOf = (sandbox: Sandbox): string => sandbox.name ?? sandbox.id;

export const stateBadge = ({ state }: Sandbox): HTMLElement => badge(state, state === "running" ? "good" : state === "paused" ? "wait" : "plain");

/** Reading files wakes a sandbox, so a tab that does it asks first. */
export function awake(place: Place, content: () => Child): Child {
  const { state } = place.sandbox();
  if (state === "running") return content();
  const holder = h("div", "content", h("div", "card", blank("pause", `This sandbox is ${state}`, "Reading its files wakes it.",
    button("Wake it", { kind: "primary", icon: "play" }, async () => {
      await place.client.call("POST", `${place.base}/resume`);
      place.refresh();
      fill(holder, content());
    }))));
  return holder;
}
