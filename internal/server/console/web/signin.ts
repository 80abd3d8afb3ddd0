import { messageOf } from "./api/client.ts";
import { fill, h } from "./ui/dom.ts";
import { brand, field, input, notice } from "./ui/parts.ts";
import { themeSwitch } from "./ui/theme.ts";

/** The form for a key. `why` says what brought the user here. */
export function signIn(enter: (key: string) => Promise<void>, why?: string, known = "", caution?: string): HTMLElement {
  const key = input({ type: "password", required: true, autofocus: true, maxlength: 1000, placeholder: "e2b_…" });
  key.value = known;
  const problem = h("div", "problem", why && notice("bad", why));
  const submit = h("button", "button primary", "Sign in");
  const form = h("form", "card", h("h1", "", "Sign in"),
    field("API key", key, caution ?? "It stays in this tab until you close it or sign out."), problem, submit);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.ariaBusy = "true";
    await enter(key.value.trim()).catch((error: unknown) => fill(problem, notice("bad", messageOf(error))));
    submit.ariaBusy = null;
  });
  return h("main", "signin", brand(), form,
    h("p", "hint", h("code", "", "paddock serve"), " shows the first key when it first starts."), themeSwitch());
}
