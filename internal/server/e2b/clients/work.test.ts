import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { get } from 'node:http'
import { text } from 'node:stream/consumers'
import { after, test } from 'node:test'
import { e2b, newest, Sandbox, sh, until } from './client.ts'

const sandbox = await Sandbox.create()
const { commands, files, pty } = sandbox
after(() => sandbox.kill())

const gone = (pid: number | string) => until(`${pid} has ended`, async () => (await sh(sandbox, `test -e /proc/${pid} || echo gone`)) !== '')

test('commands', async () => {
  const res = await commands.run('echo "$A"; pwd; echo é >&2; cat', { envs: { A: '$b c' }, cwd: '/tmp' })
  assert.deepEqual([res.exitCode, res.stdout, res.stderr], [0, '$b c\n/tmp\n', 'é\n'])
  assert.equal(await sh(sandbox, 'whoami; pwd', 'root'), 'root\n/root\n')
  assert.equal((await sh(sandbox, 'head -c 5000000 /dev/zero')).length, 5_000_000)
  await assert.rejects(commands.run('echo no >&2; exit 3'), { name: 'CommandExitError', exitCode: 3, stderr: 'no\n', message: 'exit status 3' })
  await assert.rejects(commands.run('true', { cwd: 'absent' }), /\/home\/user\/absent does not exist/)
  await assert.rejects(sh(sandbox, 'true', 'stranger'), /no user "stranger"/)
  assert.deepEqual(await Promise.all(Array.from({ length: 10 }, (_, n) => sh(sandbox, `sleep 0.2; printf ${n}`))), [...'0123456789'])
})

test('a timeout ends a command and its children', async () => {
  await assert.rejects(commands.run('sleep 600 & wait', { timeoutMs: 500 }), e2b.TimeoutError)
  await until('it has ended', async () => !(await sh(sandbox, 'cat /proc/*/comm || true')).includes('sleep'))
})

test('background, stdin, reconnect, list and kill', async () => {
  const first = await commands.run('echo $$; cat', { background: true, stdin: true, timeoutMs: 0 })
  await commands.sendStdin(first.pid, 'one\n')
  await until('it has echoed', () => first.stdout === `${first.pid}\none\n`)
  await first.disconnect()
  assert.deepEqual((await commands.list()).map((p) => [p.pid, p.cmd, p.args.at(-1)]), [[first.pid, '/bin/bash', 'echo $$; cat']])
  const second = await commands.connect(first.pid)
  if (newest) {
    const input = commands.streamInput(first.pid)
    await input.send('t')
    await input.send('w')
    await input.close()
  } else {
    await commands.sendStdin(first.pid, 'tw')
  }
  await commands.sendStdin(first.pid, 'o')
  await commands.closeStdin(first.pid)
  assert.equal((await second.wait()).stdout, 'two')

  const sleeper = await commands.run('sleep 600', { background: true })
  await assert.rejects(commands.sendStdin(sleeper.pid, 'x'), /without stdin/)
  assert.deepEqual([await sleeper.kill(), await sleeper.kill()], [true, false])
  await assert.rejects(sleeper.wait(), { exitCode: -1, message: 'signal: killed' })
  await gone(sleeper.pid)
  await assert.rejects(commands.connect(sleeper.pid), e2b.NotFoundError)
})

test('a terminal', async () => {
  let screen = ''
  const onData = (data: Uint8Array) => void (screen += Buffer.from(data))
  const shell = await pty.create({ cols: 80, rows: 24, onData })
  await pty.sendInput(shell.pid, Buffer.from('echo $(stty size) $USER $TERM; read\n'))
  await until('it has answered', () => screen.includes('24 80 user xterm-256color'))
  await shell.disconnect()
  const again = await pty.connect(shell.pid, { onData })
  await pty.resize(shell.pid, { cols: 100, rows: 30 })
  await pty.sendInput(shell.pid, Buffer.from('\nstty size; exit\n'))
  assert.equal((await again.wait()).exitCode, 0)
  assert.match(screen, /30 100/)
})

test('each form of writing and reading', async () => {
  const bytes = new Uint8Array(randomBytes(300_000))
  const forms = [() => bytes.buffer, () => new Blob([bytes]), () => new Blob([bytes]).stream()]
  for (const [n, form] of forms.entries()) {
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      const written = await files.write(`w/${n}/é b`, form(), options)
      assert.deepEqual([written.name, written.type, written.path], ['é b', 'file', `/home/user/w/${n}/é b`])
      assert.deepEqual(await files.read(written.path, { format: 'bytes', ...options }), bytes)
      await files.remove(written.path)
    }
  }
  const many = await files.write([{ path: 'w/deep/a', data: 'A' }, { path: '/tmp/b', data: '' }])
  assert.deepEqual(many.map((f) => f.path), ['/home/user/w/deep/a', '/tmp/b'])
  assert.equal(await files.read('/tmp/b'), '')
  assert.equal(await (await files.read('~/w/deep/a', { format: 'blob' })).text(), 'A')
  assert.equal(await new Response(await files.read('w/deep/a', { format: 'stream' })).text(), 'A')
  assert.equal((await files.write('r', 'R', { user: 'root' })).path, '/root/r')
  assert.equal(await sh(sandbox, 'cd /home/user; stat -c %U w w/deep w/deep/a /tmp/b /tmp /root/r | xargs', 'root'), 'user user user user root root\n')
  await assert.rejects(files.read('absent'), e2b.FileNotFoundError)
  await assert.rejects(files.read('w'), /is a folder/)
})

test('folders', async () => {
  assert.deepEqual([await files.makeDir('f/sub'), await files.makeDir('f/sub')], [true, false])
  await files.write('f/a', 'abc')
  const moved = await files.rename('f/a', 'f/new/b')
  assert.deepEqual(
    [moved.path, moved.type, moved.size, moved.mode, moved.permissions, moved.owner, moved.group],
    ['/home/user/f/new/b', 'file', 3, 0o644, '-rw-r--r--', 'user', 'user'],
  )
  await sh(sandbox, 'ln -s .. f/sub/up; touch -d @1000000000 f/new/b')
  assert.equal((await files.getInfo('f/new/b')).modifiedTime?.getTime(), 1e12)
  assert.deepEqual((await files.list('f')).map((e) => [e.name, e.type, e.owner]), [['new', 'dir', 'user'], ['sub', 'dir', 'user']])
  assert.deepEqual((await files.list('f', { depth: 9 })).map((e) => e.symlinkTarget ?? e.name), ['new', 'b', 'sub', '..'])
  await assert.rejects(files.remove(''), /path is empty/)
  await files.remove('f')
  assert.deepEqual([await files.exists('f'), await files.exists('.')], [false, true])
  await assert.rejects(files.list('f'), e2b.FileNotFoundError)
})

test('watch', async () => {
  await files.makeDir('seen/below')
  const seen = new Set<string>()
  const watch = await files.watchDir('seen', (e) => void seen.add(`${e.type} ${e.name}`), { recursive: true })
  await files.write('seen/below/a', '1')
  await sh(sandbox, 'mv seen/below/a seen/b; rm seen/b')
  await until('all is seen', () => ['write below/a', 'rename below/a', 'create b', 'remove b'].every((e) => seen.has(e)))
  await watch.stop()
  await assert.rejects(files.watchDir('absent', () => {}), e2b.FileNotFoundError)
})

test('signed URLs', async () => {
  const form = new FormData()
  form.append('file', new Blob(['<script>']), 'other')
  const upload = await sandbox.uploadUrl('page.html')
  assert.equal((await fetch(upload, { method: 'POST', body: form })).status, 200)
  const download = await sandbox.downloadUrl('page.html', { useSignatureExpiration: 600, user: 'user' })
  const res = await fetch(download)
  assert.deepEqual(
    [await res.text(), ...['content-type', 'content-disposition', 'x-content-type-options'].map((h) => res.headers.get(h))],
    ['<script>', 'application/octet-stream', 'attachment; filename=page.html', 'nosniff'],
  )
  const expired = await sandbox.downloadUrl('page.html', { useSignatureExpiration: -10 })
  for (const url of [upload, expired, download.replace('page', 'other'), download.replace('=user', '=root'), download + '0']) {
    assert.equal((await fetch(url)).status, 401, url)
  }
})

test('getHost', async () => {
  await files.write('site/index.html', 'hello')
  await commands.run('python3 -m http.server 8000', { cwd: 'site', background: true })
  // The request goes to the server's own address, so that no name is looked up.
  const page = () => new Promise<string>((resolve) => get(process.env.E2B_API_URL!, { headers: { host: sandbox.getHost(8000) } }, (res) => resolve(text(res))))
  await until('the port answers', async () => (await page()) === 'hello')
})
