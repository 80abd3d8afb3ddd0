// Globals that are too small for a library each.

export const crypto = {
  getRandomValues<T>(array: T): T {
    if (!ArrayBuffer.isView(array) || /Float|DataView/.test(Object.prototype.toString.call(array))) {
      throw new DOMException('getRandomValues needs a typed array of integers', 'TypeMismatchError');
    }
    if (array.byteLength > 65536) throw new DOMException('getRandomValues gives at most 65,536 bytes', 'QuotaExceededError');
    new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(host('random', array.byteLength));
    return array;
  },

  randomUUID(): string {
    const bytes: Uint8Array = host('random', 16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  },

  get subtle(): never {
    throw new TypeError('crypto.subtle is not available here: crypto has only randomUUID and getRandomValues');
  },
};

const timeOrigin = Date.now();

/** It has the resolution of Date, and counts from its own first use. */
export const performance = {
  timeOrigin,
  now: (): number => Date.now() - timeOrigin,
};

export function queueMicrotask(callback: () => void): void {
  if (typeof callback !== 'function') throw new TypeError('queueMicrotask needs a function');
  void Promise.resolve().then(() => void callback());
}

type Items = Partial<AsyncIterable<unknown> & Iterable<unknown> & ArrayLike<unknown>>;

export async function fromAsync(this: unknown, items: Items, map?: (item: unknown, index: number) => unknown, self?: unknown): Promise<unknown[]> {
  if (map !== undefined && typeof map !== 'function') throw new TypeError('the mapper must be a function');
  const out: unknown[] = typeof this === 'function' && this.prototype ? new (this as ArrayConstructor)() : [];
  const iterable = items[Symbol.asyncIterator] || items[Symbol.iterator] ? items : Array.from(items as ArrayLike<unknown>);
  let length = 0;
  for await (const item of iterable as AsyncIterable<unknown>) {
    out[length] = map ? await map.call(self, item, length) : item;
    length++;
  }
  out.length = length;
  return out;
}
