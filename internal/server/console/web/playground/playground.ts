import type { Session } from "../api/session.ts";
import type { List, Toolset } from "../api/types.ts";
import type { Waiting } from "../inbox/waiting.ts";
import { button } from "../ui/button.ts";
import { code } from "../ui/code.ts";
import { ask } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { Editor, submitKeys } from "../ui/editor.ts";
import { keptScript } from "../ui/kept.ts";
import { bar, page, select } from "../ui/parts.ts";
import { load } from "../ui/states.ts";
import { examples } from "./examples.ts";
import { outcome } from "./outcome.ts";

function functions({ client, signal }: Session): HTMLElement {
  const declarations = h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Declarations" });
  void load(declarations, signal, async () => {
    const { items } = await client.get<List<Toolset>>("/toolsets", signal);
    return code(items.find((toolset) => toolset.name === "demo")?.declarations ?? "", "script");
  });
  return h("details", { class: "card functions", open: true },
    h("summary", "bar", h("h2", "", "Functions"), h("span", "hint", "A demo shop: all that the script can reach")), declarations);
}

export function playground(session: Session, waiting: Waiting): HTMLElement {
  const choice = select([["", "Your script"], ...examples.map(({ title }): [string, string] => [title, title])], "Example");
  choice.options[0]?.toggleAttribute("hidden");
  const exampleOf = (text: string) => examples.find(({ source }) => source === text)?.title ?? "";
  const changed = (text: string) => {
    keptScript.set(text);
    choice.value = exampleOf(text);
  };
  const editor: Editor = new Editor("Script", "script", () => runs.run(), changed);
  const runs = outcome(session, waiting, editor);
  changed((editor.text = keptScript.get() ?? examples[0]?.source ?? ""));

  choice.addEventListener("change", async () => {
    const source = examples.find(({ title }) => title === choice.value)?.source ?? "";
    const own = editor.text.trim() !== "" && !exampleOf(editor.text);
    if (!own || await ask({ title: "Replace your script?", content: h("p", "", "The example takes its place."), verb: "Replace", action: async () => {} })) editor.text = source;
    changed(editor.text);
  });
  const runner = button(["Run", h("kbd", { "aria-hidden": "true" }, submitKeys)], { kind: "primary", icon: "play" }, runs.run);
  return page("Playground", "Run JavaScript or TypeScript as an agent would, in a fresh heap with no way out but its functions.", null,
    h("div", "split playground", h("div", "card script", bar(choice, runner), editor.element), runs.element, functions(session)));
}
