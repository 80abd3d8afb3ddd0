// Prints seeded random expressions with the values that Node gives them, one JSON
// pair a line. A value that starts with "!" names the error thrown.
//
//   TZ=UTC node corpus.ts SEED COUNT > golden.jsonl
import { runInThisContext } from 'node:vm';

let state = Number(process.argv[2]);
function random(): number {
  state = state + 0x6d2b79f5 | 0;
  let x = Math.imul(state ^ state >>> 16, 0x21f0aaad);
  x = Math.imul(x ^ x >>> 15, 0x735a2d97);
  return ((x ^ x >>> 15) >>> 0) / 2 ** 32;
}
const below = (n: number) => Math.floor(random() * n);
const pick = <T>(values: readonly T[]): T => values[below(values.length)];
const maybe = <T>(chance: number, ...values: T[]) => random() < chance ? pick(values) : undefined;
const json = (value: unknown) => JSON.stringify(value) ?? 'undefined';

const tags = 'en en-US en-GB en-IN en-CA en-AU zh zh-CN zh-TW zh-Hans zh-Hant zh-Hans-CN zh-Hant-TW es es-ES es-MX hi hi-IN fr fr-FR de de-DE ja ja-JP pt pt-BR pt-PT ru ru-RU ko ko-KR it it-IT ar sv sv-SE EN-us default'.split(' ');
const locale = () => json(maybe(0.95, ...tags));
const currencies = Intl.supportedValuesOf('currency'), units = Intl.supportedValuesOf('unit'), zones = Intl.supportedValuesOf('timeZone');
const lengths = ['narrow', 'short', 'long'], padding = ['numeric', '2-digit'], styles = ['full', 'long', 'medium', 'short'];

function number(): string {
  const digits = (n: number) => `${1 + below(9)}${Array.from({ length: n }, () => below(10)).join('')}`;
  return pick(['', '', '-']) + pick([
    () => pick(['0', '1', '2', 'NaN', 'Infinity', '0.5', '1.005', '2.5', '1e21', '1e-7', '999.9995', '999999', '999500', '1000', '1e6', '2e6', '1e9', '0.0004']),
    () => `${digits(below(7))}e${below(16) - 8}`,
    () => `${digits(below(3))}e${below(14)}`,
    () => `${digits(below(4))}5e-${below(5)}`,
    () => `${'9'.repeat(1 + below(8))}e${below(12) - 6}`,
    () => `${random() * 10 ** below(14)}`,
    () => `${below(130)}`,
    () => `${digits(below(24))}n`,
  ])();
}

function numberCase(): string {
  const style = pick([undefined, undefined, 'percent', 'currency', 'currency', 'currency', 'unit']);
  const options = json({
    style,
    ...style === 'currency' && {
      currency: pick([pick(currencies), pick(['USD', 'eur', 'JPY', 'GBP', 'INR', 'CHF', 'BRL', 'BTC', 'XXX'])]),
      currencyDisplay: maybe(0.4, 'symbol', 'narrowSymbol', 'code'),
      currencySign: maybe(0.2, 'accounting'),
    },
    ...style === 'unit' && { unit: pick([...units, 'kilometer-per-hour', 'megabyte-per-second']), unitDisplay: maybe(0.7, ...lengths) },
    ...(!style || style === 'currency') && random() < 0.35 && { notation: 'compact', compactDisplay: style ? undefined : maybe(0.5, 'long') },
    minimumIntegerDigits: maybe(0.06, 2, 3, 5), minimumFractionDigits: maybe(0.2, 0, 1, 2, 4), maximumFractionDigits: maybe(0.3, 0, 1, 2, 6),
    minimumSignificantDigits: maybe(0.06, 1, 2, 4), maximumSignificantDigits: maybe(0.12, 1, 2, 3, 8),
    useGrouping: maybe<unknown>(0.2, true, false, 'min2', 'auto', 'always'), signDisplay: maybe(0.25, 'never', 'always', 'exceptZero', 'negative'),
    roundingMode: maybe(0.15, 'ceil', 'floor', 'expand', 'trunc', 'halfCeil', 'halfFloor', 'halfTrunc', 'halfEven'), trailingZeroDisplay: maybe(0.06, 'stripIfInteger'),
  });
  const format = `new Intl.NumberFormat(${locale()},${options})`, n = number();
  return pick([`(${n}).toLocaleString(${locale()},${options})`, `${format}.format(${n})`, `${format}.format(${pick([n, json(n)])})`, `${format}.${pick([`formatToParts(${n})`, 'resolvedOptions()'])}`]);
}

function dateCase(): string {
  const time = random() < 0.6 ? 0.75 : 0, date = random() < 0.75 ? 0.65 : 0;
  const options = json({
    ...random() < 0.25 ? { dateStyle: maybe(0.7, ...styles), timeStyle: maybe(0.7, ...styles) } : {
      weekday: maybe(date / 2, ...lengths), era: maybe(date / 15, 'short'), year: maybe(date, ...padding), month: maybe(date, ...padding, ...lengths), day: maybe(date, ...padding),
      hour: maybe(time * 1.2, ...padding), minute: maybe(time * 1.2, ...padding), second: maybe(time / 2, ...padding), fractionalSecondDigits: maybe(time / 12, 1, 2, 3),
      timeZoneName: maybe(0.3, 'short', 'long', 'shortOffset', 'longOffset'),
    },
    hour12: maybe(0.2, true, false), hourCycle: maybe(0.15, 'h11', 'h12', 'h23', 'h24'),
    timeZone: maybe(0.7, pick(zones), pick(zones), pick(['UTC', 'America/New_York', 'europe/london', 'Asia/Kolkata', 'Asia/Tokyo', 'US/Pacific', 'Europe/Kyiv', 'GMT', 'Etc/GMT+5', 'EST', 'CET', '+05:30', '-0800', '+01'])),
  });
  const year = 365.25 * 86400_000, recent = () => (45 + random() * 15) * year;
  const ms = Math.floor(pick([recent, recent, recent, () => Math.floor(recent() / 21600_000) * 21600_000 + pick([0, 0, 5, 1000, 60_000]), () => (random() * 220 - 110) * year, () => (random() - 0.5) * 10 ** (12 + below(5))])());
  const format = `new Intl.DateTimeFormat(${locale()},${options})`;
  return pick([`new Date(${ms}).toLocale${pick(['', '', 'Date', 'Time'])}String(${locale()},${options})`, `${format}.format(${ms})`, `${format}.${pick([`formatToParts(${ms})`, `format(${ms})`, 'resolvedOptions()'])}`]);
}

const alphabets = [
  'aAbBcCeEnNoOsSzZ', 'aAeéèêEÉäÄåÅnñÑoöÖøØuüÜßsæœçłđðþıİ\u0301\u0323\u0303', '0012359 .-_aA', ' !"#$%&\'()*+,-./:;<=>?@[\\]^_`{|}~\t\n\0a1€£…’“—\u00a0l·', 'аАеЕёЁиИйЙяЯіїєґa',
  '中文张王李赵陈啊一二三重長长a1', 'あアぁァかがカガはばぱーｶﾞ日本語a', '가각나한글ㄱ韓國a', 'कखगािीं़ँ्क़a', 'اأإآبتةهىيَّa', '😀😂👍🏽❤️🎉★→a1', 'ếệễậầơưăaeo', 'αάΑΩωςσกขเแ่אבa',
].map(s => Array.from(s));

function textCase(): string {
  const alphabet = pick(alphabets), wide = random() < 0.15;
  const letter = () => wide && random() < 0.5 ? String.fromCodePoint(below(pick([0x600, 0x3400, 0xd800]))) : pick(alphabet);
  const a = Array.from({ length: below(6) }, letter);
  const b = a.map(c => pick([c, c, c, c, c, c.toUpperCase(), c.toLowerCase(), c.normalize('NFKD'), c.normalize('NFKD')[0], letter(), pick(['', c + letter()])]));
  const options = json(maybe(0.6, {
    sensitivity: maybe(0.5, 'base', 'accent', 'case', 'variant'), numeric: maybe(0.4, true), caseFirst: maybe(0.2, 'upper', 'lower'), ignorePunctuation: maybe(0.15, true),
  }));
  // Long strings are compared without sort keys.
  const prefix = random() < 0.2 ? '"x".repeat(600)+' : '', [x, y] = [a, b].map(s => `(${prefix}${json(s.join(''))})`);
  if (!prefix && random() < 0.06) return pick([`${x}.toLocale${pick(['Upper', 'Lower'])}Case(${pick([locale(), '"tr"'])})`, `new Intl.Collator(${locale()},${options}).resolvedOptions()`]);
  return pick([`${x}.localeCompare(${y},${locale()},${options})`, `new Intl.Collator(${locale()},${options}).compare(${x},${y})`]);
}

function wordsCase(): string {
  const n = number().replace(/n$/, ''), unit = pick(['second', 'minute', 'hour', 'day', 'week', 'month', 'quarter', 'year']);
  const relative = `new Intl.RelativeTimeFormat(${locale()},${json({ style: maybe(0.5, ...lengths), numeric: maybe(0.5, 'auto') })})`;
  const items = Array.from({ length: below(6) }, () => pick(['a', 'Iris', 'hilo', 'hielo', 'Oso', 'hora', '8', '11', '110', '中', '', '{0}']));
  return pick([
    `new Intl.PluralRules(${locale()},${json({ minimumFractionDigits: maybe(0.2, 1), maximumSignificantDigits: maybe(0.1, 2) })}).${pick([`select(${n})`, `select(${n})`, 'resolvedOptions()'])}`,
    `new Intl.PluralRules("en",{type:"ordinal"}).select(${n})`,
    `${relative}.${pick(['format', 'formatToParts'])}(${pick([n, below(7) - 3, pick([1.004, -0.996, 2.006, 0.001])])},"${unit}")`,
    `${relative}.format(${pick([n, below(7) - 3])},"${unit}s")`,
    `new Intl.ListFormat(${locale()},${json({ style: maybe(0.5, ...lengths), type: maybe(0.6, 'disjunction', 'unit') })}).${pick([`format(${json(items)})`, `format(${json(items)})`, 'resolvedOptions()'])}`,
    pick([`${relative}.resolvedOptions()`, `[${n},null,"a",new Date(${below(2e12)}),[1e6]].toLocaleString(${locale()})`, `Float64Array.of(${n},1e4).toLocaleString(${locale()})`]),
  ]);
}

function evaluate(expression: string): string {
  try {
    return json(runInThisContext(expression));
  } catch (error) {
    return `!${(error as Error).name}`;
  }
}

for (let i = Number(process.argv[3]); i > 0; i--) {
  const expression = pick([numberCase, numberCase, dateCase, dateCase, dateCase, textCase, textCase, wordsCase])();
  console.log(json([expression, evaluate(expression)]));
}
