import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { after, test } from "node:test";
import { Paddock } from "@paddock-sandbox/sdk";
import { tenant, until, url } from "./support.js";

const { agent, agentKey } = await tenant("sandboxes");
const box = await agent.sandboxes.create({ name: "shared", env: { WHO: "ada" } });
after(() => box.delete());

test("commands", async () => {
  const result = await box.exec(String.raw`echo $WHO; cat; printf '\303'; sleep 0.05; printf '\251'; echo oops >&2; exit 3`, { stdin: "in " });
  assert.deepEqual([result.exitCode, result.stdout, result.stderr, result.truncated], [3, "ada\nin é", "oops\n", false]);
  assert.equal((await box.exec(["echo", "$WHO; x"])).stdout, "$WHO; x\n");
  assert.equal((await box.exec("sleep 600", { timeoutMs: 50 })).limit, "timeout");
  await assert.rejects(box.exec(["no-such-program"]), { code: "no_program" });
});

test("output comes while the command runs, and what is kept is bounded", async () => {
  const result = await box.exec("echo ready; until [ -e /tmp/go ]; do sleep 0.02; done", { onStdout: () => box.files.write("/tmp/go", "") });
  assert.equal(result.exitCode, 0);
  let seen = 0;
  const flood = await box.exec("head -c 9000000 /dev/zero | tr '\\0' x", { onStdout: (text) => (seen += text.length) });
  assert.deepEqual([seen, flood.stdout.length, flood.truncated], [9_000_000, 8 << 20, true]);
});

test("an abort kills a command", async () => {
  const stop = new AbortController();
  await assert.rejects(box.exec("echo $$; exec sleep 600", { signal: stop.signal, onStdout: (pid) => stop.abort(pid) }), (reason) => reason === stop.signal.reason);
  await until(async () => (await box.exec(`kill -0 ${stop.signal.reason}`)).exitCode !== 0);
});

test("background processes", async () => {
  const cat = await box.spawn(["cat"]);
  assert.ok((await box.processes()).some((p) => p.id === cat.id && p.running));
  await cat.write(new Uint8Array([97]));
  await cat.write("b", { close: true });
  assert.equal((await box.process(cat.id).wait()).stdout, "ab");
  assert.equal((await cat.info()).running, false);

  const shell = await box.spawn("read x; stty size", { terminal: { cols: 80, rows: 24 } });
  await shell.resize({ cols: 100, rows: 30 });
  await shell.write("\n");
  assert.match((await shell.wait()).stdout, /30 100/);

  const [a, b] = [await box.spawn(["sleep", "600"]), await box.spawn(["sleep", "600"])];
  await a.sendSignal(15);
  assert.equal((await a.wait()).signal, 15);
  await b.kill();
  await until(async () => !(await box.processes()).some((p) => p.running));
});

test("cells", async () => {
  assert.equal((await box.runCell("x = 20; print('set')")).stdout, "set\n");
  assert.equal((await box.runCell("x + 22")).outputs[0].text, "42");
  const stopped = await box.runCell("import time; print('on', flush=True); time.sleep(600)", { onStdout: (text) => text.includes("on") && box.interruptCell() });
  assert.equal(stopped.error?.name, "KeyboardInterrupt");
  await box.resetCells();
  assert.equal((await box.runCell("x")).error?.name, "NameError");
});

test("files", async () => {
  const path = "a dir/x?&=#%+é.bin";
  const bytes = new Uint8Array([0, 255, 10]);
  await box.files.mkdir("a dir");
  await box.files.write(path, bytes, { mode: 0o750 });
  assert.deepEqual(await box.files.read(path), bytes);
  await assert.rejects(box.files.readText(path), TypeError);
  assert.equal((await box.files.info(path)).mode, 0o750);
  await box.files.move(path, "a dir/y");
  assert.deepEqual((await box.files.list("a dir")).map((f) => f.name), ["y"]);
  await box.files.delete("a dir", { recursive: true });
  await assert.rejects(box.files.read(path), { code: "not_found" });
});

test("snapshots, changes, patches and forks", async () => {
  await box.files.write("note.txt", "one\n");
  const { id: since } = await box.snapshot();
  const patch = await box.applyPatch("*** Begin Patch\n*** Update File: note.txt\n@@\n-one\n+two\n*** End Patch\n");
  assert.deepEqual((await box.changes({ since })).map((c) => c.kind), ["changed"]);
  assert.match(await box.diff({ since }), /-one\n\+two/);
  let forked: string;
  {
    await using fork = await box.fork();
    forked = fork.id;
    assert.equal(await fork.files.readText("note.txt"), "two\n");
    await fork.rollback(since);
    assert.equal(await fork.files.readText("note.txt"), "one\n");
  }
  await assert.rejects(agent.sandboxes.get(forked), { code: "not_found" });
  await box.undoPatch(patch.id!);
  assert.deepEqual((await box.patches()).map((p) => p.undone), [true]);
  assert.ok((await agent.snapshots.list({ sandbox: box.id })).some((s) => s.id === since));
  assert.equal((await agent.snapshots.get(since)).pinned, true);
  await box.snapshot();
  await agent.snapshots.delete(since);
  await assert.rejects(agent.snapshots.get(since), { code: "not_found" });
});

test("policy, ports and the life of a sandbox", async () => {
  await box.setPolicy({ allow: ["api.example.com"] });
  assert.match(JSON.stringify((await box.policy()).policy), /api\.example\.com/);
  await assert.rejects(box.setPolicy({ alow: [] }), { code: "invalid", message: /alow/ });
  assert.match(await box.portUrl(8000), /^http/);
  assert.equal((await box.pause()).state, "paused");
  assert.equal((await box.resume()).state, "running");
  assert.ok(Date.parse((await box.renew({ timeoutSeconds: 3000 })).expires!) > Date.now() + 2_000_000);
  assert.equal((await box.stop()).state, "stopped");
  assert.equal((await (await agent.sandboxes.get("shared")).info()).id, box.id);
});

test("a request whose answer is lost is repeated only if that is safe", async (t) => {
  const posts: string[] = [];
  // It passes requests on, and loses the first answer on each path.
  const proxy = createServer((from, to) => {
    const first = from.method === "POST" && !posts.includes(from.url!);
    if (from.method === "POST") posts.push(from.url!);
    from.pipe(request(url + from.url, { method: from.method, headers: from.headers }, (answer) => {
      if (first) answer.resume().on("end", () => to.destroy());
      else answer.pipe(to.writeHead(answer.statusCode!, answer.headers));
    }));
  }).listen(0, "127.0.0.1");
  t.after(() => proxy.close());
  await once(proxy, "listening");
  const flaky = new Paddock({ url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/`, apiKey: agentKey });

  await using made = await flaky.sandboxes.create();
  assert.deepEqual((await agent.sandboxes.list()).map((s) => s.id).toSorted(), [box.id, made.id].toSorted());
  await assert.rejects(made.exec("echo x >> count"), { code: "connection" });
  assert.equal(await made.files.readText("count"), "x\n");
  assert.equal(posts.length, 3);

  await using once1 = await agent.sandboxes.create({ idempotencyKey: "job-7" });
  await using once2 = await agent.sandboxes.create({ idempotencyKey: "job-7" });
  assert.equal(once1.id, once2.id);
});
