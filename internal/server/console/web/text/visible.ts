// Characters that cannot be seen, or that change how their neighbours look, are named.

const unseen = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]/gu;

const nameOf = (char: string) => "U+" + (char.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");

export const hasUnseen = (text: string): boolean => text.search(unseen) >= 0;

/** For places that hold no elements. */
export const spelled = (text: string): string => text.replace(unseen, (char) => `‹${nameOf(char)}›`);

/** Returns text with a mark in place of each such character. */
export function marked(text: string): Node {
  if (!hasUnseen(text)) return document.createTextNode(text);
  const nodes = document.createDocumentFragment();
  let done = 0;
  for (const found of text.matchAll(unseen)) {
    const mark = document.createElement("span");
    mark.className = "unseen";
    mark.textContent = nameOf(found[0]);
    nodes.append(text.slice(done, found.index), mark);
    done = found.index + found[0].length;
  }
  nodes.append(text.slice(done));
  return nodes;
}
