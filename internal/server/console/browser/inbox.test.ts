import assert from "node:assert/strict";
import { setting, type Caller } from "./server.ts";
import { markup, scenario } from "./tab.ts";

interface Run { runId: string; status: string; error?: { message: string }; interruptions: { approval: string }[] }

const start = (who: Caller, source: string) => who.call<Run>("POST /runs", { source, tools: "demo" });
const refund = (who: Caller, order: number) => start(who, `return await shop.refund({ orderId: "ord_${order}", amount: 5 });`);

scenario("the inbox shows exactly what a script will run", async (tab, admin) => {
  const approval = tab.role("region", "Approval"), call = tab.role("region", "This call will run");
  const first = await start(admin, `// ${markup}\u202e\nawait shop.refund({\n  orderId: "ord\\u200b_\\u202e2001 ${markup}",\n  amount: 9007199254740993n,\n});`);
  await start(admin, `await shop.sendEmail({ to: "b", subject: "long", body: "x".repeat(30000) + "THE END" })`);
  await tab.enter(admin, "inbox");
  await tab.role("link", "Inbox 2").waitFor();
  assert.equal(await tab.page.title(), "(2) Inbox · Paddock");
  await tab.sees("9007199254740993", call);
  assert.deepEqual(await call.locator(".unseen").allTextContents(), ["U+200B", "U+202E"]);
  assert.doesNotMatch(await tab.page.locator("body").innerText(), /[\u200b\u202e]/);
  await tab.sees(markup, call);
  await tab.sees(`// ${markup}U+202E`, tab.role("region", "The script"));
  await tab.sees(/Deadline.* · in \d+/, approval);
  await tab.view("inbox");
  await tab.page.getByLabel("Reason for a denial").fill("A forged name");
  await tab.press("Deny");
  await tab.sees("Denied.", approval);
  assert.match((await admin.call<Run>(`GET /runs/${first.runId}`)).error?.message ?? "", /A forged name/);

  await tab.role("button", /"long"/).click();
  await tab.sees(/Not shown yet: 10,0\d\d more characters/, call);
  await tab.press("Show more", call);
  await tab.sees(`"${"x".repeat(30000)}THE END"`, call);
  assert.doesNotMatch(await call.innerText(), /Not shown/);
});

scenario("a task's call is answered in the inbox", async (tab, admin) => {
  const approval = tab.role("region", "Approval"), model = { provider: "anthropic", name: "scripted", baseUrl: "http://model.example" };
  const { id } = await admin.call("POST /tasks", { prompt: "Tidy up.", model, ask: ["exec_command"] });
  await tab.enter(admin, "inbox");
  await tab.sees("A task asks to make a call", approval);
  await tab.sees(id, approval);
  await tab.sees("rm -r reports", tab.role("region", "This call will run"));
  await tab.press("Deny");
  await tab.sees("Denied.", approval);
  assert.equal((await admin.call<{ status: string }>(`POST /tasks/${id}/resume`)).status, "completed");
});

scenario("a refresh moves nothing under the pointer or the focus", async (tab, admin) => {
  const { page } = tab, approval = tab.role("region", "Approval");
  const first = await refund(admin, 1001), second = await refund(admin, 1002), third = await refund(admin, 1003);
  await tab.enter(admin, "inbox");
  await tab.tabTo(tab.role("button", /ord_1001/));
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await tab.sees("ord_1002", approval);
  const approve = page.getByRole("button", { name: "Approve", exact: true, disabled: false });
  await tab.tabTo(approve);
  await approve.hover();
  const places = () => Promise.all([approve.boundingBox(), tab.role("button", /ord_1002/).boundingBox(), tab.role("button", /ord_1003/).boundingBox()]);
  const before = await places();

  await admin.call(`POST /approvals/${first.interruptions[0].approval}`, { approved: false });
  await refund(admin, 1004);
  await tab.sees("Gone", tab.role("button", /ord_1001/));
  await tab.role("button", /ord_1004/).waitFor();
  assert.deepEqual(await places(), before);
  await page.keyboard.press("Enter");
  await tab.sees("Approved. The run has completed.", approval);
  await page.keyboard.press("Enter");
  await page.mouse.down();
  await page.mouse.up();
  await tab.role("link", "Inbox 2").waitFor();
  const statuses = await Promise.all([second, third].map(async ({ runId }) => (await admin.call<Run>(`GET /runs/${runId}`)).status));
  assert.deepEqual(statuses, ["completed", "interrupted"]);

  await tab.role("button", /ord_1003/).click();
  await approve.waitFor();
  await admin.call(`DELETE /runs/${third.runId}`);
  await tab.sees(/ord_1003.*This is no longer waiting/, approval);
  await tab.press("Clear finished");
  await tab.sees("ord_1004", approval);
  assert.equal(await tab.role("list", "Approvals").getByRole("listitem").count(), 1);
});

scenario("the firewall holds a request until it is approved, and its decisions show", async (tab, admin) => {
  const approval = tab.role("region", "Approval"), seen = async () => (await fetch(`${setting("UPSTREAM")}/seen`)).text();
  await admin.call("POST /sandboxes", { name: "deployer", policy: { allow: { "api.example.com": [{ ask: true }] } } });
  await tab.enter(admin, "inbox");
  const body = `{"release": 9007199254740993, "note": "${markup}"}`;
  const sent = admin.sh("deployer", `curl -s 'http://api.example.com/deploy?to=prod' -H 'X-Team: blue' -d '${body}'`);
  await tab.sees(/POST http:\/\/api\.example\.com:80\/deploy\?to=prod.*X-Team: blue/, tab.role("region", "This request will be sent"));
  await tab.sees(body, tab.role("region", "Body"));
  await tab.view("firewall");
  assert.equal(await seen(), "");
  await tab.press("Approve");
  assert.equal(await sent, "the upstream answers\n");

  const refused = admin.sh("deployer", "head -c 70000 /dev/zero | tr '\\0' a | curl -s http://api.example.com/large --data-binary @-");
  await tab.role("button", /\/large/).click();
  await tab.sees("Only its first 64 KiB can be shown, but all of it will be sent", approval);
  await tab.page.getByLabel("Reason for a denial").fill("Too much");
  await tab.press("Deny");
  assert.match(await refused, /Too much/);
  assert.equal(await seen(), `POST /deploy?to=prod ${body}\n`);

  await tab.role("link", "deployer").click();
  await tab.role("tab", "Egress").click();
  await tab.sees(/allow.*POST api\.example\.com:80\/deploy.*approved.*200/, tab.role("row"));
  await tab.sees(/deny.*\/large.*not approved/, tab.role("row"));
  await admin.sh("deployer", "! getent hosts unlisted.test");
  await tab.sees(/deny.*DNS.*unlisted\.test.*not allowed/, tab.role("row"));
  await tab.view("egress");
});
