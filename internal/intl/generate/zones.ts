// Writes the time zones' identifiers, and their names in each locale.
import { execFileSync } from 'node:child_process';
import { locales, range, write } from './common.ts';

type Style = Intl.DateTimeFormatOptions['timeZoneName'];

function namer(locale: string, timeZone: string, timeZoneName: Style): (t: number) => string {
  const format = new Intl.DateTimeFormat(locale, { timeZone, timeZoneName, year: 'numeric' });
  return t => format.formatToParts(t).find(p => p.type === 'timeZoneName')!.value;
}

function seconds(name: string): number {
  const [, sign, h = 0, m = 0, s = 0] = /([+-])(\d+):(\d+)(?::(\d+))?/.exec(name) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(h) * 3600 + Number(m) * 60 + Number(s));
}

const root = execFileSync('go', ['env', 'GOROOT'], { encoding: 'utf8' }).trim();
const ids = execFileSync('unzip', ['-Z1', `${root}/lib/time/zoneinfo.zip`], { encoding: 'utf8' }).trim().split('\n').filter(id => id !== 'Factory');
const canonicalOf = (timeZone: string) => new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;

// Names change with politics. They are kept for the latest span in which the
// offset alone decides the name, with one instant for each offset.
const spans = new Map<string, { since: number; instants: Map<number, number> }>();
const newestFirst = range(60 * 24).map(i => Date.UTC(1970, 0, 1) + i * 365 * 3600_000).reverse();
for (const zone of new Set(ids.map(canonicalOf))) {
  const offsetAt = namer('en', zone, 'longOffset'), nameAt = namer('en', zone, 'long');
  const seen = new Map<number, string>(), span = { since: 0, instants: new Map<number, number>() };
  for (const t of newestFirst) {
    const offset = seconds(offsetAt(t)), name = nameAt(t);
    if (!seen.has(offset)) {
      seen.set(offset, name);
      span.instants.set(offset, t);
    }
    if (seen.get(offset) !== name) break;
    span.since = t / 1000;
  }
  spans.set(zone, span);
}

write('zones', Object.fromEntries(ids.map(id => [id.toLowerCase(), { id, canonical: canonicalOf(id), namedSince: spans.get(canonicalOf(id))!.since }])));

for (const locale of locales) {
  const names: Record<string, Record<number, string[]>> = {};
  for (const [zone, { instants }] of spans) {
    const short = namer(locale, zone, 'short'), long = namer(locale, zone, 'long');
    names[zone] = Object.fromEntries([...instants].map(([offset, t]) => [offset, [short(t), long(t)]]));
  }
  const templates = (style: Style) => ['+03:00', '+03:45', '-03:00', '-03:45', '+00:00'].map(zone =>
    namer(locale, zone, style)(0).replace('03', '{HH}').replace('3', '{H}').replace('45', '{mm}'));
  write(`zone-${locale}`, { names, offsets: { short: templates('shortOffset'), long: templates('longOffset') } });
}
