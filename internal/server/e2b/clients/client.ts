// The Go test sets E2B's three variables, and names the package to use in CLIENT.
import type { TestContext } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import type * as Newest from 'e2b'

const name = process.env.CLIENT ?? 'e2b'
export const newest = name === 'e2b'
export const e2b: typeof Newest = await import(name)
export const { Sandbox } = e2b

/** Makes a sandbox that lasts until the end of a test. */
export async function create(t: TestContext, options: Newest.SandboxOpts = {}): Promise<Newest.Sandbox> {
  const sandbox = await Sandbox.create(options)
  t.after(() => sandbox.kill())
  return sandbox
}

export async function sh(sandbox: Newest.Sandbox, script: string, user?: string): Promise<string> {
  return (await sandbox.commands.run(script, { user })).stdout
}

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`waited in vain until ${what}`)
  }
}
