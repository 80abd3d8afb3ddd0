// Reads a program's output. Colours and bold are kept, and every other escape is dropped.

/* oxlint-disable no-control-regex -- Control characters are the subject. */

const escape = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|(?![[\]PX^_])[ -/]*[0-~])/g;
const unfinished = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)$/;
const mostHeld = 4100;

/** One stream of output. An escape or a character may be split between its chunks. */
export class Escapes {
  readonly #decoder = new TextDecoder();
  #held = "";
  #colour = "";
  #bold = false;

  /** Passes on each run of text, with the classes that style it. */
  read(chunk: Uint8Array, write: (text: string, style: string) => void): void {
    let text = this.#held + this.#decoder.decode(chunk, { stream: true });
    this.#held = unfinished.exec(text.slice(-mostHeld))?.[0] ?? "";
    text = text.slice(0, text.length - this.#held.length);
    const emit = (run: string) => run && write(run.replaceAll("\x07", ""), this.#colour + (this.#bold ? " bold" : ""));
    let done = 0;
    for (const found of text.matchAll(escape)) {
      emit(text.slice(done, found.index));
      if (found[2] === "m") this.#style((found[1] ?? "").split(";").map(Number));
      done = found.index + found[0].length;
    }
    emit(text.slice(done));
  }

  #style(codes: number[]): void {
    for (let i = 0; i < codes.length; i++) {
      const code = codes[i] ?? 0;
      if (code === 0 || code === 1 || code === 22) this.#bold = code === 1;
      if (code === 0 || code === 38 || code === 39) this.#colour = "";
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) this.#colour = `c${code % 10}`;
      if (code === 38 || code === 48) i += codes[i + 1] === 5 ? 2 : 4;
    }
  }
}
