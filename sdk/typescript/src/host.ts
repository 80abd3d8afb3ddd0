// Host functions: their names, their context, and one call of one.

import { AsyncLocalStorage } from "node:async_hooks";
import { isDeepStrictEqual } from "node:util";
import { PaddockError, VisibleError } from "./errors.js";
import { decode, encode, isPlain } from "./json.js";
import type { Answer, Message, Thrown } from "./wire.js";

/** Its arguments come from the program, whatever their declared types: check them. */
export type HostFunction = (...args: never[]) => unknown;

/** Functions, and groups of them. Each key becomes a global of the program. */
export interface HostFunctions {
  readonly [name: string]: HostFunction | HostFunctions;
}

export interface HostFunctionContext {
  readonly runId: string;
  /** The function's full name, such as "store.refund". */
  readonly function: string;
  /** The same for this call before and after a pause, and for no other. */
  readonly idempotencyKey: string;
  /** It aborts when nobody waits for the call any more. */
  readonly signal: AbortSignal;
  /** To this call's earlier interruptions, oldest first. */
  readonly answers: readonly Answer[];
  /** Pauses the run. Once it is resumed the function is called again, so interrupt before any effect. */
  interrupt(payload: unknown): never;
  /**
   * Returns if a person has approved this call with these very details. Otherwise it
   * interrupts, with an approval in the inbox. If they refuse, the program gets a DeniedError.
   */
  requireApproval(details?: unknown): void;
}

/** Hears of an error that is hidden from the program. If it returns a string, the program reads that. */
export type ErrorHandler = (error: unknown, context: HostFunctionContext) => string | void;

const storage = new AsyncLocalStorage<HostFunctionContext>();

/** Returns the context of the host function that is running. */
export function getHostFunctionContext(): HostFunctionContext {
  const context = storage.getStore();
  if (!context) throw new PaddockError("invalid", "getHostFunctionContext was called outside a host function");
  return context;
}

export type Table = Map<string, (...args: unknown[]) => unknown>;

/** Returns functions by their dotted names. Instances are refused, as their insides were not meant to be offered. */
export function flatten(group: HostFunctions, prefix = "", table: Table = new Map()): Table {
  if (!isPlain(group)) {
    throw new PaddockError("invalid", `${`hostFunctions.${prefix}`.slice(0, -1)} must be a function, or a plain object of them`);
  }
  for (const [key, member] of Object.entries(group)) {
    const name = prefix + key;
    if (name.length > 256) throw new PaddockError("invalid", `the name ${name.slice(0, 40)}... is too long, or its groups form a cycle`);
    if (table.has(name)) throw new PaddockError("invalid", `two host functions are named ${name}`);
    if (typeof member === "function") table.set(name, (...args) => Reflect.apply(member, group, args));
    else flatten(member, `${name}.`, table);
  }
  return table;
}

export function denial(name: string, reason: unknown): VisibleError {
  return new VisibleError(`the call to ${name} was denied${reason ? `: ${String(reason)}` : ""}`, { name: "DeniedError" });
}

/** The server would close the connection on a larger frame. */
const maxFrame = 8 << 20;
const maxMessage = 1 << 16;

export function frameOf(root: string, message: Message): string {
  const text = encode(root, message);
  if (Buffer.byteLength(text) > maxFrame) throw new PaddockError("too_large", `${root} is larger than the ${maxFrame} bytes that the server takes`);
  return text;
}

/** Makes a call, and returns the frame that answers it. It never rejects. */
export async function answer(table: Table, call: Message, signal: AbortSignal, onError?: ErrorHandler): Promise<string> {
  const name = call.function!;
  const frame = (type: Message["type"], value?: unknown, thrown?: Thrown) =>
    frameOf(type, { type, id: call.id, value, thrown });
  let interruption: string | undefined;
  const context: HostFunctionContext = {
    runId: call.runId!,
    function: name,
    idempotencyKey: call.idempotencyKey!,
    signal,
    answers: call.answers ?? [],
    interrupt(payload) {
      interruption ??= frame("interrupt", payload ?? null);
      throw new Error("the run is interrupted: let this error through");
    },
    requireApproval(details) {
      const payload = decode(encode("approval", { kind: "approval", details }));
      const { value } = context.answers.findLast((a) => isDeepStrictEqual(a.payload, payload)) ?? context.interrupt(payload);
      const verdict = isPlain(value) ? value : { approved: value };
      if (verdict.approved !== true) throw denial(name, verdict.reason);
    },
  };
  try {
    const value = await storage.run(context, table.get(name)!, ...((call.arguments ?? []) as unknown[]));
    // An interruption stands even if the function caught it.
    return interruption ?? visibly(name, () => frame("return", value));
  } catch (error) {
    if (interruption) return interruption;
    return frame("throw", undefined, disclose(error, context, onError));
  }
}

/** Tells the program of a result that cannot cross. That error names a path, and quotes no value. */
export function visibly<T>(name: string, convert: () => T): T {
  try {
    return convert();
  } catch (error) {
    throw error instanceof PaddockError ? new VisibleError(`${name} ran, but its ${error.message}`, { name: "TypeError" }) : error;
  }
}

function disclose(error: unknown, context: HostFunctionContext, onError?: ErrorHandler): Thrown | undefined {
  try {
    if (error instanceof VisibleError) return { name: error.name.slice(0, 100), message: error.message.slice(0, maxMessage) };
    const message = onError?.(error, context);
    return typeof message === "string" ? { name: "Error", message: message.slice(0, maxMessage) } : undefined;
  } catch {
    return undefined; // A broken handler has allowed nothing.
  }
}
