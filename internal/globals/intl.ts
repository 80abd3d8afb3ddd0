// Intl and the locale methods of the built-ins. This side reads and checks the
// options as ECMA-402 says, and Go package intl does the rest.

type Options = Record<string, unknown>;
type Locale = { tag: string; data: string; collation: string; collatorTag: string };
type Part = { type: string; value: string };

function unsupported(what: string, instead: string): never {
  throw new RangeError(`${what} is not supported here. ${instead}`);
}

function optionsOf(options: unknown): Options {
  if (options === null) throw new TypeError('The options must not be null');
  return Object(options);
}

function choice(options: Options, name: string, allowed: string[], supported = allowed): string | undefined {
  const given = options[name];
  if (given === undefined) return undefined;
  const value = `${given}`;
  if (supported.includes(value)) return value;
  if (allowed.includes(value)) unsupported(`The option ${name}: "${value}"`, supported.length ? `Supported: ${supported.join(', ')}` : 'Leave it out');
  throw new RangeError(`Value ${value} out of range for the option ${name}. Use one of: ${supported.join(', ')}`);
}

/** only admits one value of an option that has many. */
function only(options: Options, name: string, supported: string): string {
  const value = options[name];
  if (value !== undefined && `${value}` !== supported) unsupported(`The option ${name}: "${value}"`, `Supported: ${supported}`);
  return supported;
}

function integer(options: Options, name: string, least: number, most: number): number | undefined {
  const given = options[name];
  if (given === undefined) return undefined;
  const n = +(given as number);
  if (!(n >= least && n <= most)) throw new RangeError(`${name} value is out of range.`);
  return Math.floor(n) + 0;
}

const defined = (o: Options): Options => Object.fromEntries(Object.entries(o).filter(([, value]) => value !== undefined));

function tagsOf(locales: unknown): string[] {
  if (locales === undefined) return [];
  if (locales === null) throw new TypeError('Incorrect locale information provided: use undefined for the default');
  return typeof locales === 'string' ? [locales] : Array.from(Object(locales), tag => {
    if (typeof tag !== 'string') throw new TypeError('A locale must be a string such as "en-US"');
    return tag;
  });
}

// Only supported tags get in, which bounds it.
const knownLocales = new Map<unknown, Locale>();

function localeOf(locales: unknown, options: Options): Locale {
  choice(options, 'localeMatcher', ['lookup', 'best fit']);
  const locale: Locale = knownLocales.get(locales) ?? host('resolve', tagsOf(locales));
  if (typeof locales === 'string' || locales === undefined) knownLocales.set(locales, locale);
  return locale;
}

const roundingModes = ['ceil', 'floor', 'expand', 'trunc', 'halfCeil', 'halfFloor', 'halfExpand', 'halfTrunc', 'halfEven'];

/** digitsOf returns the rounding for Go, and the two parts of it that resolvedOptions shows. */
function digitsOf(options: Options, usualLeast: number, usualMost: number, compact: boolean) {
  const limits: Record<string, number> = { minimumIntegerDigits: integer(options, 'minimumIntegerDigits', 1, 21) ?? 1 };
  only(options, 'roundingIncrement', '1');
  only(options, 'roundingPriority', 'auto');
  const roundingMode = choice(options, 'roundingMode', roundingModes) ?? 'halfExpand';
  const trailingZeroDisplay = choice(options, 'trailingZeroDisplay', ['auto', 'stripIfInteger']) ?? 'auto';
  let morePrecision = false;
  if (options.minimumSignificantDigits !== undefined || options.maximumSignificantDigits !== undefined) {
    limits.minimumSignificantDigits = integer(options, 'minimumSignificantDigits', 1, 21) ?? 1;
    limits.maximumSignificantDigits = integer(options, 'maximumSignificantDigits', limits.minimumSignificantDigits, 21) ?? 21;
  } else {
    const least = integer(options, 'minimumFractionDigits', 0, 100), most = integer(options, 'maximumFractionDigits', least ?? 0, 100);
    morePrecision = compact && least === undefined && most === undefined;
    limits.minimumFractionDigits = least ?? Math.min(usualLeast, most ?? usualLeast);
    limits.maximumFractionDigits = most ?? Math.max(usualMost, limits.minimumFractionDigits);
    if (morePrecision) Object.assign(limits, { minimumFractionDigits: 0, maximumFractionDigits: 0, minimumSignificantDigits: 1, maximumSignificantDigits: 2 });
  }
  return {
    digits: { ...limits, morePrecision, roundingMode, stripIfInteger: trailingZeroDisplay !== 'auto' },
    limits,
    rounding: { roundingIncrement: 1, roundingMode, roundingPriority: morePrecision && trailingZeroDisplay === 'auto' ? 'morePrecision' : 'auto', trailingZeroDisplay },
  };
}

/** decimalOf keeps every digit of a BigInt or a numeric string. */
function decimalOf(value: unknown): string {
  const primitive = typeof value === 'object' && value !== null && !(value instanceof Date) ? value.valueOf() : value;
  if (typeof primitive === 'bigint') return `${primitive}`;
  const n = +(primitive as number);
  if (typeof primitive === 'string' && n !== 0 && Number.isFinite(n)) return /[box]/i.test(primitive) ? `${BigInt(primitive)}` : primitive.trim().replace(/^\+/, '');
  return Object.is(n, -0) ? '-0' : `${n}`;
}

function groupingOf(options: Options, usual: string): string | false {
  const given = options.useGrouping;
  if (given === undefined || given === 'true' || given === 'false') return usual;
  return given === true ? 'always' : !!given && choice(options, 'useGrouping', ['min2', 'auto', 'always'])!;
}

class NumberFormat {
  #go: Options;
  #resolved: Options;
  #format?: (value?: unknown) => string;

  constructor(locales?: unknown, given?: unknown) {
    const options = optionsOf(given), locale = localeOf(locales, options);
    const numberingSystem = only(options, 'numberingSystem', 'latn');
    const style = choice(options, 'style', ['decimal', 'percent', 'currency', 'unit']) ?? 'decimal';
    const money = style === 'currency', currency = options.currency === undefined ? undefined : `${options.currency}`;
    if (currency !== undefined && !/^[a-zA-Z]{3}$/.test(currency)) throw new RangeError(`Invalid currency code : ${currency}`);
    if (money && currency === undefined) throw new TypeError('Currency code is required with currency style.');
    if (style === 'unit' && options.unit === undefined) throw new TypeError('Unit is required with unit style.');
    const currencyDisplay = choice(options, 'currencyDisplay', ['name'], ['symbol', 'narrowSymbol', 'code']) ?? 'symbol';
    const accounting = choice(options, 'currencySign', ['standard', 'accounting']) === 'accounting' && money && options.signDisplay !== 'never';
    const unitDisplay = choice(options, 'unitDisplay', ['short', 'narrow', 'long']) ?? 'short';
    const notation = choice(options, 'notation', ['scientific', 'engineering'], ['standard', 'compact']) ?? 'standard', compact = notation === 'compact';
    const compactDisplay = choice(options, 'compactDisplay', ['short', 'long']) ?? 'short';
    const signDisplay = choice(options, 'signDisplay', ['auto', 'never', 'always', 'exceptZero', 'negative']) ?? 'auto';
    const useGrouping = groupingOf(options, compact ? 'min2' : 'auto');
    const of = money ? currency!.toUpperCase() : style === 'unit' ? `${options.unit}` : '';
    const usual: number = money ? host('currencyDigits', of) : 0;
    const { digits, limits, rounding } = digitsOf(options, usual, money || style === 'percent' ? usual : 3, compact);
    this.#go = {
      locale: locale.data, style, of, display: money ? currencyDisplay : unitDisplay, accounting,
      compact: compact ? compactDisplay : '', grouping: compact && useGrouping === 'auto' ? 'min2' : useGrouping || '', signDisplay, digits,
    };
    if (style === 'unit' || compact) host('number', this.#go, '0'); // throws if the combination is not supported
    this.#resolved = {
      locale: locale.tag, numberingSystem, style, ...money && { currency: of, currencyDisplay, currencySign: accounting ? 'accounting' : 'standard' },
      ...style === 'unit' && { unit: of, unitDisplay },
      ...limits, useGrouping, notation, ...compact && { compactDisplay }, signDisplay, ...rounding,
    };
  }

  get format() { return this.#format ??= value => host('number', this.#go, decimalOf(value)); }
  formatToParts(value?: unknown): Part[] { return host('numberParts', this.#go, decimalOf(value)); }
  formatRange() { unsupported('formatRange', 'Call format for each end'); }
  formatRangeToParts() { unsupported('formatRangeToParts', 'Call formatToParts for each end'); }
  resolvedOptions() { return { ...this.#resolved }; }
}

class PluralRules {
  #select: (n: number) => string;
  #resolved: () => Options;

  constructor(locales?: unknown, given?: unknown) {
    const options = optionsOf(given), { tag, data } = localeOf(locales, options);
    const type = choice(options, 'type', ['ordinal'], data.startsWith('en') ? ['cardinal', 'ordinal'] : ['cardinal']) ?? 'cardinal';
    only(options, 'roundingMode', 'halfExpand');
    only(options, 'trailingZeroDisplay', 'auto');
    const { digits, limits, rounding } = digitsOf(options, 0, 3, false);
    this.#select = n => Number.isFinite(n) ? host('plural', data, type === 'ordinal', digits, `${Math.abs(n)}`) : 'other';
    this.#resolved = () => {
      const usual = digitsOf({}, 0, 3, false).digits;
      const found = ['0', '1', '2', '3', '11', '0.5', '1.5', '1e6'].map((n): string => host('plural', data, type === 'ordinal', usual, n));
      const pluralCategories = ['few', 'many', 'one', 'two', 'zero', 'other'].filter(category => found.includes(category));
      return { locale: tag === 'en-US' && !/en-us/i.test(`${locales}`) || tag === 'pt-PT' ? tag : tag.slice(0, 2), type, ...limits, pluralCategories, ...rounding };
    };
  }

  select(n: unknown) { return this.#select(+(n as number)); }
  selectRange() { unsupported('selectRange', 'Call select for the end of the range'); }
  resolvedOptions() { return this.#resolved(); }
}

const padding = ['2-digit', 'numeric'], lengths = ['narrow', 'short', 'long'], styles = ['full', 'long', 'medium', 'short'];
const dateComponents = ['weekday', 'era', 'year', 'month', 'day', 'dayPeriod', 'hour', 'minute', 'second', 'fractionalSecondDigits', 'timeZoneName'];

/** dateOptionsOf adds the default components, unless one of the required kind is there. */
function dateOptionsOf(locales: unknown, given: unknown, required: 'date' | 'time' | 'any', defaults: 'date' | 'time' | 'all') {
  const options = optionsOf(given), locale = localeOf(locales, options);
  only(options, 'calendar', 'gregory');
  only(options, 'numberingSystem', 'latn');
  choice(options, 'dayPeriod', lengths, []);
  choice(options, 'formatMatcher', ['basic', 'best fit']);
  const go = defined({
    locale: locale.data,
    timeZone: options.timeZone === undefined ? 'UTC' : `${options.timeZone}`,
    hour12: options.hour12 === undefined ? undefined : !!options.hour12,
    hourCycle: choice(options, 'hourCycle', ['h11', 'h12', 'h23', 'h24']),
    weekday: choice(options, 'weekday', lengths),
    era: choice(options, 'era', lengths, ['short']),
    year: choice(options, 'year', padding),
    month: choice(options, 'month', [...padding, ...lengths]),
    day: choice(options, 'day', padding),
    hour: choice(options, 'hour', padding),
    minute: choice(options, 'minute', padding),
    second: choice(options, 'second', padding),
    fractionalSecondDigits: integer(options, 'fractionalSecondDigits', 1, 3),
    timeZoneName: choice(options, 'timeZoneName', ['shortGeneric', 'longGeneric'], ['short', 'long', 'shortOffset', 'longOffset']),
    dateStyle: choice(options, 'dateStyle', styles),
    timeStyle: choice(options, 'timeStyle', styles),
  });
  if (locale.tag === 'ja-JP' && go.hour12) Object.assign(go, { hour12: null, hourCycle: 'h11' }); // unlike in plain "ja"
  if (go.dateStyle || go.timeStyle) {
    const clash = dateComponents.find(name => go[name]);
    if (clash) throw new TypeError(`Can't set option ${clash} when ${go.dateStyle ? 'dateStyle' : 'timeStyle'} is used`);
    if (required === 'date' && go.timeStyle) throw new TypeError('Invalid option : timeStyle');
    if (required === 'time' && go.dateStyle) throw new TypeError('Invalid option : dateStyle');
  } else if (!(required !== 'time' && (go.weekday || go.year || go.month || go.day) || required !== 'date' && (go.hour || go.minute || go.second || go.fractionalSecondDigits))) {
    if (defaults !== 'time') go.year = go.month = go.day = 'numeric';
    if (defaults !== 'date') go.hour = go.minute = go.second = 'numeric';
    // Unless the hour was asked for, V8 tells only 12 hours from 24, and counts them as the language does.
    if (defaults !== 'date' && (go.hourCycle || go.hour12)) {
      if (go.hour12 === undefined && (go.hourCycle === 'h11' || go.hourCycle === 'h24')) unsupported(`hourCycle: "${go.hourCycle}" without the option hour`, 'Add hour, or use hour12');
      const twelve = go.hour12 ?? (go.hourCycle === 'h11' || go.hourCycle === 'h12');
      Object.assign(go, { hour12: null, hourCycle: !twelve ? 'h23' : locale.data === 'ja' ? 'h11' : 'h12' });
    }
  }
  return { tag: locale.tag, go };
}

function instantOf(date: unknown): number {
  const ms = date === undefined ? Date.now() : +(date as number);
  if (!(Math.abs(ms) <= 8.64e15)) throw new RangeError('Invalid time value');
  return Math.trunc(ms) + 0;
}

class DateTimeFormat {
  #go: Options;
  #resolved: Options;
  #format?: (date?: unknown) => string;

  constructor(locales?: unknown, options?: unknown) {
    const { tag, go } = dateOptionsOf(locales, options, 'any', 'date');
    const shown: Options = { ...host('resolveDate', go), fractionalSecondDigits: go.fractionalSecondDigits };
    this.#go = go;
    this.#resolved = defined({
      locale: tag, calendar: 'gregory', numberingSystem: 'latn', timeZone: shown.timeZone,
      hourCycle: shown.hourCycle, hour12: shown.hourCycle && (shown.hourCycle === 'h11' || shown.hourCycle === 'h12'),
      ...Object.fromEntries(dateComponents.map(name => [name, shown[name]])), dateStyle: go.dateStyle, timeStyle: go.timeStyle,
    });
  }

  get format() { return this.#format ??= date => host('date', this.#go, instantOf(date)); }
  formatToParts(date?: unknown): Part[] { return host('dateParts', this.#go, instantOf(date)); }
  formatRange() { unsupported('formatRange', 'Call format for each end'); }
  formatRangeToParts() { unsupported('formatRangeToParts', 'Call formatToParts for each end'); }
  resolvedOptions() { return { ...this.#resolved }; }
}

class RelativeTimeFormat {
  #data: string;
  #resolved: Options;

  constructor(locales?: unknown, given?: unknown) {
    const options = optionsOf(given), { tag, data } = localeOf(locales, options);
    const style = choice(options, 'style', lengths) ?? 'long', numeric = choice(options, 'numeric', ['always', 'auto']) ?? 'always';
    this.#data = data;
    this.#resolved = { locale: tag, style, numeric, numberingSystem: only(options, 'numberingSystem', 'latn') };
  }

  format(value: unknown, unit: unknown) { return this.formatToParts(value, unit).map(part => part.value).join(''); }
  formatToParts(value: unknown, units: unknown): Part[] {
    const n = +(value as number), { style, numeric } = this.#resolved;
    if (!Number.isFinite(n)) throw new RangeError('A relative time must be a finite number');
    const unit = choice({ unit: `${units}`.replace(/s$/, '') }, 'unit', ['second', 'minute', 'hour', 'day', 'week', 'month', 'quarter', 'year']);
    return host('relative', this.#data, style, unit, numeric === 'auto', n).map((part: Part) => part.type === 'literal' ? part : { ...part, unit });
  }
  resolvedOptions() { return { ...this.#resolved }; }
}

class ListFormat {
  #data: string;
  #resolved: Options;

  constructor(locales?: unknown, given?: unknown) {
    const options = optionsOf(given), { tag, data } = localeOf(locales, options);
    this.#data = data;
    this.#resolved = { locale: tag, type: choice(options, 'type', ['conjunction', 'disjunction', 'unit']) ?? 'conjunction', style: choice(options, 'style', lengths) ?? 'long' };
  }

  format(list: Iterable<unknown> = []): string {
    const items = [...list];
    if (items.some(item => typeof item !== 'string')) throw new TypeError('A list must hold only strings');
    return host('list', this.#data, this.#resolved.style, this.#resolved.type, items);
  }
  formatToParts() { unsupported('formatToParts of a list', 'Use format'); }
  resolvedOptions() { return { ...this.#resolved }; }
}

// A sort compares each string many times, so sort keys are kept, up to about this many bytes of the heap.
let roomForKeys = 6e6;
const sortKeys = new Map<string, Map<string, string>>();

function comparison(go: Options): (a: unknown, b: unknown) => number {
  const id = Object.values(go).join(), keys = sortKeys.get(id) ?? new Map<string, string>();
  sortKeys.set(id, keys);
  const keyOf = (text: string): string => {
    if (roomForKeys < 0 || text.length > 500) return '';
    const key: string = host('sortKey', go, text);
    roomForKeys -= 100 + text.length + key.length;
    keys.set(text, key);
    return key;
  };
  return (first, second) => {
    const a = typeof first === 'string' ? first : `${first}`, b = typeof second === 'string' ? second : `${second}`;
    const x = keys.get(a) ?? keyOf(a), y = keys.get(b) ?? keyOf(b);
    return !x || !y ? host('compare', go, a, b) : x < y ? -1 : x === y ? 0 : 1;
  };
}

class Collator {
  #resolved: Options;
  #compare: (a: unknown, b: unknown) => number;

  constructor(locales?: unknown, given?: unknown) {
    const options = optionsOf(given), { collation: table, collatorTag } = localeOf(locales, options);
    const usage = choice(options, 'usage', ['search'], ['sort']) ?? 'sort', collation = only(options, 'collation', 'default');
    const numeric = !!options.numeric, ignorePunctuation = !!options.ignorePunctuation;
    const caseFirst = choice(options, 'caseFirst', ['upper', 'lower', 'false']) ?? 'false';
    const sensitivity = choice(options, 'sensitivity', ['base', 'accent', 'case', 'variant']) ?? 'variant';
    this.#compare = comparison({ table, sensitivity, caseFirst, numeric, ignorePunctuation });
    this.#resolved = { locale: collatorTag, usage, sensitivity, ignorePunctuation, collation, numeric, caseFirst };
  }

  get compare() { return this.#compare; }
  resolvedOptions() { return { ...this.#resolved }; }
}

const hidden = (value: unknown) => ({ value, writable: true, configurable: true });

/** service makes a class a member of Intl, which can also be called without new. */
function service(name: string, Class: new (locales?: unknown, options?: unknown) => object) {
  function construct(...args: unknown[]) { return Reflect.construct(Class, args, new.target ?? Class); }
  Object.defineProperties(Class.prototype, { constructor: hidden(construct), [Symbol.toStringTag]: hidden(`Intl.${name}`) });
  return hidden(Object.defineProperties(construct, {
    name: { value: name },
    prototype: { value: Class.prototype },
    supportedLocalesOf: hidden((locales: unknown) => host('supported', tagsOf(locales)).map((l: Locale) => l.tag)),
  }));
}

const services = { NumberFormat, DateTimeFormat, Collator, PluralRules, RelativeTimeFormat, ListFormat };

function absent(name: string) {
  function refuse() { unsupported(`Intl.${name}`, `Intl has ${Object.keys(services).join(', ')}`); }
  return hidden(Object.defineProperty(refuse, 'supportedLocalesOf', hidden(refuse)));
}

export const Intl = Object.defineProperties({}, {
  ...Object.fromEntries(Object.entries(services).map(([name, Class]) => [name, service(name, Class)])),
  ...Object.fromEntries(['Locale', 'DisplayNames', 'Segmenter', 'DurationFormat', 'getCanonicalLocales', 'supportedValuesOf'].map(name => [name, absent(name)])),
  [Symbol.toStringTag]: hidden('Intl'),
});

/** reusing keeps the last thing made, for as long as the arguments hold the same primitives. */
function reusing<T>(make: (locales: unknown, options: unknown) => T): (locales: unknown, options: any) => T {
  let last: { made: T; locales: unknown; entries: unknown[] } | undefined;
  return (locales, options) => {
    if (options !== undefined && (options === null || Object.getPrototypeOf(options) !== Object.prototype)) return make(locales, options);
    if (last && last.locales === locales) {
      let i = 0, same = true;
      if (options) for (const name in options) same &&= last.entries[i++] === name && last.entries[i++] === options[name];
      if (same && i === last.entries.length) return last.made;
    }
    const made = make(locales, options), entries = Object.entries(options ?? {}).flat();
    last = [locales, ...entries].every(value => Object(value) !== value) ? { made, locales, entries } : undefined;
    return made;
  };
}

const numberFormat = reusing((locales, options) => new NumberFormat(locales, options).format);
const comparer = reusing((locales, options) => new Collator(locales, options).compare);

export function numberToLocaleString(this: number, locales?: unknown, options?: unknown): string {
  return numberFormat(locales, options)(Number.prototype.valueOf.call(this));
}

export function bigIntToLocaleString(this: bigint, locales?: unknown, options?: unknown): string {
  return numberFormat(locales, options)(BigInt.prototype.valueOf.call(this));
}

function dateMethod(required: 'date' | 'time' | 'any', defaults: 'date' | 'time' | 'all') {
  const read = reusing((locales, options) => dateOptionsOf(locales, options, required, defaults).go);
  return function (this: Date, locales?: unknown, options?: unknown): string {
    const ms = Date.prototype.getTime.call(this);
    return Number.isNaN(ms) ? 'Invalid Date' : host('date', read(locales, options), ms);
  };
}

export const dateToLocaleString = dateMethod('any', 'all'), toLocaleDateString = dateMethod('date', 'date'), toLocaleTimeString = dateMethod('time', 'time');

// An array that holds itself shows as empty there.
const joining = new Set<unknown>();

export function arrayToLocaleString(this: ArrayLike<number | undefined>, locales?: string, options?: object): string {
  if (joining.has(this)) return '';
  joining.add(this);
  try {
    return Array.from({ length: this.length }, (_, i) => this[i]?.toLocaleString(locales, options) ?? '').join();
  } finally {
    joining.delete(this);
  }
}

function textOf(value: unknown, method: string): string {
  if (value === undefined || value === null) throw new TypeError(`String.prototype.${method} called on null or undefined`);
  return `${value}`;
}

export function localeCompare(this: unknown, other: unknown, locales?: unknown, options?: unknown): number {
  return comparer(locales, options)(this ?? textOf(this, 'localeCompare'), other);
}

/** isTurkic reports whether i and I are different letters. Only four languages change case in their own way. */
function isTurkic(locales: unknown, text: string): boolean {
  const tags = tagsOf(locales).slice(0, 1);
  if (tags.length === 0) return false;
  host('supported', tags); // throws for a malformed tag
  const language = tags[0].toLowerCase().split('-')[0], turkic = language === 'tr' || language === 'az';
  if (language === 'el' || language === 'lt' || language.length === 3 || turkic && text.includes('\u0307')) {
    unsupported(`Changing the case of this text in the locale "${tags[0]}"`, 'Use toUpperCase or toLowerCase');
  }
  return turkic;
}

export function toLocaleUpperCase(this: unknown, locales?: unknown): string {
  const text = textOf(this, 'toLocaleUpperCase');
  return (isTurkic(locales, text) ? text.replaceAll('i', 'İ') : text).toUpperCase();
}

export function toLocaleLowerCase(this: unknown, locales?: unknown): string {
  const text = textOf(this, 'toLocaleLowerCase');
  return (isTurkic(locales, text) ? text.replaceAll('İ', 'i').replaceAll('I', 'ı') : text).toLowerCase();
}
