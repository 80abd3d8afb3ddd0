// JSON that changes no value.

import { PaddockError } from "./errors.js";

export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // That of another realm, as under a test runner, counts too.
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function refusal(path: string, what: string): PaddockError {
  return new PaddockError("serialization", `${path} is ${what}, which JSON cannot carry`);
}

/** Writes a bigint as its digits, and leaves out properties that are undefined. An error calls the value `root`. */
export function encode(root: string, whole: unknown): string {
  const open = new Set<unknown>();
  function write(value: unknown, path: string): string {
    if (value === null || typeof value === "boolean" || typeof value === "string") return JSON.stringify(value);
    if (typeof value === "bigint") return String(value);
    if (typeof value === "number") {
      if (!Number.isFinite(value)) throw refusal(path, String(value));
      // The server would take a long row of digits for a bigint.
      return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
    }
    if (typeof value !== "object") throw refusal(path, value === undefined ? "undefined" : `a ${typeof value}`);
    if (open.has(value)) throw refusal(path, "a cycle");
    open.add(value);
    try {
      if (Array.isArray(value)) return `[${Array.from(value, (item, i) => write(item, `${path}[${i}]`)).join(",")}]`;
      if (!isPlain(value)) throw refusal(path, `an instance of ${value.constructor?.name || "a class"}`);
      const fields = Object.entries(value).filter(([, item]) => item !== undefined);
      return `{${fields.map(([key, item]) => `${JSON.stringify(key)}:${write(item, `${path}.${key}`)}`).join(",")}}`;
    } finally {
      open.delete(value);
    }
  }
  return write(whole, root);
}

/** Reads an integer beyond 2^53 as a bigint. */
export function decode<T>(text: string): T {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "")
      ? BigInt(context!.source!)
      : value,
  );
}

/** The server shows a program's other values as objects with one of these as `$type`. */
const displayed = /^(Number|Date|RegExp|Map|Set|Error|Holes|Ref|ArrayBuffer|DataView|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/;

/** Returns a program's value with `undefined` restored, and refuses one that the server could only display. */
export function fromProgram(path: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item, i) => fromProgram(`${path}[${i}]`, item));
  if (!isPlain(value)) return value;
  const type = value.$type;
  if (type === "undefined") return undefined;
  if (typeof type === "string" && displayed.test(type)) {
    throw refusal(path, { Number: String(value.value), Ref: "a cycle", Holes: "a hole" }[type] ?? `an instance of ${type}`);
  }
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fromProgram(`${path}.${key}`, item)]));
}
