import { fill, h, newID, type Child } from "./dom.ts";

/** A row of tabs, moved along by the arrow keys, and their panel. `open` gives a tab's content. */
export function tabs(label: string, names: string[], first: string, open: (name: string) => Child): { list: HTMLElement; panel: HTMLElement; show(name: string): void } {
  const panel = h("div", { class: "panel", role: "tabpanel", id: newID() });
  const buttons = names.map((name) => h("button", { type: "button", role: "tab", id: newID(), "aria-controls": panel.id }, name));
  const show = (name: string) => {
    buttons.forEach((tab, i) => {
      const chosen = names[i] === name;
      tab.ariaSelected = String(chosen);
      tab.tabIndex = chosen ? 0 : -1;
      if (chosen) panel.setAttribute("aria-labelledby", tab.id);
    });
    fill(panel, open(name));
  };
  buttons.forEach((tab, i) => {
    tab.addEventListener("click", () => tab.ariaSelected === "true" || show(names[i] ?? first));
    tab.addEventListener("keydown", (event) => {
      const to = { ArrowRight: (i + 1) % names.length, ArrowLeft: i - 1, Home: 0, End: -1 }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      buttons.at(to)?.focus();
      buttons.at(to)?.click();
    });
  });
  show(first);
  return { list: h("div", { class: "tabs", role: "tablist", "aria-label": label }, buttons), panel, show };
}
