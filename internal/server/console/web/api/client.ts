// The only code that talks to the server. The key travels in a header, and never in a cookie.

import { parseBody } from "../text/json.ts";
import type { Fault } from "./types.ts";

export class ApiError extends Error {
  readonly code: string;

  constructor(fault: Fault) {
    super(fault.message);
    this.code = fault.code;
  }
}

export const isFault = (error: unknown, ...codes: string[]): boolean => error instanceof ApiError && codes.includes(error.code);
export const isAbort = (error: unknown): boolean => error instanceof DOMException && error.name === "AbortError";
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A template tag that escapes each value for a path or a query. */
export const path = (parts: TemplateStringsArray, ...values: (string | number)[]): string =>
  String.raw(parts, ...values.map((value) => encodeURIComponent(value)));

export interface Options { body?: object; signal?: AbortSignal }

export interface Watcher {
  /** Is told after each request whether the server answered. */
  reached(yes: boolean): void;
  /** Is told that the server refuses the key. */
  refused(): void;
}

export class Client {
  readonly #key: string;
  readonly #watcher: Watcher | undefined;

  constructor(key: string, watcher?: Watcher) {
    this.#key = key;
    this.#watcher = watcher;
  }

  /** Sends a Blob as it is, and any other body as JSON. A status from 400 is an ApiError. */
  async #send(method: string, route: string, { body, signal }: Options): Promise<Response> {
    const bytes = body instanceof Blob;
    let response: Response;
    try {
      response = await fetch("../v1" + route, {
        method,
        headers: { Authorization: `Bearer ${this.#key}`, "Content-Type": bytes ? "application/octet-stream" : "application/json" },
        body: bytes ? body : body && JSON.stringify(body),
        signal, cache: "no-store", credentials: "same-origin", redirect: "error",
      });
    } catch (error) {
      if (isAbort(error)) throw error;
      this.#watcher?.reached(false);
      throw new ApiError({ code: "unreachable", message: "The server cannot be reached." });
    }
    this.#watcher?.reached(response.status < 502);
    if (response.ok) return response;
    // A proxy's error is not the API's.
    const fault = (await response.json().catch(() => null)) as Partial<Fault> | null;
    throw this.#error({ code: fault?.code ?? "unreachable", message: fault?.message ?? `The server answered with status ${response.status}.` });
  }

  #error(fault: Fault): ApiError {
    if (fault.code === "unauthorized") this.#watcher?.refused();
    return new ApiError(fault);
  }

  async call<T = void>(method: string, route: string, options: Options = {}): Promise<T> {
    const text = await (await this.#send(method, route, options)).text();
    return (text ? parseBody(text) : undefined) as T;
  }

  get<T>(route: string, signal?: AbortSignal): Promise<T> {
    return this.call("GET", route, { signal });
  }

  /** Reads no more than the first `most` bytes. The blob has a type that no browser renders. */
  async read(route: string, most: number, signal?: AbortSignal): Promise<{ data: Blob; cut: boolean }> {
    const parts: Uint8Array<ArrayBuffer>[] = [];
    let size = 0;
    for await (const chunk of chunks(await this.#send("GET", route, { signal }))) {
      parts.push(chunk);
      if ((size += chunk.length) > most) break;
    }
    return { data: new Blob(parts).slice(0, most, "application/octet-stream"), cut: size > most };
  }

  /** Yields the lines of a stream, after one of the type "open". A line of the type "error" is thrown. */
  async *stream<T extends { type: string }>(method: string, route: string, options: Options): AsyncGenerator<T> {
    const response = await this.#send(method, route, options);
    yield { type: "open" } as T;
    const decoder = new TextDecoder();
    let rest = "", rested = performance.now();
    for await (const chunk of chunks(response)) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) {
        const event = parseBody<T & { error?: Fault }>(line);
        if (event.type === "error" && event.error) throw this.#error(event.error);
        yield event;
        if (performance.now() - rested > 25) { // A flood must leave the page time to paint and to take a click.
          await new Promise((resume) => setTimeout(resume, 10));
          options.signal?.throwIfAborted();
          rested = performance.now();
        }
      }
    }
  }
}

async function* chunks(response: Response): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  const reader = response.body?.getReader();
  if (!reader) return;
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } catch (error) {
    throw isAbort(error) ? error : new ApiError({ code: "unreachable", message: "The connection to the server was lost." });
  } finally {
    reader.cancel().catch(() => {}); // A broken stream has said so already.
  }
}
