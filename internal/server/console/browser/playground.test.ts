import assert from "node:assert/strict";
import { markup, scenario, until } from "./tab.ts";

scenario("the playground runs each example", async (tab, admin) => {
  const { page } = tab, result = tab.role("region", "Result");
  const run = async (title: string) => {
    await page.getByLabel("Example").selectOption(title);
    await tab.press("Run");
  };
  await tab.enter(admin);
  await tab.sees("listOrders", tab.role("group", "Declarations"));
  await tab.view("playground-empty");
  await tab.press("Run");
  await tab.sees(/shop\.refund\(\{\s+"orderId": "ord_1002",\s+"amount": 129\s*\}\)/, tab.role("region", "Waiting for approval"));
  await tab.role("link", "Inbox 1").waitFor();
  await tab.role("button", "Approve").click({ trial: true });
  await page.mouse.move(0, 0);
  await tab.view("paused");
  await tab.press("Approve");
  await tab.sees("refundId", result);
  await tab.sees("Refunding ord_1002 for Jonas Lind", tab.role("region", "Logs"));
  await page.locator("summary", { hasText: "shop.getCustomer" }).click();
  await tab.sees("jonas@example.com", tab.role("region", "Calls"));
  await tab.role("link", "Inbox").waitFor();
  await tab.view("completed");

  await run("Calls in parallel");
  await tab.sees('"spent": 275', result);
  await run("Handle a denial");
  await page.getByLabel("Reason for a denial").fill("Not today");
  await tab.press("Deny");
  await tab.sees("not sent", result);
  await tab.sees("Not today", tab.role("region", "Logs"));
  await run("What a script cannot reach");
  await tab.sees(/"shop": true,\s+"fetch": false,\s+"process": false/, result);
  await run("An error and its line");
  await tab.role("button", /^Line 7,/).click();
  await tab.sees("parcel.address!.city", page.locator(".faulty"));
  await tab.view("failed");

  await run("Refund, with approval");
  await tab.role("button", "Approve").waitFor();
  await tab.press("Stop");
  await until("the inbox is empty", async () => (await admin.call<{ items: [] }>("GET /approvals")).items.length === 0);
}, { tenant: "acme" });

scenario("many calls wait at once, and a double click answers one", async (tab, admin) => {
  const cards = tab.role("region", "Waiting for approval");
  await tab.enter(admin);
  await tab.role("textbox", "Script").fill(`await Promise.all(Array.from({ length: 12 }, (_, i) => shop.refund({ orderId: "ord_1004", amount: i + 1 })))`);
  await tab.press("Run");
  await tab.sees("2 more wait");
  await until("every card is ready", async () => (await tab.page.getByRole("button", { name: "Approve", disabled: false }).count()) === 10);
  const before = await cards.nth(1).boundingBox();
  await cards.first().getByRole("button", { name: "Approve" }).dblclick();
  await tab.sees('"amount": 11', cards);
  assert.deepEqual(await cards.nth(1).boundingBox(), before);
  assert.equal((await admin.call<{ items: [] }>("GET /approvals")).items.length, 11);
});

scenario("the playground by keyboard alone, with hostile values", async (tab, admin) => {
  const { keyboard } = tab.page, editor = tab.role("textbox", "Script");
  await tab.enter(admin);
  await tab.tabTo(editor);
  await tab.tabTo(tab.role("group", "Declarations"));
  await tab.tabTo(editor);
  await keyboard.press("ControlOrMeta+a");
  await keyboard.type("if (true) {\nlet a\n");
  await keyboard.press("Shift+Tab");
  await keyboard.type("}");
  await keyboard.press("ControlOrMeta+a");
  await keyboard.press("Tab");
  assert.equal(await editor.inputValue(), "  if (true) {\n    let a\n  }");
  await keyboard.press("ControlOrMeta+z");
  assert.equal(await editor.inputValue(), "if (true) {\n  let a\n}");

  await keyboard.press("ControlOrMeta+a");
  await keyboard.insertText(`const body = "${markup}"; console.log(body); await shop.sendEmail({to: "a", subject: "b", body}); return [body, 2n ** 64n]`);
  await keyboard.press("ControlOrMeta+Enter");
  await tab.sees(markup, tab.role("region", "Waiting for approval"));
  await keyboard.press("Escape");
  const approve = tab.page.getByRole("button", { name: "Approve", disabled: false });
  await tab.tabTo(approve);
  await keyboard.press("Enter");
  await tab.sees(`"${markup}", 18446744073709551616`, tab.role("region", "Result"));
  await tab.sees(markup, tab.role("region", "Logs"));
  assert.ok(await tab.role("region", "Outcome").evaluate((element) => element.contains(document.activeElement)), "the focus was lost");

  await tab.page.getByLabel("Example").selectOption("Calls in parallel");
  await tab.role("dialog", "Replace your script?").waitFor();
  await keyboard.press("Escape");
  await tab.page.reload();
  assert.match(await editor.inputValue(), /2n \*\* 64n/);
});
