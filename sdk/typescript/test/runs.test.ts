import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { test } from "node:test";
import { getHostFunctionContext, Paddock, PaddockError, run, RunError, VisibleError, type HostFunctions } from "@paddock-sandbox/sdk";
import { nextApproval, node, tenant, until, url, valueOf } from "./support.js";

const { agent, admin, agentKey } = await tenant("runs");
const value = async (source: string, hostFunctions?: HostFunctions, input?: unknown) => valueOf(await agent.run({ source, hostFunctions, input }));
const caught = (call: string) => `try { return await ${call} } catch (e) { return e.name + ": " + e.message }`;

test("a run without host functions needs no WebSocket", async (t) => {
  t.mock.method(globalThis, "WebSocket", () => assert.fail("a WebSocket was opened"));
  const result = await run<number>({ source: "console.log('hi'); return input.n * 2", input: { n: 21 } });
  assert.equal(valueOf(result), 42);
  assert.deepEqual(result.logs, [{ level: "log", text: "hi" }]);
});

test("nested host functions run concurrently, each with its context", async () => {
  const both = Promise.withResolvers<void>();
  const keys = new Set<string>();
  const math = {
    async double(n: number) {
      if (keys.add(getHostFunctionContext().idempotencyKey).size === 2) both.resolve();
      await both.promise;
      return [getHostFunctionContext().function, n * 2];
    },
  };
  assert.deepEqual(await value("return Promise.all([1, 2].map((n) => a.math.double(n)))", { a: { math } }), [["a.math.double", 2], ["a.math.double", 4]]);
  assert.throws(getHostFunctionContext, { code: "invalid" });
});

test("a failed run is a RunError with its logs", async () => {
  await assert.rejects(value("console.log('so far')\nthrow new RangeError('no')"), (error) => {
    assert.ok(error instanceof RunError && error instanceof PaddockError);
    assert.deepEqual([error.code, error.run.error?.line, error.run.logs[0].text], ["exception", 2, "so far"]);
    return true;
  });
  await assert.rejects(agent.run({ source: "for (;;);", limits: { timeoutMs: 50 } }), { code: "timeout" });
});

test("the text of an error reaches the program only if the application says so", async () => {
  const secret = new Error("password hunter2");
  const hostFunctions = { hidden: () => Promise.reject(secret), shown: () => Promise.reject(new VisibleError("sold out", { name: "StockError" })) };
  const heard: unknown[] = [];
  const result = await agent.run({ source: caught("hidden()"), hostFunctions, onError: (error) => void heard.push(error) });
  assert.match(String(valueOf(result)), /^HostError/);
  assert.doesNotMatch(JSON.stringify(result), /hunter2/);
  assert.deepEqual(heard, [secret]);
  assert.equal(await value(caught("shown()"), hostFunctions), "StockError: sold out");
  assert.equal(valueOf(await agent.run({ source: caught("hidden()"), hostFunctions, onError: () => "try later" })), "Error: try later");
  assert.match(String(valueOf(await agent.run({ source: caught("hidden()"), hostFunctions, onError: () => assert.fail("hunter2") }))), /^HostError/);
});

test("values cross exactly", async () => {
  const data = { big: 2n ** 64n + 1n, low: -(2n ** 53n) - 1n, safe: 2 ** 53 - 1, text: "12345678901234567890 é😀", list: [null, 0.1], ["__proto__"]: { a: 1 } };
  assert.deepEqual(await value("return echo(input)", { echo: (x: unknown) => x }, data), data);
  assert.deepEqual(await value("return input", undefined, data), data);
  assert.deepEqual(await value("return input.map((x) => typeof x)", undefined, [2 ** 60, 2n ** 60n]), ["number", "bigint"]);
  assert.deepEqual(await value("return [await nothing(), {a: undefined}]", { nothing() {} }), [undefined, { a: undefined }]);
});

test("a value that JSON cannot carry is an error that names it", async () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  for (const [bad, what] of [[new Date(), "Date"], [new Map(), "Map"], [NaN, "NaN"], [[undefined], "undefined"], [() => 1, "function"], [cycle, "cycle"]] as const) {
    await assert.rejects(value("1", undefined, { bad }), { code: "serialization", message: new RegExp(`input\\.bad.*${what}`) });
    assert.match(String(await value(caught("f()"), { f: () => ({ bad }) })), new RegExp(`^TypeError: f ran, but its return.value.bad.*${what}`));
  }
  await assert.rejects(value("return {at: [new Date()]}"), { name: "RunError", code: "serialization", message: /value\.at\[0\].*Date/ });
  assert.match(String(await value(caught("f(NaN)"), { f: () => assert.fail() })), /^TypeError.*JSON/);
  assert.match(String(await value(caught("f()"), { f: () => "x".repeat(9 << 20) })), /larger than/);
});

test("another process resumes a run by its id, and both end by themselves", async () => {
  const setup = `
    import { getHostFunctionContext, resume, run } from "@paddock-sandbox/sdk";
    const made = [];
    const hostFunctions = {
      charge: () => made.push("charge"),
      login() {
        const { answers, interrupt, idempotencyKey } = getHostFunctionContext();
        made.push(idempotencyKey);
        return answers[0]?.value ?? interrupt({ site: "example" });
      },
    };`;
  const [paused, before] = JSON.parse(await node(`${setup}
    console.log(JSON.stringify([await run({ source: "return [await charge(), await login()]", hostFunctions }), made]))`, agentKey));
  assert.deepEqual(paused.interruptions[0].payload, { site: "example" });
  const answer = JSON.stringify({ runId: paused.runId, answers: { [paused.interruptions[0].id]: "ada" } });
  const [done, after] = JSON.parse(await node(`${setup} console.log(JSON.stringify([await resume({ ...${answer}, hostFunctions }), made]))`, agentKey));
  assert.deepEqual(done.value, [1, "ada"]);
  assert.deepEqual(before, ["charge", after[0]]);
  assert.equal(after.length, 1);
  await assert.rejects((await tenant("other")).admin.runs.get(paused.runId), { code: "not_found", status: 404 });
});

test("an interruption stands even if the function catches it", async () => {
  function careless() {
    try {
      getHostFunctionContext().interrupt("who?");
    } catch {
      return "failed";
    }
  }
  const result = await agent.run({ source: "return careless()", hostFunctions: { careless }, waitForApproval: true });
  assert.equal(result.status, "interrupted");
  await agent.runs.abandon(result.runId);
  await assert.rejects(agent.runs.get(result.runId), { code: "not_found" });
});

test("a run waits for approvals, which an agent's key cannot give", async () => {
  const paid: number[] = [];
  const hostFunctions = {
    pay: (n: number) => paid.push(n),
    wire(n: number) {
      getHostFunctionContext().requireApproval({ fee: 2 });
      paid.push(n);
    },
  };
  const result = agent.run({ source: `await pay(1); await wire(2); ${caught("pay(3)")}`, hostFunctions, ask: ["pay"], waitForApproval: true });
  for (const n of [1, 2, 3]) {
    const approval = await nextApproval(admin);
    assert.deepEqual([approval.arguments, paid.length], [[n], n - 1]);
    await assert.rejects(agent.approvals.answer(approval.id, { approved: true }), { code: "forbidden" });
    const { runId, interruptions } = await agent.runs.get(approval.run!);
    await assert.rejects(agent.resume({ runId, hostFunctions, answers: { [interruptions![0].id]: true } }), { code: "forbidden" });
    assert.match((await admin.approvals.get(approval.id)).source!, /await pay/);
    await admin.approvals.answer(approval.id, { approved: n < 3, reason: "enough" });
  }
  assert.match(String(valueOf(await result)), /^DeniedError.*enough/);
  assert.deepEqual(paid, [1, 2]);
});

test("a run with the server's functions waits for approval too", async () => {
  const result = agent.run({ source: "await shop.refund({orderId: 'ord_1001', amount: 1}); return 'done'", tools: "demo", waitForApproval: true });
  await admin.approvals.answer((await nextApproval(admin)).id, { approved: true });
  assert.equal(valueOf(await result), "done");
});

test("an abort of the wait leaves nothing that could still be approved", async (t) => {
  const requests = t.mock.method(globalThis, "fetch");
  const stop = new AbortController();
  const result = agent.run({ source: "await shop.refund({orderId: 'ord_1001', amount: 1})", tools: "demo", waitForApproval: true, signal: stop.signal });
  await until(async () => requests.mock.callCount() > 1);
  stop.abort(new Error("bored"));
  await assert.rejects(result, /bored/);
  assert.deepEqual(await admin.approvals.list(), []);
});

test("the wait outlasts an outage, and another failure names the run", async (t) => {
  const real = globalThis.fetch;
  const refusals = ["unavailable", "unavailable", "unavailable", "unavailable", "internal"];
  t.mock.method(globalThis, "fetch", async (target: URL, init: RequestInit) =>
    target.searchParams.has("wait") ? Response.json({ code: refusals.shift(), message: "down" }, { status: 503 }) : real(target, init));
  const made: string[] = [];
  const hostFunctions = { look: () => made.push("look"), pay: () => made.push("pay") };
  const error = await agent.run({ source: "await look(); await pay()", hostFunctions, ask: ["pay"], waitForApproval: true }).catch((e: unknown) => e);
  assert.ok(error instanceof RunError);
  assert.deepEqual([error.code, error.status], ["internal", 503]);
  await admin.approvals.answer((await nextApproval(admin)).id, { approved: true });
  await agent.resume({ runId: error.run.runId, hostFunctions });
  assert.deepEqual(made, ["look", "pay"]);
});

test("an abort, or the end of the run, reaches a host function", async () => {
  const stop = new AbortController();
  const aborts: Promise<unknown>[] = [];
  const started = Promise.withResolvers<void>();
  const hang = (then: () => void) => () => {
    aborts.push(once(getHostFunctionContext().signal, "abort"));
    then();
    return aborts.at(-1);
  };
  await assert.rejects(agent.run({ source: "await f()", hostFunctions: { f: hang(() => stop.abort(new Error("bored"))) }, signal: stop.signal }), /bored/);
  await assert.rejects(value("await Promise.all([f(), g().then(() => { throw 1 })])", { f: hang(started.resolve), g: () => started.promise }), RunError);
  assert.equal((await Promise.all(aborts)).length, 2);
  await assert.rejects(agent.run({ source: "1", signal: stop.signal }), /bored/);
});

test("a connection that is lost ends the run, and is not tried again", async (t) => {
  const sockets: Socket[] = [];
  const proxy = createServer((from) => {
    const to = connect(Number(new URL(url).port), "127.0.0.1");
    sockets.push(from, to);
    from.pipe(to).pipe(from);
  }).listen(0, "127.0.0.1");
  t.after(() => proxy.close());
  await once(proxy, "listening");
  const client = new Paddock({ url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`, apiKey: agentKey });
  let aborted: Promise<unknown> | undefined;
  function cut() {
    for (const socket of sockets) socket.destroy();
    return (aborted = once(getHostFunctionContext().signal, "abort"));
  }
  await assert.rejects(client.run({ source: "await cut()", hostFunctions: { cut } }), { code: "connection" });
  assert.ok(await aborted);
  assert.equal(sockets.length, 2);
});

test("a listing has every page", async (t) => {
  const { runId } = await agent.run({ source: "await Promise.all(Array.from({length: 120}, (_, i) => f(i)))", hostFunctions: { f() {} }, ask: ["f"] });
  t.after(() => agent.runs.abandon(runId));
  const requests = t.mock.method(globalThis, "fetch");
  assert.equal(new Set((await admin.approvals.list()).map((a) => a.id)).size, 120);
  assert.ok(requests.mock.callCount() > 1);
});

test("a caller's mistakes are named", async () => {
  const hostFunctions = { f() {} };
  for (const extra of [{}, { hostFunctions }]) {
    await assert.rejects(new Paddock({ apiKey: "e2b_wrong" }).run({ source: "1", ...extra }), { code: "unauthorized", status: 401 });
    // @ts-expect-error A misspelt rule must not be dropped.
    await assert.rejects(agent.run({ source: "1", aks: ["*"], ...extra }), { code: "invalid", message: /aks/ });
  }
  // @ts-expect-error An instance is no group.
  await assert.rejects(value("1", { db: new Map() }), { code: "invalid", message: /hostFunctions\.db/ });
  await assert.rejects(agent.runs.abandon(".."), { code: "invalid" });
  // @ts-expect-error Without an id it would start a run.
  await assert.rejects(agent.resume({ source: "1" }), { code: "invalid" });
  assert.throws(() => new Paddock({ apiKey: "" }), /PADDOCK_API_KEY/);
  assert.throws(() => new Paddock({ url: "localhost:8930" }), { code: "invalid" });
  assert.throws(() => new Paddock({ apiKey: "hunter2\nx" }), (error) => !String(error).includes("hunter2"));
});

test("a secret is never read back", async () => {
  await admin.secrets.set("TOKEN", { value: "hunter2", domains: ["api.example.com"] });
  const listed = await agent.secrets.list();
  assert.deepEqual(listed.map((s) => s.name), ["TOKEN"]);
  assert.doesNotMatch(JSON.stringify(listed), /hunter2/);
  await admin.secrets.delete("TOKEN");
  assert.deepEqual(await agent.secrets.list(), []);
});
