import { segment, type Http, type RequestOptions } from "./http.js";
import { bytesOf, collect, type Output, type OutputOptions } from "./output.js";
import type { Exit, ProcessInfo, Terminal } from "./wire.js";

export interface CommandResult extends Exit, Output {}

/** A background process. It does not depend on this program or its connection. */
export interface Process {
  readonly id: number;
  info(options?: RequestOptions): Promise<ProcessInfo>;
  /** Gives the output that the server has kept, then follows it to the exit. An abort leaves the process running. */
  wait(options?: OutputOptions & RequestOptions): Promise<CommandResult>;
  /** Writes to its input, and with `close` ends that. */
  write(data: string | Uint8Array, options?: { close?: boolean } & RequestOptions): Promise<void>;
  resize(size: Terminal, options?: RequestOptions): Promise<void>;
  /** Sends its group a signal, by its number on Linux. */
  sendSignal(number: number, options?: RequestOptions): Promise<void>;
  kill(options?: RequestOptions): Promise<void>;
}

export function processOf(http: Http, sandbox: string, id: number): Process {
  const at = `${sandbox}/processes/${segment(id)}`;
  async function send(method: string, path: string, json: unknown, options?: RequestOptions): Promise<void> {
    await http.call(method, at + path, { ...options, json });
  }
  return {
    id,
    info: (options) => http.call("GET", at, options),
    async wait(options = {}) {
      const [last, output] = await collect(http.events("GET", `${at}/output`, options), options);
      return { ...last.exit!, ...output, truncated: output.truncated || !!last.exit!.dropped };
    },
    write: (data, options) => send("POST", "/input", { ...bytesOf(data), close: options?.close }, options),
    resize: (size, options) => send("POST", "/resize", size, options),
    sendSignal: (number, options) => send("POST", "/signal", { signal: number }, options),
    kill: (options) => send("DELETE", "", undefined, options),
  };
}
