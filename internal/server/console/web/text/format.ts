// Numbers and times, for people.

export const count = (n: number, noun: string): string => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const brief = (text: string, most = 160): string => (text.length > most ? text.slice(0, most) + "…" : text);

export function bytes(n: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms: number): string {
  if (ms < 0.1) return "<0.1 ms";
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : span(ms);
}

function span(ms: number): string {
  const s = Math.floor(ms / 1000);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  return s < 2 * 86400 ? `${Math.floor(s / 3600)} h` : `${Math.floor(s / 86400)} days`;
}

export function relative(time: string): string {
  const ahead = Date.parse(time) - Date.now();
  if (ahead >= 1000) return `in ${span(ahead)}`;
  return ahead > -60_000 ? "just now" : `${span(-ahead)} ago`;
}

export const dated = (time: string): string =>
  new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }).replace(/\s/g, " ");

export const clock = (time: string): string => new Date(time).toLocaleTimeString("en", { hourCycle: "h23" });
