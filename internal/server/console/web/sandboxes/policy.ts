import { messageOf } from "../api/client.ts";
import type { Policy } from "../api/types.ts";
import { pretty } from "../text/json.ts";
import { button } from "../ui/button.ts";
import { code } from "../ui/code.ts";
import { fill, h } from "../ui/dom.ts";
import { Editor } from "../ui/editor.ts";
import { badge, bar, notice, part } from "../ui/parts.ts";
import { load } from "../ui/states.ts";
import type { Place } from "./place.ts";

const redacted = "<redacted>";

const sample = `allow:
  pypi.org: []
  api.example.com:
    - match: {method: [POST]}
      ask: true
    - transform:
        - headers:
            X-Key: "\${secret:KEY}"
`;

const textOf = (now: Policy) => pretty(now.policy) + "\n";

export function policy({ client, base, signal }: Place): { shown(): HTMLElement } {
  const notes = h("div", { class: "problem", role: "status" }), edited = badge("Not applied", "wait"), content = h("div", "content");
  let applied = "";
  const editor = new Editor("Policy", "yaml", () => saver.click(), (text) => (edited.hidden = text === applied));
  const show = (now: Policy, news?: string) => {
    editor.text = applied = textOf(now);
    edited.hidden = true;
    fill(notes, news && notice("good", news), now.warnings?.map((warning) => notice("wait", warning)),
      applied.includes(redacted) && notice("plain", `Header values that were written out show as ${redacted}. To change the policy, type them again or refer to a secret.`));
  };
  const refuse = (message: string, line: number) => {
    fill(notes, notice("bad", h("strong", "", "The policy was not changed"), h("p", "", message)));
    editor.mark(line);
  };
  const saver = button("Apply", { kind: "primary", icon: "check" }, async () => {
    const hidden = editor.text.split("\n").findIndex((line) => line.includes(redacted)) + 1;
    if (hidden) return refuse(`Line ${hidden} holds ${redacted} in place of a value. Type the value again, or refer to a secret.`, hidden);
    try {
      show(await client.call<Policy>("PUT", `${base}/policy`, { body: { policy: editor.text } }), "The policy is in force.");
    } catch (error) {
      refuse(messageOf(error), Number(/\bline (\d+)/.exec(messageOf(error))?.[1] ?? 0));
    }
  });
  const read = async () => show(await client.get<Policy>(`${base}/policy`, signal));
  void load(content, signal, async () => {
    await read();
    return h("div", "split policy",
      h("div", "card", bar(h("h2", "", "Egress policy"), edited, button("Reload", { kind: "quiet", icon: "again" }, read), saver), editor.element),
      h("div", "aside", notes, h("div", "card", h("div", "body", part("How to write one",
        h("p", "", "A policy is ", h("code", "", "deny-all"), ", ", h("code", "", "allow-all"), " or an object, in YAML or JSON. The first rule that matches a request applies. A new policy cuts the connections that it would refuse."),
        code(sample, "yaml"))))));
  });
  /** Someone else may have changed it since the tab was last open. An edit in progress stays. */
  const catchUp = async () => {
    const before = applied, now = await client.get<Policy>(`${base}/policy`, signal);
    if (editor.text === before && textOf(now) !== before) show(now);
  };
  return {
    shown() {
      if (applied) catchUp().catch(() => {}); // Apply and Reload report their own failures.
      return content;
    },
  };
}
