import { isFault, path } from "../api/client.ts";
import { can, type Session } from "../api/session.ts";
import type { Approval, Run, Sandbox } from "../api/types.ts";
import { brief, dated } from "../text/format.ts";
import { pretty } from "../text/json.ts";
import { code } from "../ui/code.ts";
import { fill, h, type Child } from "../ui/dom.ts";
import { badge, bar, blank, notice, part, when } from "../ui/parts.ts";
import { load } from "../ui/states.ts";
import { exactRequest } from "./request.ts";
import { verdict } from "./verdict.ts";

const goneText = "Someone else has answered it, its deadline has passed, or its caller has left.";

const askers = {
  script: { title: "A script asks to make a call", badge: "Script" },
  egress: { title: "A sandbox asks to send a request", badge: "Firewall" },
  task: { title: "A task asks to make a call", badge: "Task" },
};

const fact = (name: string, value: Child) => value && h("div", "", h("dt", "", name), h("dd", "", value));

function sequel(run?: Run): string {
  if (!run) return "";
  if (run.status === "interrupted") return " The run is still paused.";
  return run.error ? ` The run then failed: ${brief(run.error.message)}` : " The run has completed.";
}

/** Shows one approval, and never another. `gone` tells it that the approval no longer waits. */
export function detail(session: Session, id: string, answered: (approved: boolean) => void): { element: HTMLElement; gone(): void } {
  const element = h("section", { class: "card approval", "aria-label": "Approval", tabindex: -1 });
  const controls = h("div", { class: "foot", "aria-live": "polite" });
  let settled = false;

  const draw = (approval: Approval, sandbox?: string): Child => {
    const payload = JSON.parse(approval.payload) as Record<string, unknown> | null;
    const rule = typeof payload?.rule === "string" && brief(payload.rule, 300);
    const firewall = approval.kind === "egress";
    if (!settled) fill(controls, verdict(session, id, (approved, run) => {
      settled = true;
      fill(controls, notice(approved ? "good" : "plain", (approved ? "Approved." : "Denied.") + sequel(run)));
      answered(approved);
    }));
    return [
      bar(h("h2", "", askers[approval.kind].title), badge(askers[approval.kind].badge)),
      h("div", "body",
        h("dl", "facts",
          fact("Asked", when(approval.created)),
          fact("Deadline", [`${dated(approval.expires)} · `, when(approval.expires)]),
          fact("Sandbox", firewall && (can(session, "work") ? h("a", { href: path`#/sandboxes/${approval.sandbox ?? ""}` }, sandbox) : sandbox)),
          fact("Rule", rule && h("code", "", rule)),
          fact("Task", approval.task && h("code", "", approval.task)),
          fact("Run", approval.run && h("code", "", approval.run))),
        exactRequest(approval),
        !firewall && Object.keys(payload ?? {}).some((name) => name !== "kind" && name !== "rule") && part("The function adds", code(pretty(approval.payload), "json"))),
      controls,
      approval.source && h("div", "body", part("The script", code(approval.source, "script", true))),
    ];
  };
  const read = async () => {
    const { client, signal } = session, approval = await client.get<Approval>(path`/approvals/${id}`, signal);
    const described = approval.sandbox && can(session, "work") ? await client.get<Sandbox>(path`/sandboxes/${approval.sandbox}`, signal) : undefined;
    return draw(approval, described?.name ?? approval.sandbox);
  };
  void load(element, session.signal, () => read().catch((error: unknown) => {
    if (!isFault(error, "not_found", "conflict")) throw error;
    return blank("check", "This is no longer waiting", goneText);
  }));
  return {
    element,
    gone() {
      // An answer from here may still be on its way back.
      if (settled || controls.querySelector("[aria-busy]")) return;
      settled = true;
      fill(controls, notice("plain", `This is no longer waiting. ${goneText}`));
    },
  };
}
