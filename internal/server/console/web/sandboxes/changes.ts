import { path } from "../api/client.ts";
import { turns } from "../api/session.ts";
import type { Change, List, Snapshot } from "../api/types.ts";
import { bytes, count, dated } from "../text/format.ts";
import { button } from "../ui/button.ts";
import { code } from "../ui/code.ts";
import { h } from "../ui/dom.ts";
import { many } from "../ui/many.ts";
import { badge, bar, blank, notice, select } from "../ui/parts.ts";
import { load } from "../ui/states.ts";
import type { Place } from "./place.ts";
import { listSnapshots, shortID } from "./snapshots.ts";

const mostDiff = 2 << 20;
const tones = { added: "good", changed: "wait", deleted: "bad" } as const;

/** Leaves out the lines of each file's header that only git needs. */
function readable(diff: string): string {
  let inHeader = false;
  return diff.split("\n").filter((line) => {
    inHeader = line.startsWith("diff ") || (inHeader && !line.startsWith("@@"));
    return !inHeader || !/^(index|---|\+\+\+) /.test(line);
  }).join("\n");
}

export function changes(place: Place): HTMLElement {
  const { client, base } = place, nextLook = turns(place.signal);
  const since = select([["", "Since it was created"]], "Compare with"), content = h("div", "content");
  const look = () => {
    const signal = nextLook(), query = since.value && path`?since=${since.value}`;
    return load(content, signal, async () => {
      const { items } = await client.get<List<Change>>(`${base}/changes${query}`, signal);
      if (items.length === 0) return h("div", "card", blank("check", "Nothing has changed", "Files that are added, changed or deleted in /workspace appear here."));
      const diff = h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Diff" });
      void load(diff, signal, async () => {
        const { data, cut } = await client.read(`${base}/diff${query}`, mostDiff, signal);
        if (data.size === 0) return blank("file", "No text has changed", "");
        return [cut && notice("wait", `Only the first ${bytes(mostDiff)} of the diff is here.`), code(readable(await data.text()), "diff")];
      });
      return h("div", "split files",
        h("div", "card", bar(h("h2", "", count(items.length, "change"))), many("Changes", items, (change) =>
          h("div", "row", h("span", "grow", change.path + (change.type === "directory" ? "/" : "")), badge(change.kind, tones[change.kind])))),
        h("div", "card viewer", bar(h("h2", "", "Diff")), diff));
    });
  };
  const offer = (all: Snapshot[]) => since.append(...all.filter((each) => each.pinned).map((each) => h("option", { value: each.id }, `Since ${shortID(each)}, ${dated(each.time)}`)));
  listSnapshots(place).then(offer, () => {}); // The first choice needs none of them.
  since.addEventListener("change", look);
  void look();
  return h("div", "content", h("div", "toolbar", since, button("Refresh", { icon: "again" }, look)), content);
}
