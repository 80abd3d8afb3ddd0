import type { Http, RequestOptions } from "./http.js";
import type { FileInfo } from "./wire.js";

/** A sandbox's files. A relative path starts at /workspace. */
export interface Files {
  read(path: string, options?: RequestOptions): Promise<Uint8Array>;
  /** It throws a TypeError if the file is not UTF-8. */
  readText(path: string, options?: RequestOptions): Promise<string>;
  write(path: string, data: string | Uint8Array | Blob, options?: { mode?: number } & RequestOptions): Promise<void>;
  info(path: string, options?: RequestOptions): Promise<FileInfo>;
  list(path: string, options?: RequestOptions): Promise<FileInfo[]>;
  mkdir(path: string, options?: RequestOptions): Promise<void>;
  move(from: string, to: string, options?: RequestOptions): Promise<void>;
  delete(path: string, options?: { recursive?: boolean } & RequestOptions): Promise<void>;
}

export function filesOf(http: Http, sandbox: string): Files {
  const at = `${sandbox}/files`;
  const read: Files["read"] = (path, options) => http.bytes("GET", at, { ...options, query: { path } });
  return {
    read,
    readText: async (path, options) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await read(path, options)),
    async write(path, bytes, options) {
      await http.call("PUT", at, { ...options, bytes, query: { path, mode: options?.mode?.toString(8) } });
    },
    info: (path, options) => http.call("GET", `${at}/info`, { ...options, query: { path } }),
    list: (path, options) => http.list(`${at}/list`, { ...options, query: { path } }),
    async mkdir(path, options) {
      await http.call("POST", `${at}/mkdir`, { ...options, query: { path } });
    },
    async move(from, to, options) {
      await http.call("POST", `${at}/move`, { ...options, json: { from, to } });
    },
    async delete(path, options) {
      await http.call("DELETE", at, { ...options, query: { path, recursive: options?.recursive } });
    },
  };
}
