// Elements are made here, and a string only ever becomes a text node.

import { marked } from "../text/visible.ts";

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined>;

function add(parent: Node, child: Child): void {
  if (Array.isArray(child)) for (const each of child) add(parent, each);
  else if (child) parent.appendChild(typeof child === "string" ? marked(child) : child);
}

/** Makes an element. A string in place of the attributes is its class. */
export function h<K extends keyof HTMLElementTagNameMap>(tag: K, attributes: Attributes | string = {}, ...children: Child[]): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes || undefined } : attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  add(element, children);
  return element;
}

/** Replaces an element's content. If that held the focus, the element takes it, so that the keyboard keeps its place. */
export function fill(element: HTMLElement, ...children: Child[]): void {
  const focused = document.activeElement;
  const held = focused !== element && element.contains(focused);
  element.replaceChildren();
  add(element, children);
  if (!held) return;
  if (focused instanceof HTMLElement && focused.isConnected) return focused.focus({ preventScroll: true });
  if (!element.hasAttribute("tabindex")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** Returns a function that fills the element only if what it shows has changed. */
export function redrawn<T>(element: HTMLElement, draw: (value: T) => Child): (value: T) => void {
  let shown: string | undefined;
  return (value) => {
    const next = JSON.stringify([value]);
    if (next !== shown) fill(element, draw(value));
    shown = next;
  };
}

let ids = 0;
export const newID = (): string => `id${++ids}`;
