// The server finds all names below .test at the Go test's upstream, which answers with
// whether it got the credential, and with the header that it got.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { create, sh } from './client.ts'
import type { Sandbox } from 'e2b'

const reach = (sandbox: Sandbox) => sh(sandbox, 'for host in a.test b.test; do curl -ksf https://$host/ || printf refused; echo; done')
const rule = [{ transform: { headers: { Authorization: 'Bearer open-sesame' } } }]
const [plain, signed, refused] = ['false \n', 'true Bearer ***********\n', 'refused\n']

test('rules at creation, and updated', async (t) => {
  const network = { allowOut: ['a.test'], denyOut: ['0.0.0.0/0'], rules: { '*.test': rule } }
  const sandbox = await create(t, { network })
  assert.equal(await reach(sandbox), signed + refused, 'a rule does not allow its domain')
  const shown = (await sandbox.getInfo()).network
  assert.deepEqual([shown?.allowOut, shown?.rules], [['a.test'], { '*.test': [{ transform: { headers: { Authorization: '<redacted>' } } }] }])
  await sandbox.pause({ keepMemory: false })
  assert.equal(await reach(sandbox), signed + refused)

  await sandbox.updateNetwork({ rules: { 'b.test': rule } })
  assert.equal(await reach(sandbox), plain + signed)
  await assert.rejects(sandbox.updateNetwork({ allowOut: ['a.test'] }), /need 0.0.0.0\/0 in denyOut/)
  await sandbox.updateNetwork({ allowInternetAccess: false })
  assert.equal(await reach(sandbox), refused + refused)
  assert.equal((await sandbox.getInfo()).allowInternetAccess, false)
})

test('the internet is open unless it is turned off', async (t) => {
  assert.equal(await reach(await create(t)), plain + plain)
  assert.equal(await reach(await create(t, { allowInternetAccess: false })), refused + refused)
})
