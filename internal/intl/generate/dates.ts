// Writes the date and time patterns of each locale.
import { locales, Pool, range, write } from './common.ts';

type Options = Record<string, string | number | boolean | undefined>;
type Field = { type: string; text?: string; names?: number; width?: number };

const none = undefined, widths = [none, 'numeric', '2-digit'], lengths = [none, 'narrow', 'short', 'long'];
const styles = [none, 'full', 'long', 'medium', 'short'], cycles = ['h11', 'h12', 'h23', 'h24'];
const components = ['hourCycle', 'weekday', 'era', 'year', 'month', 'day', 'dayPeriod', 'hour', 'minute', 'second', 'timeZoneName'];

function product(choices: Record<string, Options[string][]>): Options[] {
  return Object.entries(choices).reduce<Options[]>((all, [name, values]) => all.flatMap(o => values.map(v => ({ ...o, [name]: v }))), [{}]);
}

const keyOf = (o: Options) => Object.values(o).map(v => v ?? '').join();
const dates = product({ weekday: lengths, era: [none, 'short'], year: widths, month: [...widths, ...lengths.slice(1)], day: widths })
  .filter(o => o.era ? o.year : o.weekday || o.year || o.month || o.day);
const times = product({ hour: widths, minute: widths, second: widths, fractionalSecondDigits: [none, 3], timeZoneName: [none, 'short', 'long', 'shortOffset', 'longOffset'], hourCycle: [none, ...cycles] })
  .filter(o => (o.hour || o.minute || o.second || o.timeZoneName) && !o.hour === !o.hourCycle && (o.second || !o.fractionalSecondDigits) && !(o.hour && o.second && !o.minute));

// Every number in the probe has one digit, so that padding shows.
const at = (month = 2, day = 5, hour = 4, minute = 7, second = 8) => Date.UTC(2009, month, day, hour, minute, second);
const probes: Record<string, number[]> = {
  era: [Date.UTC(-5, 0), at()],
  month: range(12).map(m => at(m)),
  weekday: range(7).map(d => at(2, 1 + d)),
  hour: range(24).map(h => at(2, 5, h)),
  dayPeriod: [...range(24).map(h => at(2, 5, h)), at(2, 5, 12, 0, 0)],
};
const timeZone = 'America/New_York', offset = 5 * 3600_000;

for (const locale of locales) {
  const names = new Pool<string[]>(), fields = new Pool<Field>(), resolved = new Pool<Options>(), patterns = new Pool<number[]>();
  const make = (o: Options) => new Intl.DateTimeFormat(locale, o);
  const zoneStyles = new Map(['longOffset', 'shortOffset', 'long', 'short'].map(s => [s, make({ timeZone, timeZoneName: s }).formatToParts(at()).find(p => p.type === 'timeZoneName')!.value]));

  const fieldsOf = (o: Options, format: Intl.DateTimeFormat): number[] => format.formatToParts(at()).map(({ type, value }, i) => {
    if (type === 'literal') return fields.id({ type, text: value });
    if (type in probes) return fields.id({ type, names: names.id(probes[type].map(t => format.formatToParts(t)[i].value)) });
    if (type !== 'timeZoneName') return fields.id({ type, width: value.length });
    const shown = make({ ...o, timeZone }).formatToParts(at() + offset)[i].value;
    const asked = String(o.timeZoneName ?? (o.timeStyle === 'full' ? 'long' : 'short'));
    return fields.id({ type, text: zoneStyles.get(asked) === shown ? asked : [...zoneStyles].find(([, name]) => name === shown)?.[0] ?? 'generic' });
  });
  const patternOf = (o: Options): number => {
    const format = make(o), shown = Object.entries(format.resolvedOptions()).filter(([name]) => components.includes(name));
    return patterns.id([resolved.id(Object.fromEntries(shown)), ...fieldsOf(o, format)]);
  };

  const byKey: Record<string, number> = {}, joined: Record<string, number> = {};
  const clock = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' };
  const clockFields = fieldsOf(clock, make(clock));
  for (const date of dates) {
    byKey[`${keyOf(date)}|`] = patternOf(date);
    // A lone weekday has patterns of its own with a time. Other dates are glued to it.
    if (!date.year && !date.month && !date.day) {
      for (const time of times) byKey[`${keyOf(date)}|${keyOf(time)}`] = patternOf({ ...date, ...time });
      continue;
    }
    const [shown, ...both] = patterns.values[patternOf({ ...date, ...clock })];
    const start = both.findIndex((_, i) => clockFields.every((f, j) => both[i + j] === f));
    if (start < 0) throw new Error(`no time in ${locale} ${keyOf(date)}`);
    both.splice(start, clockFields.length, fields.id({ type: 'time' }));
    // V8 also reports a component for a letter in the glue, such as the s of "a las".
    const reported: Options = { ...resolved.values[shown], hourCycle: none };
    for (const [name, other] of [['hour', 'minute'], ['minute', 'hour'], ['second', 'hour']] as const) {
      reported[name] = make({ ...date, [other]: '2-digit', ...name === 'hour' && { second: '2-digit' } }).resolvedOptions()[name];
    }
    joined[keyOf(date)] = patterns.id([resolved.id(reported), ...both]);
  }
  for (const time of times) if (time.hour || time.minute || time.second) byKey[`|${keyOf(time)}`] = patternOf(time);
  // A zone's name alone brings a default date with it, so it is observed beside each date.
  for (const date of dates) {
    for (const time of times) if (!time.hour && !time.minute && !time.second) byKey[`${keyOf(date)}|${keyOf(time)}`] = patternOf({ ...date, ...time });
  }
  for (const o of product({ dateStyle: styles, timeStyle: styles, hourCycle: [none, ...cycles] })) {
    if (o.timeStyle ? o.hourCycle : o.dateStyle && !o.hourCycle) byKey[keyOf(o)] = patternOf(o);
  }
  const cycle = (hour12?: boolean) => make({ hour: 'numeric', hour12 }).resolvedOptions().hourCycle;
  write(`date-${locale}`, {
    cycle: cycle(), cycle12: cycle(true), cycle24: cycle(false),
    names: names.values, fields: fields.values, resolved: resolved.values, patterns: patterns.values, byKey, joined,
  });
}
