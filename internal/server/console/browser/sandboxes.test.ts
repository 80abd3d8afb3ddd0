import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import type { Caller } from "./server.ts";
import { markup, scenario, until, type Tab } from "./tab.ts";

const stateOf = async (who: Caller, name: string) => (await who.call<{ state: string }>(`GET /sandboxes/${name}`)).state;

async function open(tab: Tab, admin: Caller, view: string, setup: string, spec = {}): Promise<void> {
  await admin.call("POST /sandboxes", { name: "analyst", ...spec });
  await admin.sh("analyst", setup);
  await tab.enter(admin, `sandboxes/analyst/${view}`);
}

scenario("a sandbox's life, and looking wakes nothing", async (tab, admin) => {
  const { page } = tab, title = page.locator("h1");
  await tab.enter(admin, "sandboxes");
  await tab.sees("No sandboxes yet");
  await tab.view("sandboxes-empty");
  tab.expected = /400.*\/v1\/sandboxes$/;
  await tab.press("New sandbox");
  await page.getByLabel("Name").fill(markup);
  await tab.press("Create");
  await tab.sees(/name/, tab.role("dialog").getByRole("alert"));
  await page.getByLabel("Name").fill("first");
  await tab.confirm("Create");
  await tab.sees(/first\s*running/, title);
  await admin.sh("first", "echo kept > note");
  await tab.press("Fork");
  await page.getByLabel("Name").fill("second");
  await tab.confirm("Fork");
  await tab.sees(/second\s*running/, title);
  assert.equal(await admin.sh("second", "cat note"), "kept\n");
  await tab.press("Pause");
  await tab.sees(/second\s*paused/, title);

  await title.getByRole("link").click();
  await tab.sees(/second\s*paused/, tab.role("row"));
  await tab.view("sandboxes");
  await tab.role("link", "second").click();
  await tab.tabTo(tab.role("tab", "Terminal"));
  for (const text of ["Reading its files wakes it", "Reading its files wakes it", /Roll back|No snapshots/, "deny-all", "Live"]) {
    await page.keyboard.press("ArrowRight");
    await tab.sees(text, tab.role("tabpanel"));
  }
  assert.equal(await stateOf(admin, "second"), "paused");
  await tab.press("Resume");
  await tab.sees(/second\s*running/, title);
  assert.equal(await stateOf(admin, "second"), "running");
  await tab.press("Pause");
  await tab.sees(/second\s*paused/, title);
  await tab.role("tab", "Files").click();
  await tab.press("Wake it");
  await tab.sees("note", tab.role("list", "Files"));

  tab.expected = /404.*\/v1\/sandboxes\//;
  await tab.press("Delete");
  await tab.confirm("Delete");
  await tab.role("link", "first").waitFor();
  assert.equal(await tab.role("link", "second").count(), 0);
  await page.goBack();
  await tab.sees("There is no such sandbox");
});

scenario("the command line streams, stops, remembers and stays bounded", async (tab, admin) => {
  const line = tab.role("textbox", "Command"), output = tab.role("log", "Output");
  const type = async (command: string) => {
    await tab.role("button", "Stop").waitFor({ state: "hidden" });
    await line.fill(command);
    await line.press("Enter");
  };
  await open(tab, admin, "terminal", `mkdir data; printf '\\033]0;title\\007\\033[32mgreen\\033[0m 10%%\\n5%%\\r99%%\\n${markup}\\342\\200\\256\\377\\n' > data/log`);
  await type("cd data");
  await type("ls -l --color; cat log; echo oops >&2; exit 3");
  await tab.sees("exit 3 ·", output);
  assert.ok((await output.innerText()).includes(`green 10%\n99%\n${markup}‹U+202E›\ufffd\n`), await output.innerText());
  assert.equal(await output.locator(".c2").textContent(), "green");
  await tab.view("terminal");

  const sleeping = async () => (await admin.sh("analyst", "cat /proc/[0-9]*/comm 2>/dev/null; true")).includes("sleep");
  await type("echo $((6 * 7))nd; sleep 600");
  await tab.sees("42nd", output);
  await until("the command has begun", sleeping);
  await tab.press("Stop");
  await until("the command has ended", async () => !(await sleeping()));
  await line.press("ArrowUp");
  await line.press("ArrowUp");
  assert.match(await line.inputValue(), /^ls -l/);

  await type("head -c 2000000 /dev/zero | tr '\\0' x; yes");
  await tab.sees(/Not kept: [\d,]{6,} earlier lines/, output);
  await line.press("Control+c");
  await tab.sees(/stopped$/, output);
  assert.ok(await output.evaluate((element) => element.querySelectorAll(".line").length <= 2001 && element.textContent.length < 500_000));
});

scenario("files are shown inertly, uploaded and downloaded", async (tab, admin) => {
  const { page } = tab, preview = tab.role("region", "Preview");
  const choose = (name: string) => tab.role("list", "Files").getByRole("button", { name }).click();
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>`, odd = `${markup} &#?%.html`;
  await page.addInitScript(() => {
    const make = URL.createObjectURL;
    URL.createObjectURL = (blob) => {
      if (!/^(image\/png|application\/octet-stream)$/.test((blob as Blob).type)) throw new Error("a blob that is neither an image nor plain bytes");
      return make(blob);
    };
  });
  await open(tab, admin, "files", `mkdir out; echo '${svg}' > fake.png; echo '${markup}' > '${odd}'; touch 'gpj\u202e.exe'; mkfifo pipe; head -c 9 /dev/zero > zeros; seq 300000 > out/long.txt`);
  await choose("fake.png");
  await tab.sees(svg, preview);
  assert.equal(await preview.locator("img").count(), 0);
  await choose("gpjU+202E.exe");
  await tab.sees("This file is empty", preview);
  await choose("pipe");
  await tab.sees("not a regular file", preview);
  await choose("zeros");
  await tab.sees("not text", preview);
  await choose(odd);
  await tab.sees(markup, preview.locator(".code"));
  await tab.view("files");
  const [download] = await Promise.all([page.waitForEvent("download"), tab.press("Download")]);
  assert.equal(await readFile(await download.path(), "utf8"), markup + "\n");

  await choose("out");
  await choose("long.txt");
  await tab.sees("Only the first 1 MiB is here", preview);
  const upload = async (buffer: Buffer) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), tab.press("Upload")]);
    await chooser.setFiles({ name: "chart.txt", mimeType: "text/plain", buffer });
  };
  await upload(await page.screenshot({ clip: { x: 0, y: 0, width: 200, height: 220 } }));
  await choose("chart.txt");
  await until("the image is drawn", () => preview.getByRole("img").evaluate((image: HTMLImageElement) => image.naturalWidth === 200));
  await tab.view("image");
  await upload(Buffer.from("new"));
  await tab.confirm("Replace");
  assert.equal(await admin.sh("analyst", "cat out/chart.txt"), "new");
});

scenario("changes and snapshots", async (tab, admin) => {
  const { page } = tab, diff = tab.role("group", "Diff");
  await open(tab, admin, "snapshots", "printf 'one\\ntwo\\n' > notes.txt; touch old");
  await tab.press("Take a snapshot");
  await tab.sees("kept", tab.role("row"));
  await admin.sh("analyst", `printf 'one\\nthree\\n' > notes.txt; rm old; echo '${markup}' > '${markup}'`);
  await tab.role("tab", "Changes").click();
  await tab.sees(/notes\.txt\s*added/, tab.role("listitem"));
  await page.getByLabel("Compare with").selectOption({ index: 1 });
  await tab.sees(/notes\.txt\s*changed/, tab.role("listitem"));
  await tab.sees(/old\s*deleted/, tab.role("listitem"));
  await tab.sees("-two+three", diff);
  await tab.sees(`+${markup}`, diff);
  await tab.view("changes");

  await tab.role("tab", "Snapshots").click();
  const kept = tab.role("row").filter({ hasText: "kept" });
  await tab.press("Roll back", kept.last());
  await tab.confirm("Roll back");
  assert.equal(await admin.sh("analyst", "cat notes.txt; touch later"), "one\ntwo\n");
  await tab.press("Fork", kept.last());
  await page.getByLabel("Name").fill("copy");
  await tab.confirm("Fork");
  await tab.sees("copy", page.locator("h1"));
  assert.equal(await admin.sh("copy", "ls"), "notes.txt\nold\n");

  await admin.sh("analyst", "touch last");
  await admin.call("POST /sandboxes/analyst/snapshots");
  await page.goBack();
  const doomed = await kept.last().locator("code").innerText();
  await tab.view("snapshots");
  await tab.press("Delete the snapshot", kept.last());
  await tab.confirm("Delete");
  await tab.role("row").filter({ hasText: doomed }).waitFor({ state: "detached" });
  assert.ok(!JSON.stringify(await admin.call("GET /snapshots")).includes(`"id":"${doomed}`));
});

scenario("the policy is edited, and a redacted value is never sent back", async (tab, admin) => {
  const editor = tab.role("textbox", "Policy"), stored = async () => JSON.stringify(await admin.call("GET /sandboxes/analyst/policy"));
  const rules = [{ match: { method: ["POST"] }, transform: [{ headers: { Authorization: "Bearer a-made-up-value" } }] }];
  let puts = 0;
  tab.page.on("request", (request) => request.method() === "PUT" && puts++);
  await open(tab, admin, "policy", "true", { policy: { allow: { "api.example.com": rules } } });
  assert.match(await editor.inputValue(), /"Authorization": "<redacted>"/);
  await tab.press("Apply");
  await tab.sees("holds <redacted> in place of a value", tab.role("alert"));
  await tab.view("policy");
  assert.equal(puts, 0);

  tab.expected = /400.*\/policy/;
  await editor.fill("allow: [pypi.org]\nalow: []");
  await editor.press("ControlOrMeta+Enter");
  await tab.sees(/not changed.*alow/, tab.role("alert"));
  await tab.sees("alow", tab.page.locator(".faulty"));
  assert.doesNotMatch(await stored(), /pypi/);
  await editor.fill("allow:\n  pypi.org:\n    - {match: {method: [POST]}, ask: true}");
  await tab.press("Apply");
  await tab.sees("The policy is in force");
  await tab.sees("pypi.org", tab.page.locator(".notice.wait"));
  assert.match(await stored(), /pypi\.org/);

  await tab.role("tab", "Terminal").click();
  await admin.call("PUT /sandboxes/analyst/policy", { policy: "deny-all" });
  await tab.role("tab", "Policy").click();
  await until("the other's policy shows", async () => (await editor.inputValue()).includes("deny-all"));
});
