// URL and URLSearchParams. Go does the parsing.

const settable = ['protocol', 'username', 'password', 'host', 'hostname', 'port', 'pathname', 'search', 'hash'] as const;
type Parts = Record<(typeof settable)[number] | 'href', string>;
type Pair = [string, string];

const text = (value: unknown): string => `${value}`.toWellFormed();
const escape = (s: string): string =>
  encodeURIComponent(s).replace(/%20|[!'()~]/g, (c) => (c === '%20' ? '+' : `%${c.charCodeAt(0).toString(16).toUpperCase()}`));
const parseQuery = (query: string): Pair[] => host('parseQuery', query.startsWith('?') ? query.slice(1) : query);
const parse = (url: unknown, base: unknown): Parts | null => host('parse', text(url), base === undefined ? null : text(base));

function need(count: number, given: number): void {
  if (given < count) throw new TypeError(`${count} arguments are needed`);
}

/** How a URL and its searchParams keep each other current. */
let attach: (params: URLSearchParams, query: string, changed: () => void) => void;

export class URLSearchParams {
  #pairs: Pair[] = [];
  #changed: (() => void) | undefined;

  static {
    attach = (params, query, changed) => {
      params.#pairs = parseQuery(query);
      params.#changed = changed;
    };
  }

  constructor(init: unknown = '') {
    if (Object(init) !== init) {
      this.#pairs = parseQuery(text(init));
    } else if (Symbol.iterator in (init as object)) {
      for (const item of init as Iterable<Iterable<unknown>>) {
        const pair = Object(item) === item ? [...item] : [];
        if (pair.length !== 2) throw new TypeError('each query pair must be a [name, value] list');
        this.#pairs.push([text(pair[0]), text(pair[1])]);
      }
    } else {
      this.#pairs = Object.entries(init as object).map(([name, value]) => [text(name), text(value)]);
    }
  }

  #update(pairs: Pair[]): void {
    this.#pairs = pairs;
    this.#changed?.();
  }

  #matcher(name: unknown, value?: unknown): (pair: Pair) => boolean {
    const [n, v] = [text(name), value === undefined ? undefined : text(value)];
    return (pair) => pair[0] === n && (v === undefined || pair[1] === v);
  }

  get size(): number {
    return this.#pairs.length;
  }

  append(name: unknown, value: unknown): void {
    need(2, arguments.length);
    this.#pairs.push([text(name), text(value)]);
    this.#changed?.();
  }

  delete(name: unknown, value?: unknown): void {
    const matches = this.#matcher(name, value);
    this.#update(this.#pairs.filter((pair) => !matches(pair)));
  }

  get(name: unknown): string | null {
    return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
  }

  getAll(name: unknown): string[] {
    return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1]);
  }

  has(name: unknown, value?: unknown): boolean {
    return this.#pairs.some(this.#matcher(name, value));
  }

  set(name: unknown, value: unknown): void {
    need(2, arguments.length);
    const matches = this.#matcher(name);
    const first = this.#pairs.findIndex(matches);
    const others = this.#pairs.filter((pair) => !matches(pair));
    this.#update(others.toSpliced(first < 0 ? others.length : first, 0, [text(name), text(value)]));
  }

  sort(): void {
    this.#update(this.#pairs.toSorted(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0)));
  }

  forEach(callback: (value: string, name: string, params: this) => void, self?: unknown): void {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  *entries(): Generator<Pair> {
    for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
  }

  *keys(): Generator<string> {
    for (const [name] of this) yield name;
  }

  *values(): Generator<string> {
    for (const [, value] of this) yield value;
  }

  [Symbol.iterator](): Generator<Pair> {
    return this.entries();
  }

  toString(): string {
    return this.#pairs.map(([name, value]) => `${escape(name)}=${escape(value)}`).join('&');
  }

  get [Symbol.toStringTag](): string {
    return 'URLSearchParams';
  }
}

export class URL {
  #parts: Parts;
  #params: URLSearchParams | undefined;
  /** The query is written out only when it is read, so that many appends cost linear time. */
  #stale = false;

  static {
    for (const part of settable) {
      Object.defineProperty(this.prototype, part, {
        configurable: true,
        get(this: URL) {
          return this.#current()[part];
        },
        set(this: URL, value: unknown) {
          this.#adopt(host('set', this.href, part, text(value)));
        },
      });
    }
  }

  static #parseOrThrow(url: unknown, base?: unknown): Parts {
    const parts = parse(url, base);
    if (parts === null) throw Object.assign(new TypeError('Invalid URL'), { code: 'ERR_INVALID_URL', input: text(url) });
    return parts;
  }

  static canParse(url: unknown, base?: unknown): boolean {
    return parse(url, base) !== null;
  }

  static parse(url: unknown, base?: unknown): URL | null {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  constructor(url: unknown, base?: unknown) {
    this.#parts = URL.#parseOrThrow(url, base);
  }

  #adopt(parts: Parts): void {
    this.#parts = parts;
    this.#stale = false;
    if (this.#params) attach(this.#params, parts.search, () => (this.#stale = true));
  }

  #current(): Parts {
    if (this.#stale) this.#parts = host('set', this.#parts.href, 'search', `${this.#params}`);
    this.#stale = false;
    return this.#parts;
  }

  get href(): string {
    return this.#current().href;
  }

  set href(value: unknown) {
    this.#adopt(URL.#parseOrThrow(value));
  }

  get origin(): string {
    const parts = this.#parts.protocol === 'blob:' ? parse(this.#parts.pathname, undefined) : this.#parts;
    const schemes = this.#parts === parts ? /^(https?|wss?|ftp):$/ : /^https?:$/;
    return parts !== null && schemes.test(parts.protocol) ? `${parts.protocol}//${parts.host}` : 'null';
  }

  get searchParams(): URLSearchParams {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#adopt(this.#parts);
    }
    return this.#params;
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }

  get [Symbol.toStringTag](): string {
    return 'URL';
  }
}
