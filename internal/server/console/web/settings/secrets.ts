import { path } from "../api/client.ts";
import type { Session } from "../api/session.ts";
import type { List, Secret } from "../api/types.ts";
import { button } from "../ui/button.ts";
import { ask } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { bar, blank, cells, field, input, select, table, when } from "../ui/parts.ts";
import { load } from "../ui/states.ts";

export function secrets({ client, signal }: Session): HTMLElement {
  const content = h("div", "content");
  const set = async () => {
    const name = input({ required: true, placeholder: "API_KEY" }), value = input({ type: "password", required: true });
    const domains = input({ required: true, placeholder: "api.example.com" }), use = select([["", "Any rule"], ["ask", "Only rules that ask a person"]]);
    const fields = [
      field("Name", name, "A secret of the same name is replaced."), field("Value", value, "It cannot be read back."),
      field("Domains", domains, "The only ones to which it may be sent, with commas between them."), field("Used by", use),
    ];
    const action = () => client.call("PUT", path`/secrets/${name.value.trim()}`, {
      body: { value: value.value, domains: domains.value.split(/[\s,]+/).filter(Boolean), ask: use.value === "ask" },
    });
    if (await ask({ title: "Set a secret", verb: "Save", content: fields, action })) await look();
  };
  const remove = async ({ name }: Secret) => await ask({
    title: `Delete ${name}?`, verb: "Delete", danger: true, content: h("p", "", "Policies that refer to it can no longer send it."),
    action: () => client.call("DELETE", path`/secrets/${name}`),
  }) && look();
  const look = (): Promise<void> => load(content, signal, async () => {
    const { items } = await client.get<List<Secret>>("/secrets", signal);
    if (items.length === 0) return blank("lock", "No secrets yet", "The firewall adds a secret to a sandbox's requests, so that the sandbox never holds it.");
    return table("Secrets", ["Name", "Domains", "Used by", "Updated", ""], h("tbody", "", items.map((secret) => h("tr", "", cells(
      h("code", "", secret.name), h("div", "wrap", secret.domains.join(", ")), secret.ask ? "Rules that ask" : "Any rule", when(secret.updated),
      h("div", "actions", button("", { kind: "quiet", icon: "bin", label: `Delete ${secret.name}` }, () => remove(secret))))))));
  });
  void look();
  return h("section", "card", bar(h("h2", "", "Secrets"), button("Set a secret", { icon: "plus" }, set)), content);
}
