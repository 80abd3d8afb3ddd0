import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { Sandbox, TimeoutError } from '@e2b/code-interpreter'
import type { BarChart, LineChart, PieChart, SuperChart } from '@e2b/code-interpreter'

const sandbox = await Sandbox.create()
after(() => sandbox.kill())

test('values, output and errors', async () => {
  const first = await sandbox.runCode('import os, sys\nx = 41\nprint("é" * 50000, os.environ["A"])\nprint("e", file=sys.stderr)\nos.getcwd()', { envs: { A: 'b' } })
  assert.deepEqual([first.logs.stdout.join(''), first.logs.stderr.join(''), first.text, first.executionCount], ['é'.repeat(50000) + ' b\n', 'e\n', '/home/user', 1])
  assert.deepEqual((await sandbox.runCode('{"x": x + 1}')).results[0].json, { x: 42 })
  assert.equal((await sandbox.runCode('!whoami\n!echo {x}')).logs.stdout.join(''), 'user\n41\n')
  const { error } = await sandbox.runCode('1 / 0')
  assert.deepEqual([error?.name, error?.value], ['ZeroDivisionError', 'division by zero'])
  assert.match(error!.traceback, /1 \/ 0/)
  assert.equal((await sandbox.runCode('[1, 2].length', { language: 'js' })).text, '2')
  await assert.rejects(sandbox.runCode('1', { language: 'r' }), /does not serve the language/)
})

test('a timeout interrupts the cell, and a crash loses only the variables', async () => {
  await sandbox.runCode('y = 1')
  await assert.rejects(sandbox.runCode('while True: pass', { timeoutMs: 500 }), TimeoutError)
  assert.equal((await sandbox.runCode('y')).text, '1')
  assert.equal((await sandbox.runCode('import os; os._exit(1)')).error?.name, 'ExecutionAborted')
  assert.equal((await sandbox.runCode('y')).error?.name, 'NameError')
})

test('contexts', async () => {
  const context = await sandbox.createCodeContext({ cwd: '/tmp' })
  assert.equal((await sandbox.runCode('import os; own = os.getcwd(); own', { context })).text, '/tmp')
  assert.equal((await sandbox.runCode('own')).error?.name, 'NameError')
  assert.deepEqual((await sandbox.listCodeContexts()).map((c) => `${c.language} ${c.cwd}`), ['python /home/user', 'javascript /home/user', 'python /tmp'])
  await sandbox.restartCodeContext(context)
  assert.equal((await sandbox.runCode('own', { context })).error?.name, 'NameError')
  await sandbox.removeCodeContext(context)
  await assert.rejects(sandbox.runCode('1', { context }), /no context/)
})

test('charts and tables', async () => {
  const { results, error } = await sandbox.runCode(
    `
import datetime, pandas, matplotlib.pyplot as plt
plt.plot([1, 2], [3, 4], label="sales"); plt.title("Title"); plt.xlabel("Time (s)")
plt.show()
figure, (a, b, c, d) = plt.subplots(4)
a.bar(["x", "y"], [5, 6])
b.pie([1, 3], labels=["p", "q"])
c.scatter([datetime.date(2020, 1, 2)], [7])
d.boxplot([1, 2, 3, 4, 50]); d.set_xticklabels(["box"])
plt.show()
pandas.DataFrame({"b": [1, 2], "a": ["u", "v"]})`,
    { timeoutMs: 0 },
  )
  assert.equal(error, undefined)
  assert.equal(Buffer.from(results[0].png!, 'base64').toString('latin1', 1, 4), 'PNG')
  const line = results[0].chart as LineChart
  assert.deepEqual([line.type, line.title, line.x_unit, line.x_scale, line.elements], ['line', 'Title', 's', 'linear', [{ label: 'sales', points: [[1, 3], [2, 4]] }]])
  const { elements } = results[1].chart as SuperChart
  assert.deepEqual(elements.map((chart) => chart.type), ['bar', 'pie', 'scatter', 'box_and_whisker'])
  assert.deepEqual((elements[0] as BarChart).elements.map((bar) => [bar.label, bar.value]), [['x', 5], ['y', 6]])
  assert.deepEqual((elements[1] as PieChart).elements.map((slice) => [slice.label, slice.angle]), [['p', 90], ['q', 270]])
  assert.deepEqual((elements[2] as LineChart).elements[0].points, [['2020-01-02T00:00:00', 7]])
  assert.deepEqual(elements[3].elements, [{ label: 'box', min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4, outliers: [50] }])
  assert.equal(JSON.stringify(results[2].data), '{"b":[1,2],"a":["u","v"]}')
})
