// The model writes answer.txt, says so, and then takes thanks.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Model, TaskEvent } from "@paddock-sandbox/sdk";
import { nextApproval, tenant } from "./support.js";

const model: Model = { provider: "anthropic", name: "scripted", baseUrl: "http://model.example" };
const { agent, admin } = await tenant("tasks");

test("a task streams its steps, leaves its files, and takes a follow-up", async () => {
  const events: TaskEvent[] = [];
  const task = await agent.tasks.run({ name: "sum", prompt: "Work it out.", model, onEvent: (event) => events.push(event) });
  assert.deepEqual([task.status, task.answer, task.changes?.map((change) => change.path)], ["completed", "It is in answer.txt.", ["answer.txt"]]);
  assert.deepEqual(events.map((event) => event.type).filter((type) => type !== "text"), ["start", "reply", "call", "result", "reply"]);
  assert.equal(await (await agent.sandboxes.get(task.sandbox!)).files.readText("answer.txt"), "42\n");

  assert.equal((await agent.tasks.resume("sum", { prompt: "Thank you." })).answer, "You are welcome.");
  assert.deepEqual((await agent.tasks.list()).map((listed) => listed.id), [task.id]);
  await agent.tasks.delete(task.id);
  await assert.rejects(agent.tasks.get("sum"), { code: "not_found" });
});

test("a task waits for an approver", async () => {
  const { id, status } = await agent.tasks.run({ prompt: "Work it out.", model, ask: ["exec_*"] });
  const approval = await nextApproval(admin);
  assert.deepEqual([status, approval.kind, approval.task], ["interrupted", "task", id]);
  const waiting = agent.tasks.get(id, { wait: 60 });
  await admin.approvals.answer(approval.id, { approved: true });
  assert.deepEqual((await waiting).interruptions?.[0].answer, { approved: true });
  assert.equal((await agent.tasks.resume(id)).status, "completed");
});

test("a limit is a result, and a wrong request an error", async () => {
  const task = await agent.tasks.run({ prompt: "Work it out.", model, limits: { turns: 1 } });
  assert.deepEqual([task.status, task.error?.code], ["unfinished", "limit"]);
  await assert.rejects(agent.tasks.run({ prompt: "Work it out.", model, ask: ["nothing"] }), { code: "invalid" });
});
