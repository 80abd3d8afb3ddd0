import { path } from "../api/client.ts";
import { can, type Session } from "../api/session.ts";
import type { Approval, Interruption, Run } from "../api/types.ts";
import { exactCall } from "../inbox/request.ts";
import { verdict } from "../inbox/verdict.ts";
import { fill, h } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { notice } from "../ui/parts.ts";
import { load } from "../ui/states.ts";

const mostCards = 10;

const keyOf = (pause: Interruption) => pause.approval ?? pause.id;

/** The card of one waiting call. `settle` puts a word in place of its buttons. */
function card(session: Session, pause: Interruption, answered: (run?: Run) => void): { element: HTMLElement; settle(text: string): void } {
  const call = h("div", "call"), foot = h("div", "foot"), id = pause.approval;
  let settled = false;
  const settle = (text: string) => {
    foot.style.minHeight = `${foot.offsetHeight}px`; // The next card must not rise under the pointer.
    if (!settled) fill(foot, notice("plain", text));
    settled = true;
  };
  if (id && can(session, "approve") && !pause.answer) {
    // The inbox has the arguments as they will be sent, which a run's own view may not be.
    void load(call, session.signal, async () => {
      const approval = await session.client.get<Approval>(path`/approvals/${id}`, session.signal);
      if (!settled) fill(foot, verdict(session, id, (approved, run) => {
        settled = false;
        settle(approved ? "Approved." : "Denied.");
        answered(run);
      }));
      return exactCall(approval.function, approval.arguments);
    });
  } else {
    fill(call, exactCall(pause.function, pause.arguments));
    fill(foot, notice("plain", `A key with the role ${session.key.role} cannot approve. The run goes on when someone answers in the inbox.`));
  }
  return { element: h("section", { class: "pause", "aria-label": "Waiting for approval" }, h("h3", "", icon("pause"), "Waiting for approval"), call, foot), settle };
}

/** The cards of a run's waiting calls. While any of them waits, each keeps its place. */
export function pauses(session: Session, answered: (run?: Run) => void): { element: HTMLElement; show(all: Interruption[]): void } {
  const cards = new Map<string, ReturnType<typeof card>>();
  const rest = h("p", "hint"), element = h("div", "pauses", rest);
  return {
    element,
    show(all) {
      if (!all.some((pause) => cards.has(keyOf(pause)))) {
        if (element.contains(document.activeElement)) element.closest<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
        element.replaceChildren(rest);
        cards.clear();
      }
      const open = all.filter((pause) => !pause.answer);
      for (const pause of open.slice(0, mostCards)) {
        if (cards.has(keyOf(pause))) continue;
        const made = card(session, pause, answered);
        cards.set(keyOf(pause), made);
        rest.before(made.element);
      }
      for (const pause of all) if (pause.answer) cards.get(keyOf(pause))?.settle("Answered.");
      rest.textContent = `${open.length - mostCards} more wait, and appear as these are answered.`;
      rest.hidden = open.length <= mostCards;
      element.hidden = cards.size === 0;
    },
  };
}
