import { h } from "./dom.ts";
import { icon } from "./icons.ts";
import { keptTheme } from "./kept.ts";

const themes = [["system", "screen", "System theme"], ["light", "sun", "Light theme"], ["dark", "moon", "Dark theme"]] as const;
const root = document.documentElement;

root.dataset.theme = keptTheme.get() ?? "system";

export function themeSwitch(): HTMLElement {
  return h("div", { class: "themes", role: "radiogroup", "aria-label": "Theme" }, themes.map(([name, picture, label]) => {
    const choice = h("input", { type: "radio", name: "theme", "aria-label": label, checked: root.dataset.theme === name });
    choice.addEventListener("change", () => keptTheme.set((root.dataset.theme = name)));
    return h("label", { title: label }, choice, icon(picture));
  }));
}
