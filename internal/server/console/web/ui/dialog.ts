import { messageOf } from "../api/client.ts";
import { button } from "./button.ts";
import { fill, h, newID, type Child } from "./dom.ts";
import { notice } from "./parts.ts";

interface Question {
  title: string;
  content: Child;
  /** The text of the button that goes ahead. */
  verb: string;
  danger?: boolean;
  /** If it fails, the dialog stays, with what was typed. Without it there is nothing to cancel. */
  action?: () => Promise<unknown>;
}

/** Opens a modal form, and resolves to whether it went ahead. */
export function ask({ title, content, verb, danger, action }: Question): Promise<boolean> {
  const id = newID(), problem = h("div", "problem");
  const submit = h("button", `button ${danger ? "danger solid" : "primary"}`, verb);
  const form = h("form", "", h("h2", { id }, title), content, problem,
    h("div", "actions", action && button("Cancel", {}, () => dialog.close()), submit));
  const dialog: HTMLDialogElement = h("dialog", { "aria-labelledby": id }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await action?.();
      dialog.close("done");
    } catch (error) {
      fill(problem, notice("bad", messageOf(error)));
    }
    submit.ariaBusy = null;
  });
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "done");
  }));
}
