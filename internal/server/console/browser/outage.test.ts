import { setting } from "./server.ts";
import { scenario } from "./tab.ts";

scenario("the console outlasts its server", async (tab, admin) => {
  const banner = tab.role("alert").filter({ hasText: "Trying again" });
  await tab.enter(admin);
  await tab.press("Run");
  await tab.role("button", "Approve").waitFor();
  tab.expected = /net::ERR_/;
  await fetch(`${setting("CONTROL")}/kill`);
  try {
    await banner.waitFor();
    await tab.role("link", "Inbox 1").click();
    await tab.sees("Not up to date");
    await tab.role("link", "Settings").click();
    await tab.sees("This could not be loaded");
    await tab.view("offline");
  } finally {
    await fetch(`${setting("CONTROL")}/start`);
  }
  await banner.waitFor({ state: "hidden" });
  await tab.role("button", "Try again").first().click();
  await tab.sees("No secrets yet");
  await tab.role("link", "Playground").click();
  await tab.press("Approve");
  await tab.sees("refundId", tab.role("region", "Result"));
}, { alone: true });
