// Colours for code. The pieces always add up to the text, so a wrong guess hides nothing.

export type Language = "script" | "json" | "yaml" | "diff" | "plain";
export type Piece = [kind: string, text: string];

const keywords = "as async await break case catch class const continue declare default delete do else extends finally for " +
  "function if in instanceof interface let namespace new of return switch throw try type typeof var void while yield";
const text = String.raw`"(?:[^"\\\n]|\\.)*"?`;
const single = String.raw`'(?:[^'\\\n]|\\.)*'?`;
const literal = String.raw`\b(?:true|false|null|undefined|\d[\w.]*)\b`;

const grammar = (rules: Record<string, string>) =>
  new RegExp(Object.entries(rules).map(([kind, pattern]) => `(?<${kind}>${pattern})`).join("|"), "gm");

const grammars = {
  script: grammar({
    comment: String.raw`//.*|/\*[^]*?(?:\*/|(?![^]))`,
    string: `${text}|${single}|\`(?:[^\`\\\\]|\\\\[^])*\`?`,
    keyword: String.raw`(?<![.\w$])(?:${keywords.replaceAll(" ", "|")})\b(?!\??:)`,
    literal,
    name: String.raw`(?<![\w$])[A-Za-z_$][\w$]*(?=\()`,
  }),
  json: grammar({ name: String.raw`"(?:[^"\\\n]|\\.)*"(?=:)`, string: text, literal }),
  yaml: grammar({
    comment: String.raw`(?<!\S)#.*`,
    name: String.raw`(?:"[^"\n]*"|(?<![\w.*-])[\w.*-]+)(?=:(?:\s|$))`,
    string: `${text}|${single}`,
    literal,
  }),
  diff: grammar({ file: "^diff .*", hunk: "^@@.*", added: String.raw`^\+.*`, removed: "^-.*" }),
};

/** Returns the pieces of each line. */
export function highlight(code: string, language: Language): Piece[][] {
  const lines: Piece[][] = [[]];
  const add = (kind: string, part: string) => part.split("\n").forEach((piece, i) => {
    if (i > 0) lines.push([]);
    if (piece) lines.at(-1)?.push([kind, piece]);
  });
  let done = 0;
  for (const found of language === "plain" ? [] : code.matchAll(grammars[language])) {
    add("", code.slice(done, found.index));
    add(Object.entries(found.groups ?? {}).find(([, part]) => part !== undefined)?.[0] ?? "", found[0]);
    done = found.index + found[0].length;
  }
  add("", code.slice(done));
  return lines;
}
