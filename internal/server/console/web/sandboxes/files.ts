import { path } from "../api/client.ts";
import { turns } from "../api/session.ts";
import type { Entry, List } from "../api/types.ts";
import { bytes, count } from "../text/format.ts";
import { button } from "../ui/button.ts";
import { ask } from "../ui/dialog.ts";
import { fill, h } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { many } from "../ui/many.ts";
import { bar, blank } from "../ui/parts.ts";
import { load } from "../ui/states.ts";
import { toast } from "../ui/toast.ts";
import type { Place } from "./place.ts";
import { preview } from "./preview.ts";

const foldersFirst = (a: Entry, b: Entry) => Number(b.type === "directory") - Number(a.type === "directory") || a.name.localeCompare(b.name);

export function files(place: Place): HTMLElement {
  const { client, base } = place, nextList = turns(place.signal), nextFile = turns(place.signal);
  const crumbs = h("nav", { class: "crumbs", "aria-label": "Folder" }), listing = h("div", "content");
  const viewer = h("section", { class: "card viewer", "aria-label": "Preview" }, blank("file", "No file is open", "Choose a file to see its text or its image."));
  let folder = ["workspace"];
  const pathOf = (names: string[]) => "/" + names.join("/");
  const list = (names: string[], signal: AbortSignal) => client.get<List<Entry>>(base + path`/files/list?path=${pathOf(names)}`, signal);

  async function open(names: string[], entry: Entry, opener: HTMLElement): Promise<void> {
    const signal = nextFile();
    const leadsToFolder = entry.type === "symlink" && await list(names, signal).then(() => true, () => false);
    if (entry.type === "directory" || leadsToFolder) return enter(names);
    listing.querySelector("[aria-current]")?.removeAttribute("aria-current");
    opener.ariaCurrent = "true";
    await load(viewer, signal, () => preview({ ...place, signal }, pathOf(names), entry));
  }

  function enter(names: string[]): Promise<void> {
    folder = names;
    fill(crumbs, button("/", { kind: "quiet", label: "The root" }, () => enter([])),
      names.map((name, i) => [i > 0 && h("span", "slash", "/"), button(name, { kind: "quiet" }, () => enter(names.slice(0, i + 1)))]));
    const signal = nextList();
    return load(listing, signal, async () => {
      const { items } = await list(names, signal);
      if (items.length === 0) return blank("folder", "This folder is empty", "Upload a file, or make one in the terminal.");
      return many("Files", items.sort(foldersFirst), (entry) => {
        const opener: HTMLElement = button([
          icon(entry.type === "directory" ? "folder" : entry.type === "symlink" ? "link" : "file"),
          h("span", "grow", entry.name, entry.target && h("span", "hint", ` → ${entry.target}`)),
          entry.type === "file" && h("span", "hint", bytes(entry.size)),
        ], { kind: "row" }, () => open([...names, entry.name], entry, opener));
        return opener;
      });
    });
  }

  async function upload(chosen: File[]): Promise<void> {
    const into = folder, present = new Set((await list(into, place.signal)).items.map((entry) => entry.name));
    const taken = chosen.map((file) => file.name).filter((name) => present.has(name));
    const send = async () => {
      for (const file of chosen) await client.call("PUT", base + path`/files?path=${pathOf([...into, file.name])}`, { body: file });
      toast(`Uploaded ${count(chosen.length, "file")}.`);
    };
    try {
      if (taken.length === 0) await send();
      else await ask({ title: `Replace ${count(taken.length, "file")}?`, content: h("p", "", `This folder already has ${taken.join(", ")}.`), verb: "Replace", danger: true, action: send });
    } finally {
      await enter(folder);
    }
  }

  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const uploader = button("Upload", { icon: "up" }, async () => {
    picker.value = "";
    picker.click();
    await new Promise((done) => (picker.onchange = picker.oncancel = done));
    if (picker.files?.length) await upload([...picker.files]);
  });
  void enter(folder);
  return h("div", "split files",
    h("div", "card", bar(crumbs, button("", { kind: "quiet", icon: "again", label: "Refresh" }, () => enter(folder)), uploader, picker), listing), viewer);
}
