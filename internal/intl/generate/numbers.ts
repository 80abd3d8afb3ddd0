// Writes the number patterns and currency symbols of each locale.
import { locales, Pool, range, write } from './common.ts';

type Options = Intl.NumberFormatOptions;
type Pattern = [type: string, text: string][];

const letters = range(26).map(i => String.fromCharCode(65 + i));
const english = new Intl.DisplayNames('en', { type: 'currency', fallback: 'none' });
const digitsOf = (currency: string) => new Intl.NumberFormat('en', { style: 'currency', currency }).resolvedOptions().maximumFractionDigits!;
const codes = letters.flatMap(a => letters.flatMap(b => letters.map(c => a + b + c))).filter(c => english.of(c) || digitsOf(c) !== 2);
const unassigned = 'QQQ';
const units = [...Intl.supportedValuesOf('unit'), 'kilometer-per-hour', 'mile-per-hour', 'meter-per-second', 'mile-per-gallon', 'kilobyte-per-second', 'megabyte-per-second', 'megabit-per-second'];
const numeric = new Set(['integer', 'group', 'decimal', 'fraction', 'infinity', 'nan']);
const samples = [1, 1.5, 0, 0.5, 2, 3, 5, 10, 11, 20, 21, 22, 100, 101, 102, 103, 111, 200, 1000, 1001, 1002, 1003, 1011, 1e6];

function patternOf(parts: Intl.NumberFormatPart[]): Pattern {
  const pattern: Pattern = [];
  for (const { type, value } of parts) {
    if (!numeric.has(type)) pattern.push([type, type === 'currency' ? '' : value]);
    else if (pattern.at(-1)?.[0] !== 'number') pattern.push(['number', '']);
  }
  return pattern;
}

for (const locale of locales) {
  const patterns = new Pool<Pattern>(), shapes = new Pool<object>(), compacts = new Pool<object>();
  const plurals = new Intl.PluralRules(locale);
  const make = (options: Options) => new Intl.NumberFormat(locale, options);

  const signer = (options: Options) => {
    const plain = make(options), signed = make({ ...options, signDisplay: 'always' });
    return (n: number) => [plain.formatToParts(n), signed.formatToParts(-n), signed.formatToParts(n)].map(p => patterns.id(patternOf(p)));
  };

  // Exactly 1 can have a form of its own, such as "mille".
  const formsOf = (signs: (n: number) => number[], values: number[], shift: number) => {
    const forms: Record<string, number[]> = {};
    for (const n of values) forms[n === 1 ? '1' : plurals.select(n)] ??= signs(Number(`${n}e${shift}`));
    return forms;
  };

  const compactOf = (options: Options) => {
    const compact: Options = { ...options, notation: 'compact', maximumSignificantDigits: 15, useGrouping: false };
    const format = make(compact), signs = signer(compact);
    return compacts.id(range(20).map(magnitude => {
      const width = format.formatToParts(2 * 10 ** magnitude).find(p => p.type === 'integer')?.value.length ?? 1;
      const shift = magnitude + 1 - width, low = 10 ** (width - 1);
      const values = [1, 1.5, 2, 2.5, 3, 5].map(n => n * low).concat([1, 2, 3, 5, 11, 21, 22, 0.5].map(n => low + n).filter(n => n < low * 10));
      if (magnitude === 0) values.push(0, 0.5);
      return { shift, forms: formsOf(signs, values, shift) };
    }));
  };

  const shapeOf = (options: Options) => {
    const format = make({ ...options, minimumFractionDigits: 1, maximumFractionDigits: 1 }), signs = signer(options);
    const parts = format.formatToParts(1234567890), scale = options.style === 'percent' ? 0.01 : 1;
    const text = (type: string) => parts.find(p => p.type === type)?.value ?? '';
    return {
      decimal: text('decimal'),
      group: text('group'),
      secondary: parts.filter(p => p.type === 'integer').at(-2)!.value.length,
      minGrouping: format.formatToParts(1234 * scale).some(p => p.type === 'group') ? 1 : 2,
      forms: options.style === 'unit' ? formsOf(signs, samples, 0) : { any: signs(5) },
      infinite: signs(Infinity),
    };
  };

  const styles: Record<string, object> = {
    decimal: { shape: shapes.id(shapeOf({})), compact: { short: compactOf({}), long: compactOf({ compactDisplay: 'long' }) } },
    percent: { shape: shapes.id(shapeOf({ style: 'percent' })) },
  };
  for (const unit of units) {
    for (const unitDisplay of ['short', 'long', 'narrow'] as const) styles[`${unit} ${unitDisplay}`] = { shape: shapes.id(shapeOf({ style: 'unit', unit, unitDisplay })) };
  }

  // Symbols that begin and end alike are spaced alike.
  const compactByKind = new Map<string, number>();
  const currencyOf = (currency: string, currencyDisplay: Options['currencyDisplay']) => {
    const options: Options = { style: 'currency', currency, currencyDisplay };
    const symbol = make(options).formatToParts(1).find(p => p.type === 'currency')!.value;
    const shape = shapes.id(shapeOf(options)), kind = [shape, /^\p{S}/u.test(symbol), /\p{S}$/u.test(symbol), /^\p{L}/u.test(symbol), /\p{L}$/u.test(symbol)].join();
    if (!compactByKind.has(kind)) compactByKind.set(kind, compactOf(options));
    return {
      symbol: symbol === currency ? undefined : symbol,
      shape,
      accounting: shapes.id(shapeOf({ ...options, currencySign: 'accounting' })),
      compact: { short: compactByKind.get(kind) },
    };
  };
  const fallback = styles.currency = currencyOf(unassigned, 'code');
  for (const code of codes) {
    for (const display of ['symbol', 'narrowSymbol', 'code'] as const) {
      const style = currencyOf(code, display);
      if (JSON.stringify(style) !== JSON.stringify(fallback)) styles[`${code} ${display}`] = style;
    }
  }
  write(`number-${locale}`, { nan: make({}).formatToParts(NaN).find(p => p.type === 'nan')!.value, patterns: patterns.values, shapes: shapes.values, compacts: compacts.values, styles });
}

write('currencies', Object.fromEntries(codes.map(c => [c, digitsOf(c)]).filter(([, digits]) => digits !== 2)));
