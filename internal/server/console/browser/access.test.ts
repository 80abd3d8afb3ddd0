import assert from "node:assert/strict";
import { origin } from "./server.ts";
import { markup, scenario } from "./tab.ts";

scenario("signing in and out, and the theme", async (tab, admin) => {
  const { page } = tab, key = page.getByLabel("API key");
  tab.expected = /401.*\/v1\/me/;
  await page.goto(origin);
  await key.waitFor();
  await page.keyboard.type("e2b_wrong\n");
  await tab.sees("The server does not know this key", tab.role("alert"));
  await tab.view("signin");
  await key.fill(admin.key);
  await key.press("Enter");
  await tab.sees(/stables\s*admin/, tab.role("group", "Tenant and role"));

  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await ground();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await ground(), light);
  await tab.role("radio", "Light theme").check();
  await page.reload();
  await tab.role("heading", "Playground").waitFor();
  assert.equal(await ground(), light);

  tab.expected = /Trusted/;
  await assert.rejects(page.evaluate((text) => (document.body.innerHTML = text), markup), /TrustedHTML/);
  await tab.press("Sign out");
  await key.waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
}, { tenant: "stables" });

scenario("a link signs nobody in unasked", async (tab, admin) => {
  await tab.enter(admin);
  const other = await admin.as("agent");
  await tab.page.goto(`${origin}/console/#key=${other.key}`);
  await tab.sees("Sign in only if it is yours");
  assert.equal(await tab.page.evaluate(() => sessionStorage.getItem("paddock.v1.key")), admin.key);
  await tab.page.reload();
  await tab.sees(/admin/, tab.role("group", "Tenant and role"));
});

scenario("a key is told why a view is closed to it", async (tab, admin) => {
  await tab.enter(await admin.as("approver"));
  assert.equal(tab.page.url(), `${origin}/console/`);
  await tab.sees("Nothing is waiting");
  await tab.view("inbox-empty");
  await tab.role("link", "Sandboxes").click();
  await tab.sees("Its role is approver. Sign in with a key whose role is agent, admin or operator.");
  await tab.view("closed");

  await tab.enter(await admin.as("agent"));
  await tab.press("Run");
  await tab.sees("A key with the role agent cannot approve");
  await tab.role("link", "Inbox").click();
  await tab.sees("This key cannot answer approvals");
  const { items } = await admin.call<{ items: { id: string }[] }>("GET /approvals");
  await admin.call(`POST /approvals/${items[0].id}`, { approved: true });
  await tab.role("link", "Playground").click();
  await tab.sees("refundId", tab.role("region", "Result"));
});

scenario("secrets and keys, and a key that is revoked", async (tab, admin) => {
  const { page } = tab;
  await tab.enter(admin, "settings");
  await tab.press("Set a secret");
  await page.getByLabel("Name").fill("TOKEN");
  await page.getByLabel("Value").fill("a-made-up-value");
  await page.getByLabel("Domains").fill("api.example.com, *.example.org");
  await tab.view("dialog");
  await tab.confirm("Save");
  await tab.sees("api.example.com, *.example.org", tab.role("table", "Secrets"));

  await tab.press("New key");
  await page.getByLabel("Name").fill(markup);
  await tab.press("Create");
  const made = await tab.role("textbox", "Key").inputValue();
  await tab.confirm("Done");
  assert.equal((await fetch(`${origin}/v1/me`, { headers: { Authorization: `Bearer ${made}` } })).status, 200);
  await tab.sees(markup, tab.role("table", "Keys"));
  await tab.view("settings");
  await tab.press("Delete TOKEN");
  await tab.confirm("Delete");
  await tab.sees("No secrets yet");

  tab.expected = /401/;
  await tab.press("Revoke admin");
  await tab.confirm("Revoke");
  await tab.sees("The key has been revoked", tab.role("alert"));
  assert.equal(await page.evaluate(() => sessionStorage.getItem("paddock.v1.key")), null);
});
