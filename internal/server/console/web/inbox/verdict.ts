import { messageOf, path } from "../api/client.ts";
import type { Session } from "../api/session.ts";
import type { Run } from "../api/types.ts";
import { button, enable } from "../ui/button.ts";
import { fill, h } from "../ui/dom.ts";
import { input, notice } from "../ui/parts.ts";

/** Buttons that have just appeared wait this long, so that a click meant for something else answers nothing. */
const settleMS = 600;

/** The controls that answer one approval. */
export function verdict(session: Session, id: string, answered: (approved: boolean, run?: Run) => void): HTMLElement {
  const reason = input({ "aria-label": "Reason for a denial", placeholder: "Reason, if you deny it", maxlength: 1000 });
  const problem = h("div", "problem");
  const allow = (on: boolean) => buttons.forEach((each) => enable(each, on));
  const answer = (approved: boolean) => async (event: MouseEvent) => {
    if (event.detail > 1) return; // The rest of a double click.
    allow(false);
    try {
      const body = { approved, reason: approved ? undefined : reason.value };
      answered(approved, (await session.client.call<{ run?: Run }>("POST", path`/approvals/${id}`, { body })).run);
    } catch (error) {
      fill(problem, notice("bad", messageOf(error)));
      allow(true);
    }
  };
  const buttons = [button("Deny", { kind: "danger", icon: "cross" }, answer(false)), button("Approve", { kind: "primary", icon: "check" }, answer(true))];
  allow(false);
  setTimeout(() => allow(true), settleMS);
  return h("div", "verdict", h("div", "controls", reason, buttons), problem);
}
