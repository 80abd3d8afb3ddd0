// JSON that others wrote stays text. JSON.parse would round its integers, reorder its
// keys and drop repeated ones, and a person must see what will really run.

/** A JSON value as it was written. */
export type Raw = string & { readonly raw: unique symbol };

const rawFields = new Set(["arguments", "payload", "value", "answer", "policy", "detail", "metadata"].map((name) => `"${name}"`));

/** Yields the start and end of each token of valid JSON. */
function* tokens(text: string): Generator<[number, number]> {
  const next = /[{}[\]:,"]|[^\s{}[\]:,"]+/g;
  for (let found; (found = next.exec(text)); ) {
    if (found[0] === '"') {
      let end = next.lastIndex;
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      next.lastIndex = end + 1;
    }
    yield [found.index, next.lastIndex];
  }
}

/** Parses a body of the API. The fields that hold any JSON become Raw. */
export function parseBody<T>(text: string): T {
  let quoted = "", copied = 0, previous = "", inside = false, from = -1, depth = 0;
  for (const [start, end] of tokens(text)) {
    const token = text.slice(start, end);
    if (!inside) {
      inside = token === ":" && rawFields.has(previous);
      previous = token;
      continue;
    }
    if (from < 0) from = start;
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
    if (depth === 0) {
      quoted += text.slice(copied, from) + JSON.stringify(text.slice(from, end));
      [copied, from, inside] = [end, -1, false];
    }
  }
  return JSON.parse(quoted + text.slice(copied)) as T;
}

/** Lays JSON out on lines. It changes only the space between tokens, and drops the escapes that a string does not need. */
export function pretty(raw: Raw): string {
  let out = "", depth = 0, opened = false;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, 16));
  for (const [start, end] of tokens(raw)) {
    const written = raw.slice(start, end), token = written.startsWith('"') ? JSON.stringify(JSON.parse(written)) : written;
    if (token === "}" || token === "]") {
      depth--;
      if (!opened) out += newline();
    } else if (opened) out += newline();
    out += token === "," ? token + newline() : token === ":" ? ": " : token;
    opened = token === "{" || token === "[";
    if (opened) depth++;
  }
  return out;
}

/** Writes a call as it would stand in a program. */
export function callText(name: string, args: Raw): string {
  const lines = pretty(args);
  if (!lines.startsWith("[")) return `${name}(${lines})`;
  const inner = lines.slice(1, -1).split("\n").map((line) => line.slice(2)).join("\n");
  return `${name}(${inner.trim()})`;
}
