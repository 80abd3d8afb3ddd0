// structuredClone. The codec for host calls is no substitute: it honours toJSON,
// and parts a view from its buffer.

type Seen = Map<object, unknown>;

const errorClasses = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const viewClasses: Record<string, new (buffer: ArrayBuffer, offset: number, length: number) => object> = {
  Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array,
  BigInt64Array, BigUint64Array, Float16Array, Float32Array, Float64Array,
};
const uncopyable = /^(Promise|WeakMap|WeakSet|Symbol|URL|URLSearchParams|.*(Generator|Iterator|Iterator Helper))$/;

const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

function refuse(value: unknown): never {
  throw new DOMException(`a ${kindOf(value)} could not be cloned`, 'DataCloneError');
}

/** Returns a copy of value without the things that it holds. */
function shell(value: object, seen: Seen): object {
  if (Array.isArray(value)) return Object.assign([], { length: value.length });
  if (Object.getPrototypeOf(value) === Object.prototype) return {};
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof DOMException) return new DOMException(value.message, value.name);
  if (value instanceof Error) return new (errorClasses.find((c) => c.name === value.name) ?? Error)(value.message);
  if ([Number, String, Boolean, BigInt].some((c) => value instanceof c)) return Object(value.valueOf());
  if (ArrayBuffer.isView(value)) {
    const buffer = clone(value.buffer, seen) as ArrayBuffer;
    if (value instanceof DataView) return new DataView(buffer, value.byteOffset, value.byteLength);
    return new viewClasses[kindOf(value)](buffer, value.byteOffset, (value as Uint8Array).length);
  }
  return uncopyable.test(kindOf(value)) ? refuse(value) : {};
}

function clone(value: unknown, seen: Seen): unknown {
  if (typeof value === 'function' || typeof value === 'symbol') refuse(value);
  if (typeof value !== 'object' || value === null) return value;
  if (seen.has(value)) return seen.get(value);
  const copy = shell(value, seen);
  seen.set(value, copy);
  const carry = (key: string, enumerable: boolean): void => {
    const item = clone((value as Record<string, unknown>)[key], seen);
    if (enumerable && key !== '__proto__') (copy as Record<string, unknown>)[key] = item;
    else Object.defineProperty(copy, key, { value: item, enumerable, writable: true, configurable: true });
  };
  if (Array.isArray(copy) || Object.getPrototypeOf(copy) === Object.prototype) {
    for (const key of Object.keys(value)) carry(key, true);
  } else if (copy instanceof Map) {
    for (const [key, item] of Array.from(value as typeof copy)) copy.set(clone(key, seen), clone(item, seen));
  } else if (copy instanceof Set) {
    for (const item of Array.from(value as typeof copy)) copy.add(clone(item, seen));
  } else if (copy instanceof Error) {
    for (const key of ['stack', 'cause']) if (Object.hasOwn(value, key)) carry(key, false);
  }
  return copy;
}

export function structuredClone(value: unknown, options?: { transfer?: Iterable<ArrayBuffer> }): unknown {
  const copy = clone(value, new Map());
  for (const buffer of options?.transfer ?? []) buffer.transfer(0);
  return copy;
}
