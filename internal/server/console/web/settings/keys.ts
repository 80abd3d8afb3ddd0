import { path } from "../api/client.ts";
import type { Session } from "../api/session.ts";
import type { Key, List } from "../api/types.ts";
import { button } from "../ui/button.ts";
import { ask } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { badge, bar, cells, field, input, select, table, when } from "../ui/parts.ts";
import { load } from "../ui/states.ts";

const roles: [string, string][] = [
  ["agent", "agent: runs scripts and sandboxes"],
  ["approver", "approver: answers approvals"],
  ["admin", "admin: both, and these settings"],
];

function reveal(key: string): Promise<boolean> {
  const shown = input({ readonly: true, class: "mono" });
  shown.value = key;
  shown.addEventListener("focus", () => shown.select());
  return ask({ title: "Copy the key now", verb: "Done", content: field("Key", shown, "The server keeps only its hash, so it is not shown again.") });
}

export function keys({ client, signal, key: own }: Session): HTMLElement {
  const content = h("div", "content");
  const make = async () => {
    const name = input({ maxlength: 100, required: true }), role = select(roles);
    let made: Key | undefined;
    await ask({
      title: "New key", verb: "Create", content: [field("Name", name), field("Role", role)],
      action: async () => (made = await client.call<Key>("POST", "/keys", { body: { name: name.value, role: role.value } })),
    });
    await Promise.all([made?.key && reveal(made.key), look()]);
  };
  const revoke = async (key: Key) => await ask({
    title: `Revoke ${key.name || key.id}?`, verb: "Revoke", danger: true,
    content: h("p", "", key.id === own.id ? "You are signed in with this key, and will be signed out." : "Whoever holds it loses access at once."),
    action: () => client.call("DELETE", path`/keys/${key.id}`),
  }) && look();
  const look = (): Promise<void> => load(content, signal, async () => {
    const { items } = await client.get<List<Key>>("/keys", signal);
    return table("Keys", ["Name", "Role", "Tenant", "Id", "Created", ""], h("tbody", "", items.map((key) => h("tr", "", cells(
      [key.name, " ", key.id === own.id && badge("this key", "good")], key.role, key.tenant, h("code", "hint", key.id), when(key.created),
      h("div", "actions", button("", { kind: "quiet", icon: "bin", label: `Revoke ${key.name || key.id}` }, () => revoke(key))))))));
  });
  void look();
  return h("section", "card", bar(h("h2", "", "Keys"), button("New key", { icon: "plus" }, make)), content);
}
