// TextEncoder, TextDecoder, atob and btoa. Go does the coding.

export class TextEncoder {
  get encoding(): string {
    return 'utf-8';
  }

  encode(text: unknown = ''): Uint8Array {
    return host('encode', `${text}`.toWellFormed());
  }

  encodeInto(text: string, into: Uint8Array): { read: number; written: number } {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, into.length);
    while (written < bytes.length && (bytes[written] & 0xc0) === 0x80) written--;
    const whole = bytes.subarray(0, written);
    into.set(whole);
    return { read: host('decode', 'utf-8', whole, false).text.length, written };
  }

  get [Symbol.toStringTag](): string {
    return 'TextEncoder';
  }
}

const labels: [encoding: string, labels: RegExp][] = [
  ['utf-8', /^(utf-?8|unicode-1-1-utf-8)$/],
  ['utf-16le', /^(utf-16(le)?|ucs-2|unicode)$/],
  ['utf-16be', /^utf-16be$/],
  ['windows-1252', /^(windows-1252|cp1252|latin1|l1|iso-?8859-1|(us-)?ascii)$/],
];

function bytesOf(input: unknown): Uint8Array {
  if (ArrayBuffer.isView(input)) return new Uint8Array(input.buffer, input.byteOffset, input.byteLength);
  if (input instanceof ArrayBuffer) return new Uint8Array(input);
  throw new TypeError('TextDecoder decodes an ArrayBuffer or a view such as a Uint8Array');
}

export class TextDecoder {
  #encoding: string;
  #fatal: boolean;
  #ignoreBOM: boolean;
  #held = new Uint8Array();
  #begun = false;

  constructor(label: unknown = 'utf-8', options?: { fatal?: unknown; ignoreBOM?: unknown } | null) {
    const found = labels.find(([, pattern]) => pattern.test(`${label}`.trim().toLowerCase()));
    if (!found) throw new RangeError(`the encoding "${label}" is not supported here: use ${labels.map(([name]) => name).join(', ')}`);
    this.#encoding = found[0];
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding(): string {
    return this.#encoding;
  }

  get fatal(): boolean {
    return this.#fatal;
  }

  get ignoreBOM(): boolean {
    return this.#ignoreBOM;
  }

  decode(input: unknown = new Uint8Array(), options?: { stream?: unknown } | null): string {
    const more = Boolean(options?.stream);
    const added = bytesOf(input);
    const bytes = new Uint8Array(this.#held.length + added.length);
    bytes.set(this.#held);
    bytes.set(added, this.#held.length);
    const { text, valid, held }: { text: string; valid: boolean; held: number } = host('decode', this.#encoding, bytes, more);
    const marked = !this.#begun && !this.#ignoreBOM && text.startsWith('\ufeff');
    this.#held = bytes.slice(bytes.length - held);
    this.#begun = more && (this.#begun || text !== '');
    if (this.#fatal && !valid) throw new TypeError(`the data is not valid ${this.#encoding}`);
    return marked ? text.slice(1) : text;
  }

  get [Symbol.toStringTag](): string {
    return 'TextDecoder';
  }
}

function invalid(message: string): never {
  throw new DOMException(message, 'InvalidCharacterError');
}

export function btoa(text: unknown): string {
  return host('btoa', `${text}`) ?? invalid('btoa takes only Latin-1: for other text use new TextEncoder().encode(text).toBase64()');
}

export function atob(text: unknown): string {
  return host('atob', `${text}`) ?? invalid('the text is not base64');
}
