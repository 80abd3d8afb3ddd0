// AbortController, and the events and the error class that it needs.

const codes: Record<string, number> = {
  InvalidCharacterError: 5,
  NotFoundError: 8,
  NotSupportedError: 9,
  InvalidStateError: 11,
  SyntaxError: 12,
  TypeMismatchError: 17,
  NetworkError: 19,
  AbortError: 20,
  QuotaExceededError: 22,
  TimeoutError: 23,
  DataCloneError: 25,
};

export class DOMException extends Error {
  constructor(message: unknown = '', name: string | { name?: string; cause?: unknown } = 'Error') {
    super(`${message}`, typeof name === 'object' ? name : undefined);
    const value = typeof name === 'object' ? (name.name ?? 'Error') : name;
    Object.defineProperty(this, 'name', { value: `${value}`, writable: true, configurable: true });
  }

  get code(): number {
    return Object.hasOwn(codes, this.name) ? codes[this.name] : 0;
  }
}

type Callback = ((event: Event) => void) | { handleEvent(event: Event): void };

interface Listener {
  type: string;
  callback: Callback;
  once: boolean;
}

const stopped = new WeakSet<Event>();

export class Event {
  type: string;
  cancelable: boolean;
  defaultPrevented = false;
  target: EventTarget | null = null;

  constructor(type: unknown, init?: { cancelable?: boolean }) {
    this.type = `${type}`;
    this.cancelable = Boolean(init?.cancelable);
  }

  preventDefault(): void {
    this.defaultPrevented = this.cancelable;
  }

  stopImmediatePropagation(): void {
    stopped.add(this);
  }
}

export class EventTarget {
  #listeners: Listener[] = [];

  addEventListener(type: string, callback: Callback | null, options?: boolean | { once?: boolean; signal?: AbortSignal }): void {
    const { once = false, signal } = Object(options) as Exclude<typeof options, boolean | undefined>;
    if (!callback || signal?.aborted || this.#listeners.some((l) => l.type === type && l.callback === callback)) return;
    this.#listeners = [...this.#listeners, { type, callback, once }];
    signal?.addEventListener('abort', () => this.removeEventListener(type, callback));
  }

  removeEventListener(type: string, callback: Callback | null): void {
    this.#listeners = this.#listeners.filter((l) => l.type !== type || l.callback !== callback);
  }

  dispatchEvent(event: Event): boolean {
    event.target = this;
    for (const listener of this.#listeners) {
      const { type, callback, once } = listener;
      if (type !== event.type || stopped.has(event) || !this.#listeners.includes(listener)) continue;
      if (once) this.removeEventListener(type, callback);
      try {
        if (typeof callback === 'function') callback.call(this, event);
        else callback.handleEvent(event);
      } catch (error) {
        void Promise.reject(error); // it fails the run, and not the dispatcher
      }
    }
    stopped.delete(event);
    return !event.defaultPrevented;
  }

  get [Symbol.toStringTag](): string {
    return this.constructor.name;
  }
}

const permit = Symbol();
let abort: (signal: AbortSignal, reason: unknown) => void;

export class AbortSignal extends EventTarget {
  #aborted = false;
  #reason: unknown;
  #handler: Callback | null = null;
  #followers: AbortSignal[] = [];

  static {
    abort = (signal, reason = new DOMException('This operation was aborted', 'AbortError')) => {
      // All are marked before any listener runs.
      const signals = [signal];
      const marked = [];
      for (const s of signals) {
        if (s.#aborted) continue;
        s.#aborted = true;
        s.#reason = reason;
        signals.push(...s.#followers);
        marked.push(s);
      }
      for (const s of marked) s.dispatchEvent(new Event('abort'));
    };
  }

  static abort(reason?: unknown): AbortSignal {
    const signal = new AbortSignal(permit);
    abort(signal, reason);
    return signal;
  }

  static timeout(ms: number): AbortSignal {
    const signal = new AbortSignal(permit);
    setTimeout(() => abort(signal, new DOMException('The operation was aborted due to timeout', 'TimeoutError')), ms);
    return signal;
  }

  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const signal = new AbortSignal(permit);
    for (const source of signals) {
      if (source.#aborted) abort(signal, source.#reason);
      source.#followers.push(signal);
    }
    return signal;
  }

  constructor(key?: unknown) {
    if (key !== permit) throw new TypeError('Illegal constructor');
    super();
  }

  get aborted(): boolean {
    return this.#aborted;
  }

  get reason(): unknown {
    return this.#reason;
  }

  get onabort(): Callback | null {
    return this.#handler;
  }

  set onabort(handler: Callback | null) {
    this.removeEventListener('abort', this.#handler);
    this.addEventListener('abort', (this.#handler = handler));
  }

  throwIfAborted(): void {
    if (this.#aborted) throw this.#reason;
  }
}

export class AbortController {
  #signal = new AbortSignal(permit);

  get signal(): AbortSignal {
    return this.#signal;
  }

  abort(reason?: unknown): void {
    abort(this.#signal, reason);
  }

  get [Symbol.toStringTag](): string {
    return 'AbortController';
  }
}
