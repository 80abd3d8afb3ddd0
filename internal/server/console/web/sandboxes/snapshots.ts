import { path } from "../api/client.ts";
import type { List, Snapshot } from "../api/types.ts";
import { bytes, count, dated } from "../text/format.ts";
import { button } from "../ui/button.ts";
import { ask } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { badge, bar, blank, cells, table, when } from "../ui/parts.ts";
import { load } from "../ui/states.ts";
import { toast } from "../ui/toast.ts";
import { forkSnapshot } from "./create.ts";
import type { Place } from "./place.ts";

export const shortID = ({ id }: Snapshot): string => id.slice(0, 16);

/** Newest first. */
export async function listSnapshots({ client, signal, sandbox }: Place): Promise<Snapshot[]> {
  const { items } = await client.get<List<Snapshot>>(path`/snapshots?sandbox=${sandbox().id}`, signal);
  return items.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
}

export function snapshots(place: Place): HTMLElement {
  const { client, base } = place, content = h("div", "content");
  const changed = (news: string) => {
    toast(news);
    place.refresh();
    return look();
  };
  const rollBack = async (snapshot: Snapshot) => await ask({
    title: `Roll back to ${shortID(snapshot)}?`, verb: "Roll back",
    content: h("p", "", `The files become those of ${dated(snapshot.time)}, and all processes end. The present files are saved first.`),
    action: () => client.call("POST", `${base}/rollback`, { body: { snapshot: snapshot.id } }),
  }) && changed("Rolled back.");
  const remove = async (snapshot: Snapshot) => await ask({
    title: `Delete the snapshot ${shortID(snapshot)}?`, verb: "Delete", danger: true,
    content: h("p", "", "This cannot be undone."),
    action: () => client.call("DELETE", path`/snapshots/${snapshot.id}`),
  }) && changed("Deleted the snapshot.");
  const row = (snapshot: Snapshot) => h("tr", "", cells(
    h("code", { title: snapshot.id }, shortID(snapshot)), snapshot.pinned ? badge("kept", "good") : badge("automatic"),
    when(snapshot.time), `${bytes(snapshot.bytes)} in ${count(snapshot.entries, "item")}`,
    h("div", "actions",
      button("Fork", { kind: "quiet", icon: "fork" }, () => forkSnapshot(place, snapshot.id)),
      button("Roll back", { kind: "quiet", icon: "again" }, () => rollBack(snapshot)),
      button("", { kind: "quiet", icon: "bin", label: "Delete the snapshot" }, () => remove(snapshot)))));
  const look = (): Promise<void> => load(content, place.signal, async () => {
    const all = await listSnapshots(place);
    if (all.length === 0) return blank("layers", "No snapshots yet", "A snapshot keeps the files as they are now, to return to or to start other sandboxes from.");
    return table("Snapshots", ["Snapshot", "Kind", "Taken", "Size", ""], h("tbody", "", all.map(row)));
  });
  void look();
  return h("div", "card", bar(h("h2", "", "Snapshots"), button("Take a snapshot", { kind: "primary", icon: "plus" }, async () => {
    await client.call("POST", `${base}/snapshots`);
    await changed("Took a snapshot.");
  })), content);
}
