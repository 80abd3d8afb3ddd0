// Short news of what an action did.

import { brief } from "../text/format.ts";
import { h } from "./dom.ts";
import { icon } from "./icons.ts";

export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/** Bad news stays until it is dismissed. */
export function toast(message: string, tone: "good" | "bad" = "good"): void {
  const close = h("button", { type: "button", class: "button quiet", "aria-label": "Dismiss" }, icon("cross"));
  const note = h("div", { class: `toast ${tone}`, role: tone === "bad" ? "alert" : undefined },
    icon(tone === "bad" ? "alert" : "check"), h("span", "", brief(message, 600)), close);
  close.addEventListener("click", () => note.remove());
  toasts.append(note);
  if (toasts.childElementCount > 3) toasts.firstElementChild?.remove();
  if (tone === "good") setTimeout(() => note.remove(), 4000);
}
