// The scripts here observe Node's Intl and write ../data. Run each by hand with
// Node 22 and TZ=UTC. The Go types that read a file describe its format.
import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';

export const locales = ['en', 'en-GB', 'en-IN', 'en-CA', 'en-AU', 'zh', 'zh-TW', 'es', 'es-MX', 'hi', 'fr', 'de', 'ja', 'pt', 'pt-PT', 'ru', 'ko', 'it', 'ar', 'sv'];

export function write(name: string, data: object): void {
  const bytes = data instanceof Uint8Array ? data : JSON.stringify(data);
  writeFileSync(new URL(`../data/${name}.gz`, import.meta.url), gzipSync(bytes, { level: 9 }));
}

/** Pool numbers distinct values in the order of their first appearance. */
export class Pool<T> {
  values: T[] = [];
  #ids = new Map<string, number>();

  id(value: T): number {
    const key = JSON.stringify(value);
    if (!this.#ids.has(key)) this.#ids.set(key, this.values.push(value) - 1);
    return this.#ids.get(key)!;
  }
}

export const range = (n: number): number[] => Array.from({ length: n }, (_, i) => i);
