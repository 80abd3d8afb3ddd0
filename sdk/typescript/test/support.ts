import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Paddock, type Approval, type RunResult } from "@paddock-sandbox/sdk";

export const url = process.env.PADDOCK_URL!;

async function newKey(tenant: string, role: string): Promise<string> {
  const response = await fetch(`${url}/v1/keys`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.PADDOCK_API_KEY}` },
    body: JSON.stringify({ tenant, role }),
  });
  assert.equal(response.status, 201);
  return ((await response.json()) as { key: string }).key;
}

/** Makes a tenant, so that an inbox holds only the approvals of one file's tests. */
export async function tenant(name: string): Promise<{ agent: Paddock; admin: Paddock; agentKey: string }> {
  const agentKey = await newKey(name, "agent");
  return { agentKey, agent: new Paddock({ apiKey: agentKey }), admin: new Paddock({ apiKey: await newKey(name, "admin") }) };
}

export async function until<T>(look: () => Promise<T | undefined | false>): Promise<T> {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(20)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`it never came: ${look}`);
}

export function nextApproval(admin: Paddock): Promise<Approval> {
  return until(async () => (await admin.approvals.list())[0]);
}

export function valueOf(result: RunResult): unknown {
  assert.ok(result.status === "completed", `the run is ${result.status}`);
  return result.value;
}

/** Runs a module in another process, which must end by itself, and returns its output. */
export async function node(source: string, apiKey: string): Promise<string> {
  const env = { ...process.env, PADDOCK_API_KEY: apiKey };
  return (await promisify(execFile)(process.execPath, ["--input-type=module", "-e", source], { env, timeout: 60_000 })).stdout.trim();
}
