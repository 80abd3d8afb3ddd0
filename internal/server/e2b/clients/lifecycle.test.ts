import assert from 'node:assert/strict'
import { test } from 'node:test'
import type { SandboxListOpts } from 'e2b'
import { create, e2b, newest, Sandbox, sh, until } from './client.ts'

test('defaults, timeout, connect and kill', async (t) => {
  const sandbox = await create(t, { envs: { GREETING: 'hi' }, metadata: { a: 'b' } })
  assert.equal(await sh(sandbox, 'whoami; pwd -P; echo ~ $GREETING; stat -c %U .'), 'user\n/home/user\n/home/user hi\nuser\n')
  const info = await sandbox.getInfo()
  assert.deepEqual([info.state, info.templateId, info.metadata, info.lifecycle?.onTimeout], ['running', 'base', { a: 'b' }, 'kill'])
  assert.equal(Math.round((+info.endAt - +info.startedAt) / 1000), 300)

  const left = async () => +(await sandbox.getInfo()).endAt - Date.now()
  await sandbox.setTimeout(3_600_000)
  const again = await Sandbox.connect(sandbox.sandboxId)
  assert.ok((await left()) > 3_000_000, 'connecting shortened the timeout')
  await again.setTimeout(200_000)
  assert.ok((await left()) <= 200_000)

  const sleeper = await again.commands.run('sleep 600', { background: true })
  assert.equal(await sandbox.isRunning(), true)
  assert.deepEqual([await sandbox.kill(), await sandbox.kill(), await sandbox.isRunning()], [true, false, false])
  await assert.rejects(sleeper.wait(), /was not found/)
  await assert.rejects(sh(sandbox, 'true'), /was not found|not running anymore/)
  await assert.rejects(sandbox.files.exists('a'), /was not found/)
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), e2b.SandboxNotFoundError)
  await assert.rejects(sandbox.getInfo(), e2b.SandboxNotFoundError)
})

test('a timeout kills or pauses', async (t) => {
  const killed = await create(t, { timeoutMs: 1000 })
  const paused = await create(t, { timeoutMs: 1000, lifecycle: { onTimeout: 'pause', autoResume: true } })
  await until('both have expired', async () => !(await killed.isRunning()) && !(await paused.isRunning()))
  await assert.rejects(killed.getInfo(), e2b.SandboxNotFoundError)
  assert.equal((await paused.getInfo()).state, 'paused')
})

test('pause keeps the processes, or only the files', async (t) => {
  const sandbox = await create(t)
  await sandbox.files.write('kept', 'yes')
  const { pid } = await sandbox.commands.run('sleep 600', { background: true })
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false])
  await sandbox.connect()
  assert.deepEqual((await sandbox.commands.list()).map((p) => p.pid), [pid])
  await sandbox.pause({ keepMemory: false })
  assert.equal((await sandbox.getInfo()).state, 'paused')
  assert.equal(await sh(sandbox, 'cat kept; stat -c %U kept'), 'yesuser\n', 'a request wakes it')
  assert.deepEqual(await sandbox.commands.list(), [])
})

test('list', async (t) => {
  const metadata = { 'a key&': 'a+b=c %41 é' }
  const ids: string[] = []
  for (const n of ['0', '1', '2']) ids.push((await create(t, { metadata: { ...metadata, n } })).sandboxId)
  await Sandbox.pause(ids[1])
  const pages = async (options: SandboxListOpts) => {
    const found: number[][] = []
    for (const list = Sandbox.list(options); list.hasNext; ) found.push((await list.nextItems()).map((s) => ids.indexOf(s.sandboxId)))
    return found
  }
  assert.deepEqual(await pages({ query: { metadata }, limit: 2 }), [[2, 1], [0]])
  assert.deepEqual(await pages({ query: { metadata, state: ['paused'] } }), [[1]])
  assert.deepEqual(await pages({ query: { metadata: { ...metadata, n: '2' }, state: ['running', 'paused'] } }), [[2]])
  assert.deepEqual(await pages({ query: { metadata: { n: 'none' } } }), [[]])
  if (newest) {
    assert.deepEqual(await pages({ query: { metadata, template: 'base' }, order: 'asc', limit: 2 }), [[0, 1], [2]])
    assert.deepEqual(await pages({ query: { metadata, startedAfter: (await Sandbox.getInfo(ids[1])).startedAt } }), [[2, 1]])
    assert.deepEqual(await pages({ query: { template: 'default' } }), [[]])
  }
})

test('snapshots', async (t) => {
  const sandbox = await create(t)
  await sh(sandbox, 'mkdir d; echo one >d/a')
  const { snapshotId } = await sandbox.createSnapshot()
  await sh(sandbox, 'echo two >d/a')
  assert.deepEqual(await sandbox.listSnapshots().nextItems(), [{ snapshotId, names: [] }])
  await sandbox.kill()
  const copy = await create(t, { template: snapshotId })
  assert.equal(await sh(copy, 'echo more >>d/a; cat /home/user/d/a'), 'one\nmore\n')
  await copy.kill()
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false])
  await assert.rejects(Sandbox.create(snapshotId), /404/)
})

if (newest) {
  test('forks, and idempotency', async (t) => {
    const options = { idempotencyKey: 'once', envs: { A: 'b' } }
    const sandbox = await create(t, options)
    assert.equal((await Sandbox.create(options)).sandboxId, sandbox.sandboxId)
    await sh(sandbox, 'touch {1..40}; echo parent >a') // enough for the workspace to be an overlay
    const forks = await sandbox.fork({ count: 2 })
    assert.equal(forks.length, 2)
    for (const fork of forks) {
      if (fork instanceof Error) throw fork
      assert.equal(await sh(fork, 'echo $A >>a; cat /home/user/a; touch new'), 'parent\nb\n')
      await fork.kill()
    }
  })
}

test('what is not served says so', async (t) => {
  const sandbox = await create(t)
  for (const [call, message] of [
    [() => Sandbox.create('nope'), /no template "nope".*base/],
    [() => Sandbox.create({ timeoutMs: 1e9 }), /from 1 to 86400 seconds/],
    [() => Sandbox.create({ mcp: {} }), /does not serve the option mcp/],
    [() => Sandbox.create({ volumeMounts: { '/mnt': 'v' } }), /does not serve volumes/],
    [() => Sandbox.create({ network: { maskRequestHost: 'a.test' } }), /does not serve .*maskRequestHost/],
    [() => Sandbox.create({ apiKey: 'e2b_' + '0'.repeat(40) }), e2b.AuthenticationError],
    [() => sandbox.getMetrics(), /does not serve metrics/],
    [() => sandbox.createSnapshot({ name: 'n' }), /does not serve names/],
    [() => e2b.Volume.create('v'), /does not serve volumes/],
    [() => e2b.Template.build(e2b.Template().fromBaseImage(), 'n'), /does not serve template builds/],
  ] as const) {
    await assert.rejects(call, message)
  }
  if (newest) await assert.rejects(e2b.Secret.create('n', 'v'), /does not serve E2B's stored secrets/)
})
