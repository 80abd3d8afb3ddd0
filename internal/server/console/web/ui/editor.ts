// A real textarea with clear text, over a coloured copy. So undo, selection, input methods
// and screen readers all work as they do anywhere.

import { highlight, type Language } from "../text/highlight.ts";
import { fill, h, newID } from "./dom.ts";

export const submitKeys = /Mac|iP/.test(navigator.platform) ? "⌘ Enter" : "Ctrl Enter";

/** Beyond this many characters the colours would slow typing down. */
const mostColoured = 50_000;

export class Editor {
  readonly element: HTMLElement;
  readonly #area: HTMLTextAreaElement;
  readonly #copy = h("div", { class: "code numbered", "aria-hidden": "true" });
  readonly #language: Language;
  /** Tab indents only after a click or an edit, so that the keyboard can pass through. */
  #indents = false;

  constructor(label: string, language: Language, submit: () => void, changed?: (text: string) => void) {
    const hint = h("p", { class: "keys", id: newID() },
      h("span", "", h("kbd", "", "Tab"), " indents"), h("span", "", h("kbd", "", "Esc"), " then ", h("kbd", "", "Tab"), " leaves the editor"));
    const area = h("textarea", { "aria-label": label, "aria-describedby": hint.id, spellcheck: "false", autocapitalize: "off", autocomplete: "off" });
    this.#area = area;
    this.#language = language;
    this.element = h("div", "editor", h("div", "scroll", h("div", "sheet", this.#copy, area)), hint);
    area.addEventListener("input", () => {
      this.#indents = true;
      this.#paint();
      changed?.(area.value);
    });
    area.addEventListener("pointerdown", () => (this.#indents = true));
    area.addEventListener("blur", () => (this.#indents = false));
    area.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.#indents = false;
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit();
      else if (event.key === "Enter") this.#newline();
      else if (event.key === "Tab" && this.#indents) this.#indent(event.shiftKey);
      else return;
      event.preventDefault();
    });
  }

  get text(): string {
    return this.#area.value;
  }

  set text(text: string) {
    this.#area.value = text;
    this.#area.setSelectionRange(0, 0);
    this.#paint();
  }

  /** Marks a line as faulty, until the next edit. Zero marks none. */
  mark(line: number): void {
    this.#copy.querySelector(".faulty")?.classList.remove("faulty");
    this.#copy.children[line - 1]?.classList.add("faulty");
  }

  goTo(line: number, column: number): void {
    const at = this.text.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, column - 1);
    this.#area.focus();
    this.#area.setSelectionRange(at, at);
    this.#copy.children[line - 1]?.scrollIntoView({ block: "nearest" });
  }

  #paint(): void {
    const lines = highlight(this.text, this.text.length > mostColoured ? "plain" : this.#language);
    // The copy must line up with the textarea, so it has no marks for unseen characters.
    fill(this.#copy, lines.map((pieces) => h("div", "line", pieces.map(([kind, piece]) => h("span", kind && `t-${kind}`, new Text(piece))))));
  }

  /** Unlike setting the value, this can be undone. */
  #type(text: string): void {
    document.execCommand("insertText", false, text);
  }

  #lineStart(): number {
    return this.text.slice(0, this.#area.selectionStart).lastIndexOf("\n") + 1;
  }

  #newline(): void {
    const before = this.text.slice(this.#lineStart(), this.#area.selectionStart);
    this.#type("\n" + (/^[ \t]*/.exec(before)?.[0] ?? "") + (/[{[(:]$/.test(before) ? "  " : ""));
  }

  #indent(back: boolean): void {
    const { selectionStart, selectionEnd } = this.#area;
    if (!back && selectionStart === selectionEnd) return this.#type("  ");
    const start = this.#lineStart(), lineEnd = this.text.indexOf("\n", Math.max(selectionStart, selectionEnd - 1));
    const old = this.text.slice(start, lineEnd < 0 ? undefined : lineEnd);
    const next = back ? old.replace(/^(?: {1,2}|\t)/gm, "") : old.replace(/^(?=.)/gm, "  ");
    if (next === old) return;
    this.#area.setSelectionRange(start, start + old.length);
    this.#type(next);
    const caret = Math.max(start, selectionStart + next.length - old.length);
    if (selectionStart === selectionEnd) this.#area.setSelectionRange(caret, caret);
    else this.#area.setSelectionRange(start, start + next.length);
  }
}
