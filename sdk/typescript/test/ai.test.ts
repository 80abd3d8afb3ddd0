import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { generateText, jsonSchema, stepCountIs, streamText, tool, type ToolSet } from "ai";
import { z } from "zod";
import { getHostFunctionContext } from "@paddock-sandbox/sdk";
import { codeMode, type CodeModeOptions } from "@paddock-sandbox/sdk/ai";
import { modelThatCalls } from "./model.js";
import { nextApproval, tenant } from "./support.js";

const { agent, admin } = await tenant("ai");
const caught = (call: string) => `try { return await ${call} } catch (e) { return e.name + ": " + e.message }`;

/** Lets a model run a program, and returns what it is then sent. */
async function told<Tools extends ToolSet>(code: string | object, tools: Tools, options: CodeModeOptions<Tools> = {}, abortSignal?: AbortSignal): Promise<any> {
  const model = modelThatCalls(typeof code === "string" ? { code } : code);
  const execute = codeMode<ToolSet>(tools, { client: agent, ...options } as CodeModeOptions<ToolSet>);
  await generateText({ model, prompt: "Go.", tools: { execute }, stopWhen: stepCountIs(2), abortSignal });
  return JSON.parse(JSON.stringify(model.doGenerateCalls[1].prompt.at(-1))).content[0].output.value;
}

function shop(needsApproval: boolean | ((input: { amount: number }) => boolean) = true) {
  const made: string[] = [];
  const tools = {
    look: tool({ inputSchema: z.object({}), execute: () => made.push("look") }),
    refund: tool({
      inputSchema: z.object({ amount: z.number(), currency: z.string().default("EUR") }),
      needsApproval,
      execute: ({ amount, currency }) => void made.push(`${amount} ${currency}`),
    }),
  };
  return { made, tools };
}

test("a model's program calls tools, with the AI SDK's options", async () => {
  const ids = new Set<string>();
  const execute = codeMode({
    "get-user": tool({
      description: ({ context }) => `Finds a user of ${context.team}.`,
      inputSchema: z.object({ id: z.number().int().describe("From the list.") }),
      contextSchema: z.object({ team: z.string() }),
      execute({ id }, { toolCallId, messages, abortSignal, context }) {
        ids.add(toolCallId);
        return { id, team: context.team, said: messages[0].content, since: new Date(0), live: abortSignal?.aborted === false };
      },
    }),
    count: tool({
      inputSchema: z.object({}),
      async *execute() {
        yield 1n;
        yield 2n ** 70n;
      },
    }),
  }, { client: agent });
  const model = modelThatCalls({ code: `console.log("hi"); await tools["get-user"]({id: 1}); return [await tools["get-user"]({id: 2}), await tools.count() + 1n]` });
  const result = await generateText({ model, prompt: "Go.", tools: { execute }, toolsContext: { execute: { "get-user": { team: "red" } } }, stopWhen: stepCountIs(2) });
  assert.equal(result.text, "Done.");
  assert.deepEqual(result.steps[0].toolResults[0].output, {
    status: "completed",
    value: [{ id: 2, team: "red", said: "Go.", since: "1970-01-01T00:00:00.000Z", live: true }, String(2n ** 70n + 1n)],
    logs: ["hi"],
  });
  assert.equal(ids.size, 2);
  assert.equal(model.doGenerateCalls[0].tools!.length, 1);
  assert.match(JSON.stringify(model.doGenerateCalls[0].tools), /Finds a user of red.*get-user.*From the list.*id: number/);
});

test("input is validated by the tool's own schema", async () => {
  const { tools, made } = shop(false);
  assert.match((await told(caught("tools.refund({amount: '5'})"), tools)).value, /^TypeError: tools.refund: input.amount: .*number/);
  assert.match((await told(caught("tools.refund({amount: 5}, {approved: true})"), tools)).value, /one argument/);
  assert.deepEqual(made, []);
});

test("the model hears of a failure and of the calls made, but not a tool's error", async () => {
  const broken = tool({ inputSchema: z.object({}), execute: (): Promise<number> => Promise.reject(new Error("hunter2")) });
  const output = await told("await tools.look()\nawait tools.broken()", { ...shop().tools, broken });
  assert.deepEqual([output.status, output.error.line], ["failed", 2]);
  assert.deepEqual(output.calls, [{ toolName: "look", status: "completed" }, { toolName: "broken", status: "failed" }]);
  assert.doesNotMatch(JSON.stringify(output), /hunter2/);
  const odd = tool({ inputSchema: z.object({}), execute: () => ({ seen: new Set([1]) }) });
  assert.match((await told("await tools.odd()", { odd })).error.message, /^TypeError: tools.odd ran, but its field seen is a Set/);
});

test("needsApproval waits for the inbox, and no call is repeated", async () => {
  const { tools, made } = shop(({ amount }) => amount > 10);
  const output = told(`await tools.look(); await tools.refund({amount: 5}); console.log("a"); await tools.refund({amount: 50}); console.log("b"); ${caught("tools.refund({amount: 99})")}`, tools);
  const first = await nextApproval(admin);
  assert.deepEqual([first.function, first.payload], ["tools.refund", { kind: "approval", details: { input: { amount: 50, currency: "EUR" } } }]);
  assert.deepEqual(made, ["look", "5 EUR"]);
  await admin.approvals.answer(first.id, { approved: true });
  await admin.approvals.answer((await nextApproval(admin)).id, { approved: false, reason: "too much" });
  assert.match((await output).value, /^DeniedError.*too much/);
  assert.deepEqual((await output).logs, ["a", "b"]);
  assert.deepEqual(made, ["look", "5 EUR", "50 EUR"]);
});

test("a callback answers a batch, call by call", async () => {
  const { tools, made } = shop();
  const output = await told("return (await Promise.allSettled([1, 2].map((amount) => tools.refund({amount})))).map((r) => r.status)", tools, {
    approver: admin,
    onApproval: ({ toolName, input }) => toolName === "refund" && (input as { amount: number }).amount === 2,
  });
  assert.deepEqual([output.value, made], [["rejected", "fulfilled"], ["2 EUR"]]);
});

test("a callback sees the input of a tool that asks by itself", async () => {
  const wire = tool({ inputSchema: z.object({ amount: z.number() }), execute: () => getHostFunctionContext().requireApproval({ fee: 2 }) });
  const seen: unknown[] = [];
  await told("await tools.wire({amount: 9})", { wire }, { approver: admin, onApproval: ({ input }) => seen.push(input) > 0 });
  assert.deepEqual(seen, [{ amount: 9 }]);
});

test("the inbox can answer before a callback does", async () => {
  const { tools, made } = shop();
  let dismissed: Promise<unknown> | undefined;
  await told("await tools.refund({amount: 1})", tools, {
    async onApproval({ approvalId }, { signal }) {
      dismissed = once(signal, "abort");
      await admin.approvals.answer(approvalId, { approved: true });
      await dismissed;
      return false;
    },
  });
  assert.ok(await dismissed);
  assert.deepEqual(made, ["1 EUR"]);
});

test("approvals fail closed, and leave nothing in the inbox", async () => {
  const code = "await tools.refund({amount: 1})";
  const { tools, made } = shop();
  assert.match(await told(code, tools, { onApproval: () => true }), /role agent/);
  assert.match(await told(code, tools, { approver: admin, onApproval: () => assert.fail("hunter2") }), /failed to ask for approval$/);
  assert.match(await told(code, tools, { approver: admin, onApproval: () => "yes" as never }), /expected/);
  const stop = new AbortController();
  await assert.rejects(told(code, tools, { onApproval: () => stop.abort() }, stop.signal), { name: "AbortError" });
  const unsure = shop(() => assert.fail());
  assert.equal((await told(code, unsure.tools)).status, "failed");
  assert.deepEqual([made, unsure.made, await admin.approvals.list()], [[], [], []]);
});

test("a model can neither name a run nor answer for it", async () => {
  const { tools, made } = shop();
  const paused = await admin.run({ source: "await tools.refund({amount: 1})", hostFunctions: { tools: { refund() {} } }, ask: ["*"] });
  assert.match(await told({ code: "1", runId: paused.runId, approved: true }, tools, { client: admin }), /must be \{code: string\}/);
  assert.equal((await admin.runs.get(paused.runId)).interruptions![0].answer, undefined);
  await admin.runs.abandon(paused.runId);
  const output = await told(caught("tools.refund({amount: 1, approved: true, kind: 'approval'})"), tools, { client: admin, onApproval: () => false });
  assert.match(output.value, /^DeniedError/);
  assert.deepEqual(made, []);
});

test("toolApproval takes the place of needsApproval", async () => {
  const { tools, made } = shop();
  let asked = 0;
  const output = await told(`await tools.look(); await tools.refund({amount: 1}); ${caught("tools.refund({amount: 2})")}`, tools, {
    toolApproval: { look: "user-approval", refund: ({ amount }) => (amount > 1 ? { type: "denied", reason: "policy" } : "approved") },
    approver: admin,
    onApproval: () => ++asked > 0,
  });
  assert.match(output.value, /^DeniedError.*policy/);
  assert.deepEqual([asked, made], [1, ["look", "1 EUR"]]);
});

test("streamText shows a waiting approval as a preliminary result", async () => {
  const { tools, made } = shop();
  const stream = streamText({ model: modelThatCalls({ code: "await tools.refund({amount: 7})" }), prompt: "Go.", tools: { execute: codeMode(tools, { client: agent }) } });
  const finals: string[] = [];
  for await (const part of stream.fullStream) {
    if (part.type !== "tool-result" || part.dynamic) continue;
    if (!part.preliminary) finals.push(part.output.status);
    if (part.output.status === "interrupted") await admin.approvals.answer(part.output.approvals[0].approvalId, { approved: true });
  }
  assert.deepEqual([finals, made], [["completed"], ["7 EUR"]]);
});

test("a tool set that cannot work is refused at once", () => {
  const execute = () => 1;
  assert.throws(() => codeMode({ ui: tool({ inputSchema: z.object({}) }) }), /ui has no execute/);
  assert.throws(() => codeMode({ "a.b": tool({ inputSchema: z.object({}), execute }) }), /dot/);
  assert.throws(() => codeMode({ late: tool({ inputSchema: jsonSchema(Promise.resolve({})), execute }) }), /promise/);
  // @ts-expect-error A misspelt rule must not be dropped.
  assert.throws(() => codeMode(shop().tools, { toolApproval: { refnud: "denied" } }), /refnud/);
});
