// The end of a program's output, in bounded memory.

import { count } from "../text/format.ts";
import { spelled } from "../text/visible.ts";
import { fill, h } from "../ui/dom.ts";

const mostLines = 2000;
/** A piece weighs its characters, and more for the element that it needs. */
const pieceWeight = 20, mostLineWeight = 8000, mostWeight = 400_000;

interface Line { pieces: [style: string, text: string][]; weight: number; element?: HTMLElement }

const newLine = (): Line => ({ pieces: [], weight: 0 });

export class Screen {
  readonly #note = h("div", "dim");
  readonly #body = h("div");
  readonly element = h("div", { class: "screen", role: "log", "aria-label": "Output", tabindex: 0 }, this.#note, this.#body);
  #lines: Line[] = [];
  #open = newLine();
  /** After a carriage return, the next text replaces the line. That suits progress bars. */
  #returned = false;
  #dropped = 0;
  #due = false;

  write(text: string, style = ""): void {
    for (const [run] of text.matchAll(/[\n\r]|[^\n\r]{1,1000}/gu)) {
      if (run === "\n") this.#close();
      else if (run === "\r") this.#returned = true;
      else {
        if (this.#returned) Object.assign(this.#open, newLine());
        else if (this.#open.weight > mostLineWeight) this.#close();
        this.#returned = false;
        this.#add(style, run);
      }
    }
    this.#trim();
    if (!this.#due) setTimeout(() => this.#paint(), 50);
    this.#due = true;
  }

  /** Writes a line of the console's own. */
  say(text: string, style: string): void {
    this.write(`${this.#open.pieces.length ? "\n" : ""}${text}\n`, style);
  }

  clear(): void {
    [this.#lines, this.#open, this.#dropped] = [[], newLine(), 0];
    this.#body.replaceChildren();
    this.#note.replaceChildren();
  }

  toEnd(): void {
    this.element.scrollTop = this.element.scrollHeight;
  }

  #add(style: string, text: string): void {
    const last = this.#open.pieces.at(-1);
    if (last?.[0] === style) last[1] += text;
    else this.#open.pieces.push([style, text]);
    this.#open.weight += text.length + (last?.[0] === style ? 0 : pieceWeight);
  }

  #close(): void {
    this.#open.element?.remove();
    this.#lines.push({ ...this.#open, element: undefined });
    this.#open = newLine();
    this.#returned = false;
  }

  #trim(): void {
    let from = this.#lines.length;
    for (let weight = 0; from > 0 && this.#lines.length - from < mostLines && weight < mostWeight; ) weight += this.#lines[--from]?.weight ?? 0;
    for (const line of this.#lines.splice(0, from)) line.element?.remove();
    this.#dropped += from;
  }

  #paint(): void {
    this.#due = false;
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    const draw = (line: Line) => this.#body.appendChild(h("div", "line", line.pieces.map(([style, text]) => h("span", style, spelled(text)))));
    this.#open.element?.remove();
    for (const line of this.#lines) line.element ??= draw(line);
    if (this.#open.pieces.length) this.#open.element = draw(this.#open);
    if (this.#dropped) fill(this.#note, `Not kept: ${count(this.#dropped, "earlier line")}.`);
    if (scrollHeight - scrollTop - clientHeight < 40) this.toEnd();
  }
}
