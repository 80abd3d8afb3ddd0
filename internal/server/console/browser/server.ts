// The server that TestBrowser started, as a client of its API sees it.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

export const setting = (name: string): string => process.env[name] ?? assert.fail(`${name} is not set: run these tests with go test`);

export const origin = setting("PADDOCK_URL");

export class Caller {
  readonly key: string;

  constructor(key: string) {
    this.key = key;
  }

  /** Sends a request such as "POST /runs", which must succeed. Bytes go as they are. */
  async call<T = { id: string }>(route: string, body?: object): Promise<T> {
    const [method, path] = route.split(" ");
    const response = await fetch(`${origin}/v1${path}`, {
      method, headers: { Authorization: `Bearer ${this.key}` }, ...(body && { body: body instanceof Buffer ? new Uint8Array(body) : JSON.stringify(body) }),
    });
    const text = await response.text();
    assert.ok(response.ok, `${route}: ${response.status} ${text}`);
    return JSON.parse(text || "null") as T;
  }

  async as(role: string, tenant?: string): Promise<Caller> {
    return new Caller((await this.call<{ key: string }>("POST /keys", { role, tenant, name: role })).key);
  }

  /** Runs a line in a sandbox, and returns its standard output. */
  async sh(sandbox: string, shell: string): Promise<string> {
    const result = await this.call<{ exitCode: number; stdout: { text?: string } }>(`POST /sandboxes/${sandbox}/commands`, { shell });
    assert.equal(result.exitCode, 0, JSON.stringify(result));
    return result.stdout.text ?? "";
  }
}

/** Makes a tenant, and returns its admin. */
export const newTenant = (name = "t" + randomBytes(4).toString("hex")): Promise<Caller> => new Caller(setting("PADDOCK_API_KEY")).as("admin", name);
