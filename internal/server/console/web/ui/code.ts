// Text to be read exactly. It wraps, so that nothing lies beyond an edge.

import { count } from "../text/format.ts";
import { highlight, type Language } from "../text/highlight.ts";
import { button } from "./button.ts";
import { fill, h } from "./dom.ts";

const step = 20_000;

/** Long text comes a step at a time, and says how much is left. */
export function code(text: string, language: Language, numbered = false): HTMLElement {
  const lines = h("div", numbered ? "code numbered" : "code"), rest = h("div", "rest");
  let shown = 0;
  const more = () => {
    let end = Math.min(shown + step, text.length);
    if (end < text.length) {
      const newline = text.lastIndexOf("\n", end);
      if (newline > shown + step / 2) end = newline + 1;
      else if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    }
    const continued = shown > 0 && text[shown - 1] !== "\n";
    highlight(text.slice(shown, end).replace(/\n$/, ""), language).forEach((pieces, i) => {
      const line = (continued && i === 0 && lines.lastElementChild) || lines.appendChild(h("div", "line"));
      for (const [kind, piece] of pieces) line.append(h("span", kind && `t-${kind}`, piece));
    });
    shown = end;
    fill(rest, shown < text.length && [`Not shown yet: ${count(text.length - shown, "more character")}.`, next]);
  };
  const next = button("Show more", {}, more);
  more();
  return h("div", "block", lines, rest);
}
