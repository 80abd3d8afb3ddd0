// The input and output of commands and cells.

import type { Bytes, Event } from "./wire.js";

export interface OutputOptions {
  /** It gets text as it comes. If it returns a promise, no more is read until that settles. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
}

/** Output as UTF-8. Binary data belongs in a file. */
export interface Output {
  stdout: string;
  stderr: string;
  /** Some was left out. Each stream keeps its first 8 Mi characters, while its callback gets all. */
  truncated: boolean;
}

const kept = 8 << 20;

export function bytesOf(data: string | Uint8Array): Bytes {
  return typeof data === "string" ? { text: data } : { base64: Buffer.from(data).toString("base64") };
}

/** Reads a stream up to its last event. */
export async function collect(events: AsyncIterable<Event>, options: OutputOptions): Promise<[last: Event, Output]> {
  const output: Output = { stdout: "", stderr: "", truncated: false };
  const listeners = { stdout: options.onStdout, stderr: options.onStderr };
  const decoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
  const decoders = { stdout: decoder(), stderr: decoder() };
  async function add(stream: "stdout" | "stderr", data?: Uint8Array): Promise<void> {
    const text = decoders[stream].decode(data, { stream: data !== undefined });
    const room = kept - output[stream].length;
    output[stream] += text.slice(0, room);
    output.truncated ||= text.length > room;
    if (text) await listeners[stream]?.(text);
  }
  let last!: Event;
  for await (last of events) {
    if (last.exit ?? last.result) break;
    if (last.type === "stdout" || last.type === "stderr") {
      await add(last.type, last.base64 === undefined ? Buffer.from(last.text ?? "") : Buffer.from(last.base64, "base64"));
    }
  }
  await add("stdout");
  await add("stderr");
  return [last, output];
}
