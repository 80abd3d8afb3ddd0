// Writes collation weights, inferred from how Node orders strings. A weight that
// cannot be inferred is marked unknown, and a comparison that needs it fails.
import { range, write } from './common.ts';

type Element = [primary: number, secondary: number, tertiary: number];

const unknown = 0, none = 1, common = 2; // secondary and tertiary weights
const apart = '\u034f'; // has no weight, and prevents contractions
const last = '\uffff';
const span = (from: number, to: number) => range(to - from + 1).map(i => String.fromCodePoint(from + i));

// The scripts left out have contractions that are not looked for.
const left = /[\p{Cn}\p{Co}\p{Cs}\p{sc=Lao}\p{sc=Tibetan}\p{sc=Tai_Viet}\p{sc=New_Tai_Lue}\p{sc=Tai_Tham}]/u;
const repertoire = [...span(0, 0xffff), ...span(0x1d400, 0x1d7ff), ...span(0x1f000, 0x1fbff), ...span(0xe0020, 0xe007f)].filter(c => !left.test(c));
const kana = [...span(0x3041, 0x30fa), ...span(0x31f0, 0x31ff), ...span(0xff66, 0xff9d)];
const sequences = [
  ...repertoire.filter(c => !/\p{sc=Hangul}/u.test(c)), 'l·', 'L·',
  ...span(0xe40, 0xe44).flatMap(vowel => span(0xe01, 0xe2e).map(c => vowel + c)), '\u0e4d\u0e32',
  ...[...kana, ...span(0xff66, 0xff9d).flatMap(k => [k + 'ﾞ', k + 'ﾟ'])].flatMap(k => [k + 'ー', k + 'ｰ']),
].map(s => s.normalize('NFD')).filter(s => Array.from(s).length > 1);

type Compare = (a: string, b: string) => number;

function runs(sorted: string[], compare: Compare): string[][] {
  const all: string[][] = [];
  sorted.forEach((s, i) => i > 0 && compare(sorted[i - 1], s) === 0 ? all.at(-1)!.push(s) : all.push([s]));
  return all;
}

/** floor finds the last index that passes, or -1. Those that pass come first. */
function floor(length: number, passes: (i: number) => boolean): number {
  let low = -1, high = length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (passes(middle)) low = middle;
    else high = middle;
  }
  return low;
}

function weigh(locale: string): { table: Map<string, Element[]>; variableTop: number } {
  const [base, accent, variant] = (['base', 'accent', 'variant'] as const).map(sensitivity => new Intl.Collator(locale, { sensitivity }).compare);
  const [lowerFirst, upperFirst] = (['lower', 'upper'] as const).map(caseFirst => new Intl.Collator(locale, { caseFirst }).compare);
  const keys = [
    ...repertoire.filter(c => c === c.normalize('NFD') && !(locale === 'ja' && 'ゝヽ'.includes(c))),
    ...new Set(sequences.filter(s => variant(s, Array.from(s).join(apart)) !== 0)),
  ].sort(variant);
  const table = new Map<string, Element[]>();

  // Strings that differ in the third level alone. The lowest bit is set for upper case.
  const rank = (peers: string[], element: (tertiary: number) => Element) => {
    const lower = peers.reduce((a, b) => lowerFirst(a, b) <= 0 ? a : b);
    runs(peers, variant).forEach((equal, i) => equal.forEach(s => table.set(s, [element(2 * (i + 1) + (upperFirst(s, lower) < 0 ? 1 : 0))])));
  };

  const [weightless, ...groups] = runs(keys, base);
  const [invisible, ...marks] = runs(weightless, accent);
  for (const s of invisible) table.set(s, variant(s, '') === 0 ? [] : [[0, none, unknown]]);
  marks.forEach((peers, i) => rank(peers, tertiary => [0, 2 * i + 4, tertiary]));

  const singles: string[] = [], others: string[] = [];
  for (const group of groups) {
    if (singles.length > 0 && base(group[0], singles.at(-1) + apart + last) < 0) {
      others.push(...group);
      continue;
    }
    // Pinyin's tones sort before the plain vowel.
    const plain = (locale.startsWith('zh') && group.find(s => s.length === 1)) || group[0];
    const primary = 2 * singles.push(plain);
    rank(group.filter(s => accent(s, plain) === 0), tertiary => [primary, common, tertiary]);
    others.push(...group.filter(s => !table.has(s)));
  }

  const spell = (s: string): string[] | undefined => {
    const parts: string[] = [];
    while (parts.length === 0 || base(parts.join(apart), s) !== 0) {
      const next = floor(singles.length, i => base([...parts, singles[i]].join(apart), s) <= 0);
      if (next < 0 || parts.push(singles[next]) > 20) return undefined;
    }
    return parts;
  };
  const elementsOf = (parts: string[]) => parts.flatMap(p => table.get(p)!);
  const ligatures = locale === 'sv' ? 'ßẞ' : 'ßẞæÆœŒðÐ';
  for (const s of others) {
    const parts = spell(s);
    if (!parts) continue;
    const marked = (i: number) => parts.toSpliced(1, 0, marks[i][0]);
    const mark = floor(marks.length, i => accent(marked(i).join(apart), s) <= 0);
    const alike = [parts, ...mark < 0 ? [] : [marked(mark)]].find(p => accent(p.join(apart), s) === 0);
    const exact = alike && [alike, alike.map(p => p.toUpperCase())].find(p => p.every(c => table.has(c)) && variant(p.join(apart), s) === 0);
    if (exact) table.set(s, elementsOf(exact));
    else if (alike) table.set(s, elementsOf(alike).map(([p, secondary]) => [p, secondary, unknown]));
    else if (ligatures.includes(s)) {
      // Their secondary weight lies between those of two marks.
      const tertiary = s === s.toLowerCase() ? 2 : 3;
      table.set(s, elementsOf(parts).map(([p]): Element => [p, common, tertiary]).toSpliced(1, 0, [0, 2 * mark + 5, 2]));
    } else table.set(s, elementsOf(parts).map(([p]) => [p, unknown, unknown]));
  }
  const shifted = new Intl.Collator(locale, { ignorePunctuation: true }).compare;
  return { table, variableTop: 2 * (floor(singles.length, i => shifted(singles[i], '') === 0) + 1) };
}

for (const locale of ['en', 'es', 'sv', 'ru', 'ar', 'hi', 'zh', 'zh-TW', 'ja', 'ko']) {
  const { table, variableTop } = weigh(locale), bytes: number[] = [];
  const put = (n: number) => {
    let rest = n < 0 ? -2 * n - 1 : 2 * n;
    for (; rest > 127; rest >>= 7) bytes.push(rest & 127 | 128);
    bytes.push(rest);
  };
  put(variableTop);
  let lastRune = 0, lastPrimary = 0;
  for (const [key, elements] of [...table].sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)))) {
    const runes = Array.from(key, c => c.codePointAt(0)!);
    put(runes.length);
    for (const rune of runes) {
      put(rune - lastRune);
      lastRune = rune;
    }
    put(elements.length);
    for (const [primary, secondary, tertiary] of elements) {
      [primary - lastPrimary, secondary, tertiary].forEach(put);
      lastPrimary = primary;
    }
  }
  write(`collation-${locale}`, Uint8Array.from(bytes));
}
