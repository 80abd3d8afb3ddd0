import { isAbort, messageOf } from "../api/client.ts";
import { h, type Child } from "./dom.ts";
import { icon, type Icon } from "./icons.ts";
import { toast } from "./toast.ts";

interface Look {
  kind?: "primary" | "danger" | "quiet" | "row";
  icon?: Icon;
  /** Its name, where its text is not enough. */
  label?: string;
}

/** Unlike `disabled`, this leaves the focus where it is. */
export function enable(element: HTMLElement, on: boolean): void {
  element.ariaDisabled = on ? null : "true";
}

/** A button that takes no second press while its action lasts, and tells of its failure. */
export function button(text: Child, look: Look, action: (event: MouseEvent) => unknown): HTMLButtonElement {
  const element = h("button", { type: "button", class: look.kind === "row" ? "row" : `button ${look.kind ?? ""}`, "aria-label": look.label, title: text ? undefined : look.label },
    look.icon && icon(look.icon), text);
  element.addEventListener("click", async (event) => {
    if (element.ariaDisabled || element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action(event);
    } catch (error) {
      if (!isAbort(error)) toast(messageOf(error), "bad");
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}
