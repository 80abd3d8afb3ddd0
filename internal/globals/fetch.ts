// fetch, for a run whose host makes the requests. Bodies arrive whole.

declare const TextDecoder: new () => { decode(bytes: Uint8Array): string };

type Pair = [name: string, value: string];

interface Signal {
  reason: unknown;
  throwIfAborted(): void;
  addEventListener(type: 'abort', listener: () => void): void;
}

interface Init {
  method?: unknown;
  headers?: unknown;
  body?: unknown;
  redirect?: unknown;
  signal?: Signal | null;
}

interface Reply {
  status: number;
  statusText: string;
  url: string;
  redirected: boolean;
  headers: Pair[];
  body: Uint8Array;
}

type Send = (request: { url: string; method: string; headers: Pair[]; body?: string | Uint8Array; redirect?: string }) => Promise<Reply>;

const fold = (name: unknown): string => `${name}`.toLowerCase();

export class Headers {
  #values = new Map<string, string[]>();

  constructor(init?: unknown) {
    if (init === undefined || init === null) return;
    if (typeof init !== 'object') throw new TypeError('headers must be an object or a list of pairs');
    for (const pair of Symbol.iterator in init ? (init as Iterable<unknown>) : Object.entries(init)) {
      if (!Array.isArray(pair) || pair.length !== 2) throw new TypeError('a header is a pair of a name and a value');
      this.append(pair[0], pair[1]);
    }
  }

  append(name: unknown, value: unknown): void {
    this.#values.set(fold(name), [...(this.#values.get(fold(name)) ?? []), `${value}`.trim()]);
  }

  set(name: unknown, value: unknown): void {
    this.delete(name);
    this.append(name, value);
  }

  delete(name: unknown): void {
    this.#values.delete(fold(name));
  }

  has(name: unknown): boolean {
    return this.#values.has(fold(name));
  }

  get(name: unknown): string | null {
    return this.#values.get(fold(name))?.join(', ') ?? null;
  }

  getSetCookie(): string[] {
    return [...(this.#values.get('set-cookie') ?? [])];
  }

  *entries(): Generator<Pair> {
    for (const name of [...this.#values.keys()].sort()) {
      for (const value of name === 'set-cookie' ? this.getSetCookie() : [this.get(name) ?? '']) yield [name, value];
    }
  }

  *keys(): Generator<string> {
    for (const [name] of this) yield name;
  }

  *values(): Generator<string> {
    for (const [, value] of this) yield value;
  }

  forEach(callback: (value: string, name: string, headers: Headers) => void, self?: unknown): void {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  [Symbol.iterator](): Generator<Pair> {
    return this.entries();
  }

  toJSON(): Record<string, string> {
    return Object.fromEntries(this);
  }
}

/** Its body can be read any number of times. */
export class Response {
  status: number;
  statusText: string;
  ok: boolean;
  url: string;
  redirected: boolean;
  headers: Headers;
  #reply: Reply;

  constructor(reply: Reply) {
    if (!(reply?.body instanceof Uint8Array)) throw new TypeError('only fetch makes a Response here');
    this.status = reply.status;
    this.statusText = reply.statusText;
    this.ok = reply.status >= 200 && reply.status < 300;
    this.url = reply.url;
    this.redirected = reply.redirected;
    this.headers = new Headers(reply.headers);
    this.#reply = reply;
  }

  get body(): never {
    throw new TypeError('a response is not a stream here: use text(), json(), bytes() or arrayBuffer()');
  }

  async bytes(): Promise<Uint8Array> {
    return this.#reply.body.slice();
  }

  async arrayBuffer(): Promise<ArrayBufferLike> {
    return this.#reply.body.slice().buffer;
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(this.#reply.body);
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  clone(): Response {
    return new Response(this.#reply);
  }
}

/** It returns what the host sends, and the type that goes with it by default. */
function encodeBody(body: unknown): [body?: string | Uint8Array, type?: string] {
  if (body === undefined || body === null) return [];
  if (typeof body !== 'object') return [`${body}`.toWellFormed(), 'text/plain;charset=UTF-8'];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  if (body.constructor?.name === 'URLSearchParams') return [`${body}`, 'application/x-www-form-urlencoded;charset=UTF-8'];
  throw new TypeError('a body is a string, bytes or URLSearchParams: for an object, use JSON.stringify');
}

export function install(send: Send): void {
  async function fetch(url: unknown, init?: Init | null): Promise<Response> {
    const headers = new Headers(init?.headers);
    const [body, type] = encodeBody(init?.body);
    if (type && !headers.has('content-type')) headers.set('content-type', type);
    const signal = init?.signal;
    signal?.throwIfAborted();
    const reply = send({
      url: `${url}`,
      method: `${init?.method ?? 'GET'}`.toUpperCase(),
      headers: [...headers],
      ...(body !== undefined && { body }),
      ...(init?.redirect !== undefined && { redirect: `${init.redirect}` }),
    });
    if (!signal) return new Response(await reply);
    return new Response(await Promise.race([reply, new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))]));
  }

  for (const [name, value] of Object.entries({ fetch, Headers, Response })) {
    if (!(name in globalThis)) Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}
