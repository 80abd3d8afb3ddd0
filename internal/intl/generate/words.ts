// Writes the patterns of relative times and of lists in each locale.
import { locales, write } from './common.ts';

const styles = ['long', 'short', 'narrow'] as const;
const units = ['second', 'minute', 'hour', 'day', 'week', 'month', 'quarter', 'year'] as const;

for (const locale of locales) {
  const relative: Record<string, string> = {}, lists: Record<string, string[]> = {};
  const plurals = new Intl.PluralRules(locale);
  for (const style of styles) {
    const always = new Intl.RelativeTimeFormat(locale, { style }), auto = new Intl.RelativeTimeFormat(locale, { style, numeric: 'auto' });
    for (const unit of units) {
      for (const n of [0, 1, 2, 3, 5, 11, 100, 1.5, 2.5, 1e6]) {
        for (const [tense, value] of [['past', -n], ['future', n]] as const) {
          const parts = always.formatToParts(value, unit).map(p => p.type === 'literal' ? p.value : '#');
          relative[`${style} ${unit} ${tense} ${plurals.select(n)}`] ??= parts.join('').replace(/#+/, '#');
        }
      }
      for (const n of [-2, -1, 0, 1, 2]) {
        if (auto.format(n, unit) !== always.format(n, unit)) relative[`${style} ${unit} ${n}`] = auto.format(n, unit);
      }
    }
    for (const type of ['conjunction', 'disjunction', 'unit'] as const) {
      const list = new Intl.ListFormat(locale, { style, type });
      lists[`${style} ${type}`] = [['#', '#'], ['#', '#', '#', '#']].flatMap(items => list.format(items).split('#').slice(1, -1));
    }
  }
  write(`words-${locale}`, { relative, lists });
}
