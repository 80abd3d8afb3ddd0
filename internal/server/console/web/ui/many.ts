import { button } from "./button.ts";
import { fill, h, type Child } from "./dom.ts";

const step = 500;

/** A list that comes a step at a time, and says how much is left. */
export function many<T>(label: string, items: T[], draw: (item: T) => Child): HTMLElement {
  const list = h("ul", { class: "entries", "aria-label": label }), rest = h("div", "rest");
  const more = () => {
    list.append(...items.slice(list.childElementCount, list.childElementCount + step).map((item) => h("li", "", draw(item))));
    const left = items.length - list.childElementCount;
    fill(rest, left > 0 && [`${left.toLocaleString("en")} more.`, next]);
  };
  const next = button("Show more", {}, more);
  more();
  return h("div", "scroll", list, rest);
}
