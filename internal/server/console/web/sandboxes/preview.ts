// A guest's file is shown as text, or as a raster image if its first bytes say so.
// Its name decides nothing but the colours, and no blob ever has the type of a document.

import { path } from "../api/client.ts";
import type { Entry } from "../api/types.ts";
import { bytes } from "../text/format.ts";
import type { Language } from "../text/highlight.ts";
import { spelled } from "../text/visible.ts";
import { button } from "../ui/button.ts";
import { code } from "../ui/code.ts";
import { h, type Child } from "../ui/dom.ts";
import { bar, blank, notice } from "../ui/parts.ts";
import type { Place } from "./place.ts";

const mostPreview = 8 << 20, mostText = 1 << 20, mostDownload = 256 << 20;

const rasters: [type: string, start: RegExp][] = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/],
];

const languages: [Language, RegExp][] = [["script", /\.[cm]?[jt]sx?$/], ["json", /\.json$/], ["yaml", /\.ya?ml$/], ["diff", /\.(diff|patch)$/]];

function picture(data: Blob, name: string, signal: AbortSignal): HTMLElement {
  const url = URL.createObjectURL(data), image = h("img", { src: url, alt: spelled(name) });
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  image.addEventListener("error", () => image.parentElement?.replaceWith(blank("alert", "This image is damaged", "The browser cannot read it.")));
  return h("div", "picture-frame", image);
}

async function content(data: Blob, cut: boolean, name: string, signal: AbortSignal): Promise<Child> {
  const start = new Uint8Array(await data.slice(0, mostText).arrayBuffer());
  const hex = Array.from(start.subarray(0, 12), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const raster = rasters.find(([, pattern]) => pattern.test(hex))?.[0];
  if (raster && cut) return blank("file", "This image is too large to show", `The limit is ${bytes(mostPreview)}. You can download it.`);
  if (raster) return picture(data.slice(0, data.size, raster), name, signal);
  if (start.length === 0) return blank("file", "This file is empty", "");
  if (start.includes(0)) return blank("file", "This file is not text", "You can download it.");
  return [
    data.size > mostText && notice("wait", `Only the first ${bytes(mostText)} is here. Download the file for the rest.`),
    code(new TextDecoder().decode(start).replaceAll("\r\n", "\n"), languages.find(([, pattern]) => pattern.test(name))?.[0] ?? "plain", true),
  ];
}

async function download(place: Place, route: string, entry: Entry): Promise<void> {
  const read = entry.size > mostDownload ? undefined : await place.client.read(route, mostDownload, place.signal);
  if (!read || read.cut) throw new Error(`The console downloads files of up to ${bytes(mostDownload)}. Use the API or the command line for this one.`);
  const url = URL.createObjectURL(read.data);
  h("a", { href: url, download: spelled(entry.name) }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}

export async function preview(place: Place, file: string, entry: Entry): Promise<Child> {
  const route = place.base + path`/files?path=${file}`;
  if (entry.type === "other") return blank("file", "This is not a regular file", "A pipe, a socket or a device has nothing to show.");
  const { data, cut } = await place.client.read(route, mostPreview, place.signal);
  return [
    bar(h("h2", "", entry.name), h("span", "hint", bytes(cut ? entry.size : data.size)), button("Download", { icon: "down" }, () => download(place, route, entry))),
    h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Content" }, await content(data, cut, entry.name, place.signal)),
  ];
}
