// One run at a time, from its start to its end.

import { isFault, messageOf, path } from "../api/client.ts";
import { poll } from "../api/poll.ts";
import { turns, type Session } from "../api/session.ts";
import type { Run } from "../api/types.ts";
import type { Waiting } from "../inbox/waiting.ts";
import { button } from "../ui/button.ts";
import { fill, h, redrawn, type Child } from "../ui/dom.ts";
import { submitKeys, type Editor } from "../ui/editor.ts";
import { bar, blank, notice } from "../ui/parts.ts";
import { loading } from "../ui/states.ts";
import { toast } from "../ui/toast.ts";
import { pauses } from "./pauses.ts";
import { headline, report } from "./report.ts";

export function outcome(session: Session, waiting: Waiting, editor: Editor): { element: HTMLElement; run(): void } {
  const { client } = session, nextRun = turns(session.signal);
  const status = h("div", { class: "actions", role: "status" });
  const body = h("div", "body", blank("play", "Nothing has run yet", ["Press Run or ", h("kbd", "", submitKeys), " to see the result, each call and the logs."]));
  let paused: string | undefined;

  /** A paused run that nobody follows would stay in the inbox. */
  const abandon = async () => {
    const id = paused;
    paused = undefined;
    if (id) await client.call("DELETE", path`/runs/${id}`).catch((error: unknown) => {
      if (!isFault(error, "not_found")) toast(`The paused run could not be ended, and may still wait in the inbox: ${messageOf(error)}`, "bad");
    });
    waiting.refresh();
  };
  const end = (content: Child) => {
    nextRun();
    void abandon();
    stopper.hidden = true;
    fill(status);
    fill(body, content);
  };
  const stopper = button("Stop", { kind: "quiet", icon: "stop" }, () => {
    element.focus();
    end(blank("stop", "Stopped", "Run the script again to start afresh."));
  });
  stopper.hidden = true;
  const element = h("section", { class: "card outcome", "aria-label": "Outcome", tabindex: -1 }, bar(h("h2", "", "Outcome"), status, stopper), body);

  async function run(): Promise<void> {
    end(loading("Running…"));
    const signal = nextRun(), source = editor.text, details = h("div", "parts");
    const drawStatus = redrawn(status, headline), drawDetails = redrawn(details, (now: Run) => report(now, (line, column) => editor.goTo(line, column)));
    const following = new AbortController();
    let version = 0; // An answer to a question that was asked before the last news is stale.
    const show = (now: Run) => {
      if (signal.aborted || following.signal.aborted) return;
      version++;
      paused = now.status === "interrupted" ? now.runId : undefined;
      if (!paused) following.abort();
      stopper.hidden = !paused;
      cards.show(now.interruptions ?? []);
      drawStatus(now);
      drawDetails(now);
      if (editor.text === source) editor.mark(now.error?.line ?? 0);
    };
    const cards = pauses({ ...session, signal }, (now) => {
      if (now) show(now);
      waiting.refresh();
    });
    editor.mark(0);
    stopper.hidden = false;
    try {
      const first = await client.call<Run>("POST", "/runs", { body: { source, tools: "demo" }, signal });
      fill(body, cards.element, details);
      show(first);
      if (!paused) return;
      waiting.refresh();
      poll(AbortSignal.any([signal, following.signal]), 1000, async () => {
        const asked = version, now = await client.get<Run>(path`/runs/${first.runId}`, signal);
        if (asked === version) show(now);
      }, (error) => {
        if (!isFault(error, "not_found")) return; // Any other failure may pass.
        paused = undefined;
        end(blank("stop", "The run is gone", "It has expired, or someone has ended it."));
      });
    } catch (error) {
      if (!signal.aborted) end(notice("bad", messageOf(error)));
    }
  }
  return { element, run: () => void run() };
}
