// A tab of the console, watched for what must never happen in any test.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, type Locator, type Page } from "playwright-core";
import { newTenant, origin, setting, type Caller } from "./server.ts";

const patience = 60_000, wide = { width: 1280, height: 800 }, narrow = { width: 390, height: 800 };

const browser = await chromium.launch({
  executablePath: setting("CHROMIUM"),
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

/** If it ever became markup, it would be an element that the page has nowhere else, and would ask for a file. */
export const markup = `<marquee><img src=lure onerror=alert(1)>`;

export async function until(what: string, holds: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + patience; !(await holds()); await sleep(50)) assert.ok(Date.now() < deadline, `timed out: ${what}`);
}

export class Tab {
  readonly page: Page;
  /** The failed requests that the test brings about. Chromium reports each on its console. */
  expected: RegExp | undefined;

  constructor(page: Page) {
    this.page = page;
  }

  /** Signs in by a link, and goes to a view. */
  async enter(who: Caller, view?: string): Promise<void> {
    await this.page.goto(`${origin}/console/#key=${who.key}`);
    await this.sees("This key came with the link");
    await this.press("Sign in");
    await this.page.waitForFunction((key) => sessionStorage.getItem("paddock.v1.key") === key, who.key);
    if (view) await this.page.goto(`${origin}/console/#/${view}`);
  }

  role(role: Parameters<Page["getByRole"]>[0], name?: string | RegExp): Locator {
    return this.page.getByRole(role, { name, exact: true });
  }

  press(name: string, within?: Locator): Promise<void> {
    return (within ?? this.page).getByRole("button", { name, exact: true }).click();
  }

  /** Presses a dialog's button, and waits for it to close. */
  async confirm(verb: string): Promise<void> {
    await this.press(verb, this.role("dialog"));
    await this.role("dialog").waitFor({ state: "detached" });
  }

  sees(text: string | RegExp, within = this.page.locator("body")): Promise<void> {
    return within.filter({ hasText: text, visible: true }).first().waitFor();
  }

  /** Presses Tab until the target has the focus, which must then show. */
  async tabTo(target: Locator): Promise<void> {
    await target.waitFor();
    for (let presses = 0; !(await target.evaluate((element) => element.matches(":focus-visible"))); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${target}`);
      await this.page.keyboard.press("Tab");
    }
  }

  /** Checks that the view fits a narrow window and that each control has a name. Saves its pictures, if they are wanted. */
  async view(name: string): Promise<void> {
    const { page } = this, folder = setting("SCREENSHOTS");
    const save = async (variant: string) => folder && page.screenshot({ path: `${folder}/${name}-${variant}.png`, fullPage: true, animations: "disabled" });
    for (const colorScheme of folder ? (["dark", "light"] as const) : []) {
      await page.emulateMedia({ colorScheme });
      await save(colorScheme);
    }
    await page.setViewportSize(narrow);
    await save("narrow");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), narrow.width, `${name} is too wide`);
    assert.ok(await page.locator("textarea").evaluateAll((all) => all.every((area) => area.scrollHeight === area.clientHeight)), "an editor wraps unlike its colours");
    await page.setViewportSize(wide);
    assert.doesNotMatch(await page.locator("body").ariaSnapshot(), /- (button|link|textbox|combobox|radio|tab)( \[.*\])?(:.*)?$/m);
  }
}

const together: (() => void)[] = [], afterwards: (() => void)[] = [];

/** Runs the scenarios. Much of their time is spent waiting for the page to poll, so they overlap. */
export function runScenarios(): void {
  describe("side by side", { concurrency: 3 }, () => together.forEach((start) => start()));
  afterwards.forEach((start) => start());
}

/** A test with a tab and a tenant of its own. One that disturbs the server runs alone. */
export function scenario(name: string, steps: (tab: Tab, admin: Caller) => Promise<void>, { tenant, alone }: { tenant?: string; alone?: boolean } = {}): void {
  (alone ? afterwards : together).push(() => test(name, async (t) => {
    const context = await browser.newContext({ viewport: wide });
    t.after(() => context.close());
    context.setDefaultTimeout(patience);
    const page = await context.newPage(), tab = new Tab(page), faults: string[] = [];
    const own = [`${origin}/`, `${origin}/console/`, `${origin}/console/console.js`, `${origin}/console/console.css`, `${origin}/console/icon.svg`];
    context.on("request", (request) => {
      const url = request.url();
      if (!own.includes(url) && !url.startsWith(`${origin}/v1/`) && !url.startsWith(`blob:${origin}/`)) faults.push(`a request for ${url}`);
      if (url.includes("e2b_")) faults.push(`a key in ${url}`);
    });
    page.on("console", (message) => {
      const text = `${message.text()} ${message.location().url}`;
      if (["error", "warning"].includes(message.type()) && !tab.expected?.test(text)) faults.push(text);
    });
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => faults.push(`an alert: ${dialog.message()}`));
    try {
      await steps(tab, await newTenant(tenant));
    } catch (error) {
      console.log(faults, (await page.locator("body").ariaSnapshot()).slice(0, 5000));
      throw error;
    }
    assert.deepEqual(faults, []);
    assert.equal(await page.locator("marquee").count(), 0);
    assert.deepEqual(await context.cookies(), []);
  }));
}
