// Small pieces that every view uses.

import { dated, relative } from "../text/format.ts";
import { h, newID, type Child } from "./dom.ts";
import { icon, type Icon } from "./icons.ts";

export type Tone = "good" | "wait" | "bad" | "plain";

export const badge = (text: string, tone: Tone = "plain"): HTMLElement => h("span", `badge ${tone}`, text);

export const notice = (tone: Tone, ...content: Child[]): HTMLElement =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : undefined }, icon(tone === "good" ? "check" : tone === "plain" ? "lock" : "alert"), h("div", "", content));

export const brand = (): HTMLElement => h("div", "brand", h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Paddock");

export const page = (title: Child, lead: Child, actions: Child, ...content: Child[]): HTMLElement =>
  h("div", "page", h("header", "page-head", h("div", "", h("h1", { tabindex: -1 }, title), h("p", "lead", lead)), h("div", "actions", actions)), content);

export const bar = (start: Child, ...actions: Child[]): HTMLElement => h("div", "bar", start, h("div", "actions", actions));

export const part = (title: string, ...content: Child[]): HTMLElement => h("section", { class: "part", "aria-label": title }, h("h3", "", title), content);

export function field(label: string, control: HTMLElement, hint?: string): HTMLElement {
  control.id = newID();
  if (hint) control.setAttribute("aria-describedby", control.id + "-hint");
  return h("div", "field", h("label", { for: control.id }, label), control, hint && h("p", { class: "hint", id: control.id + "-hint" }, hint));
}

export const input = (attributes: Record<string, string | number | boolean> = {}): HTMLInputElement =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const select = (options: [value: string, text: string][], label?: string): HTMLSelectElement =>
  h("select", { "aria-label": label }, options.map(([value, text]) => h("option", { value }, text)));

export const cells = (...content: Child[]): HTMLElement[] => content.map((cell) => h("td", "", cell));

/** An empty heading is that of a column of buttons. */
export const table = (label: string, headings: string[], body: HTMLElement): HTMLElement =>
  h("div", "table", h("table", { "aria-label": label },
    h("thead", "", h("tr", "", headings.map((text) => h("th", { scope: "col" }, text || h("span", "offscreen", "Actions"))))), body));

/** A time relative to now, which stays right. */
export const when = (time: string): HTMLElement => h("time", { datetime: time, title: dated(time) }, relative(time));

setInterval(() => {
  for (const time of document.querySelectorAll("time")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}, 1000);

export const blank = (picture: Icon, title: string, text: Child, action?: Child): HTMLElement =>
  h("div", "blank", h("div", "picture", icon(picture)), h("h2", "", title), h("p", "", text), action);
