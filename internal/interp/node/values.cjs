// JavaScript values as outputs and errors.
const { inspect, types } = require("node:util");

const { getPrototypeOf, keys } = Object;
const { isArray } = Array;
const valueChars = 10000;
const tableChars = 2 << 20;
const errorChars = 30000;

/** @typedef {{text: number, rows: number, columns: number}} Limits */

/** @type {(value: any) => boolean} */
const isRecord = (value) => typeof value === "object" && value !== null && !types.isProxy(value) && [null, Object.prototype].includes(getPrototypeOf(value));

/** @type {(value: unknown, limits: Limits) => object} */
exports.output = (value, limits) => {
  let left = limits.text;
  /** Whether JSON holds the value without loss. @type {(item: any, depth: number) => boolean} */
  const plain = (item, depth) => {
    left -= 1 + (typeof item === "string" ? item.length : 0);
    if (left < 0 || depth > 100) return false;
    if (item === null || typeof item === "string" || typeof item === "boolean" || Number.isFinite(item)) return true;
    if (isArray(item)) return item.findIndex((each) => !plain(each, depth + 1)) < 0;
    return isRecord(item) && keys(item).every((key) => plain(key, depth) && plain(Object.getOwnPropertyDescriptor(item, key)?.value, depth + 1));
  };
  const json = plain(value, 0) ? value : undefined;
  // The host cuts to the byte, and reports it.
  const text = inspect(value, { depth: 4, maxStringLength: limits.text }).slice(0, limits.text + 1);
  return { text, json, cut: left < 0 };
};

/**
 * Returns the output for console.table's arguments, if they are a list of plain objects.
 * @type {(data: unknown, properties: readonly string[] | undefined, limits: Limits) => object | undefined}
 */
exports.table = (data, properties, limits) => {
  if (!isArray(data) || data.length === 0 || !data.every(isRecord)) return undefined;
  let cut = false;
  /** @type {(value: unknown) => unknown} */
  const scalar = (value) => {
    if (value === undefined || value === null || Number.isNaN(value)) return null;
    if (typeof value === "boolean" || Number.isFinite(value)) return value;
    if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : `${value}`;
    const text = typeof value === "string" ? value : inspect(value, { breakLength: Infinity });
    cut ||= text.length > valueChars;
    return text.slice(0, valueChars);
  };
  const first = data.slice(0, limits.rows);
  const names = properties ?? [...new Set(first.flatMap((row) => keys(row)))];
  const columns = names.slice(0, limits.columns);
  const rows = [];
  let size = 0;
  for (const record of first) {
    const row = columns.map((name) => scalar(Object.hasOwn(record, name) ? record[name] : null));
    size += JSON.stringify(row).length;
    if (size > tableChars) break;
    rows.push(row);
  }
  return { table: { columns: columns.map((name) => scalar(`${name}`)), rows, totalRows: data.length, totalColumns: names.length }, cut };
};

const shorten = (/** @type {string} */ text) => (text.length > errorChars ? `${text.slice(0, errorChars)}\n[cut]` : text);

/**
 * Describes what a cell threw. Sources holds each cell's code by its number.
 * @type {(thrown: any, cell: number, sources: Map<number, string>) => {name: string, message: string, traceback: string, line: number}}
 */
exports.failure = (thrown, cell, sources) => {
  let line = 0;
  try {
    const isError = types.isNativeError(thrown) || thrown instanceof Error;
    const name = isError ? `${thrown.name}` : "Error";
    const message = isError ? `${thrown.message}` : typeof thrown === "string" ? thrown : inspect(thrown);
    const traceback = (isError ? inspect(thrown) : `Uncaught ${message}`).split("\n").flatMap((text) => {
      if (/^\s+at .*(\bpaddock:|\bnode:internal|\bnode:vm|\[eval\])/.test(text)) return text.endsWith(" {") ? ["{"] : [];
      const place = /^(\s+)at .*<cell (\d+)>:(\d+)/.exec(text);
      if (!place) return [text];
      if (Number(place[2]) === cell) line ||= Number(place[3]);
      const source = sources.get(Number(place[2]))?.split(/\r\n|[\n\r\u2028\u2029]/)[Number(place[3]) - 1] ?? "";
      // Columns are those of the rewritten code.
      return [text.replace(/(<cell \d+>:\d+):\d+/, "$1"), `${place[1]}  ${source.trim().slice(0, 200)}`];
    });
    return { name: shorten(name), message: shorten(message), traceback: shorten(traceback.join("\n")), line };
  } catch {
    return { name: "Error", message: "the cell threw a value that cannot be shown", traceback: "", line };
  }
};
