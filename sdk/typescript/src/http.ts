import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, PaddockError } from "./errors.js";
import { decode, encode } from "./json.js";
import type { ErrorBody, Event } from "./wire.js";

export interface RequestOptions {
  signal?: AbortSignal | undefined;
}

interface Request extends RequestOptions {
  query?: Record<string, string | number | boolean | undefined>;
  json?: unknown;
  bytes?: string | Uint8Array | Blob;
  idempotencyKey?: string;
}

/** The pauses before each further attempt, in milliseconds. */
const backoff = [200, 1000, 2000];

/** Makes a name or an id one segment of a path, so that it cannot reach another route. */
export function segment(name: string | number): string {
  if ((typeof name !== "string" && typeof name !== "number") || /^\.{0,2}$/.test(String(name))) {
    throw new PaddockError("invalid", `${JSON.stringify(name)} is not a name or an id`);
  }
  return encodeURIComponent(name);
}

/** Sends requests to one server with one key. */
export class Http {
  readonly #url: URL;
  readonly #headers: Record<string, string>;

  constructor(address: string, apiKey: string) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
      throw new PaddockError("invalid", "the server's URL must start with http:// or https://, and hold no user or password");
    }
    // Checked here, since the error of fetch would quote the key.
    if (!/^[!-~]+$/.test(apiKey)) throw new PaddockError("invalid", "the API key has a space, or a character that is not ASCII");
    this.#url = new URL(url.pathname.replace(/\/*$/, "/v1/").replace(/^\/+/, "/"), url);
    this.#headers = { authorization: `Bearer ${apiKey}` };
  }

  socket(path: string, protocol: string): WebSocket {
    return new WebSocket(this.#url.href.replace(/^http/, "ws") + path, { protocols: [protocol], headers: this.#headers });
  }

  async call<T>(method: string, path: string, request: Request = {}): Promise<T> {
    const text = new TextDecoder().decode(await this.bytes(method, path, request));
    try {
      return text === "" ? (undefined as T) : decode<T>(text);
    } catch (cause) {
      throw this.#lost(cause, request);
    }
  }

  bytes(method: string, path: string, request: Request): Promise<Uint8Array> {
    return this.#send(method, path, request, async (response) => new Uint8Array(await response.arrayBuffer()));
  }

  /** Returns every page of a listing. */
  async list<T>(path: string, request: Request = {}): Promise<T[]> {
    let items: T[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.call<{ items: T[]; next?: string }>("GET", path, { ...request, query: { ...request.query, cursor } });
      items = items.concat(page.items);
      cursor = page.next;
    } while (cursor);
    return items;
  }

  /** Yields a stream's events. It never just ends: the caller stops at the last one. */
  async *events<Line extends { error?: ErrorBody } = Event>(method: string, path: string, request: Request): AsyncGenerator<Line, never> {
    const response = await this.#send(method, path, request, async (whole) => whole);
    let rest = "";
    try {
      for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
        const lines = text.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop()!;
        for (const line of lines) {
          const event = decode<Line>(line);
          if (event.error) throw new PaddockError(event.error.code, event.error.message);
          yield event;
        }
      }
      throw new Error("the stream ended early");
    } catch (cause) {
      throw this.#lost(cause, request);
    }
  }

  /** Tries again only where that cannot repeat an effect. */
  async #send<T>(method: string, path: string, request: Request, read: (response: Response) => Promise<T>): Promise<T> {
    const { signal, json, idempotencyKey } = request;
    const url = new URL(path, this.#url);
    for (const [name, value] of Object.entries(request.query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const body = json === undefined ? request.bytes : encode("options", json);
    const headers = new Headers(this.#headers);
    if (body !== undefined) headers.set("content-type", json === undefined ? "application/octet-stream" : "application/json");
    if (idempotencyKey !== undefined) headers.set("idempotency-key", idempotencyKey);
    const repeatable = method === "GET" || idempotencyKey !== undefined;
    for (let attempt = 0; ; attempt++) {
      try {
        const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
        if (!response.ok) throw await refusal(response);
        return await read(response);
      } catch (cause) {
        const error = this.#lost(cause, request);
        const again = hasCode(error, "rate_limited") || (repeatable && hasCode(error, "connection", "unavailable"));
        if (!again || attempt === backoff.length) throw error;
        await sleep(backoff[attempt], undefined, { signal }).catch(() => signal?.throwIfAborted());
      }
    }
  }

  #lost(cause: unknown, { signal }: Request): unknown {
    if (signal?.aborted) return signal.reason;
    if (cause instanceof PaddockError) return cause;
    const inner = cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause;
    return new PaddockError("connection", `no whole answer came from ${this.#url.origin}: ${String(inner)}`, { cause });
  }
}

async function refusal(response: Response): Promise<PaddockError> {
  const { status } = response;
  const body = (await response.json().catch(() => undefined)) as Partial<ErrorBody> | undefined;
  return typeof body?.code === "string" && typeof body.message === "string"
    ? new PaddockError(body.code, body.message, { status })
    : new PaddockError("connection", `${new URL(response.url).origin} answered ${status}, and not as Paddock does`, { status });
}
