// What a view shows in place of its content.

import { messageOf } from "../api/client.ts";
import { needs, type Need, type Session } from "../api/session.ts";
import { button } from "./button.ts";
import { fill, h, type Child } from "./dom.ts";
import { blank } from "./parts.ts";

export const loading = (text = "Loading…"): HTMLElement => h("div", { class: "loading", role: "status" }, h("span", "spinner"), text);

export function failure(error: unknown, retry: () => unknown): HTMLElement {
  const element = blank("alert", "This could not be loaded", messageOf(error), button("Try again", { icon: "again" }, retry));
  element.classList.add("bad");
  element.role = "alert";
  return element;
}

export const closed = (session: Session, need: Need, what: string): HTMLElement =>
  blank("lock", `This key cannot ${what}`, `Its role is ${session.key.role}. Sign in with a key whose role is ${needs[need].join(", ").replace(/, (\w+)$/, " or $1")}.`);

/** Fills an element with what `make` gives, or with its failure. Once the signal has ended it changes nothing. */
export async function load(element: HTMLElement, signal: AbortSignal, make: () => Promise<Child>): Promise<void> {
  const slow = setTimeout(() => signal.aborted || fill(element, loading()), element.hasChildNodes() ? 250 : 0);
  const content = await make().catch((error: unknown) => failure(error, () => load(element, signal, make)));
  clearTimeout(slow);
  if (!signal.aborted) fill(element, content);
}
