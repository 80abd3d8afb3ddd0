// The ways to a new sandbox. Each ends on its page.

import { path } from "../api/client.ts";
import type { Session } from "../api/session.ts";
import type { List, Sandbox } from "../api/types.ts";
import { ask } from "../ui/dialog.ts";
import { h, type Child } from "../ui/dom.ts";
import { field, input, select } from "../ui/parts.ts";

async function make({ client }: Session, title: string, verb: string, route: string, content: Child, more: () => object): Promise<void> {
  const name = input({ maxlength: 64 });
  await ask({
    title, verb, content: [field("Name", name, "Optional. It can stand for the id in the API."), content],
    async action() {
      const made = await client.call<Sandbox>("POST", route, { body: { name: name.value.trim() || undefined, ...more() } });
      location.hash = path`#/sandboxes/${made.id}`;
    },
  });
}

export async function create(session: Session): Promise<void> {
  const { items } = await session.client.get<List<string>>("/images", session.signal);
  const image = select([["", "The default"], ...items.map((name): [string, string] => [name, name])]);
  const policy = select([["deny-all", "None"], ["allow-all", "Every public host"]]);
  const idle = select([["1800", "30 minutes"], ["7200", "2 hours"], ["28800", "8 hours"]]);
  await make(session, "New sandbox", "Create", "/sandboxes",
    [items.length > 0 && field("Image", image), field("Network access", policy, "You can write a finer policy once it exists."), field("Pause after", idle)],
    () => ({ image: image.value || undefined, policy: policy.value, timeoutSeconds: Number(idle.value) }));
}

export const fork = (session: Session, base: string): Promise<void> =>
  make(session, "Fork this sandbox", "Fork", `${base}/fork`, h("p", "", "The copy gets its files, environment, limits and policy, but not its processes."), () => ({}));

export const forkSnapshot = (session: Session, from: string): Promise<void> =>
  make(session, "Fork this snapshot", "Fork", "/sandboxes", h("p", "", "The new sandbox starts with the snapshot's files."), () => ({ from }));
