// What a library finds in the guest beside ECMAScript.
declare function host(name: string, ...args: unknown[]): any;
declare function setTimeout(callback: () => void, ms: number): number;
declare const DOMException: typeof import('./events.ts').DOMException;
