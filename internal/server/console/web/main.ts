// Decides between the sign-in form and the console.

import { Client, isFault, messageOf } from "./api/client.ts";
import type { Key } from "./api/types.ts";
import { shell } from "./shell.ts";
import { signIn } from "./signin.ts";
import { fill, h } from "./ui/dom.ts";
import { keptKey, keptScript } from "./ui/kept.ts";
import { loading } from "./ui/states.ts";
import { toasts } from "./ui/toast.ts";

const offline = h("div", { class: "offline", role: "alert", hidden: true }, h("span", "spinner"), "The server cannot be reached. Trying again…");
let current = new AbortController();

/** Ends all that the last screen was doing. */
function show(screen: (signal: AbortSignal) => HTMLElement): void {
  current.abort();
  current = new AbortController();
  offline.hidden = true;
  toasts.replaceChildren();
  document.title = "Paddock";
  fill(document.body, screen(current.signal), offline, toasts);
  document.querySelector<HTMLElement>("[autofocus]")?.focus();
}

function signOut(why?: string): void {
  keptKey.set(null);
  show(() => signIn(enter, why));
}

async function enter(secret: string): Promise<void> {
  if (!/^[!-~]+$/.test(secret)) throw new Error("This is not a key: a key has no spaces or special characters.");
  const { key } = await new Client(secret).get<{ key: Key }>("/me").catch((error: unknown) => {
    throw isFault(error, "unauthorized") ? new Error("The server does not know this key.") : error;
  });
  keptKey.set(secret);
  show((signal) => {
    const client = new Client(secret, {
      reached: (yes) => signal.aborted || (offline.hidden = yes),
      refused: () => signal.aborted || signOut("The key has been revoked. Sign in with another."),
    });
    return shell({ client, key, signal }, () => {
      keptScript.set(null);
      signOut();
    });
  });
}

/** Takes the key out of an address that ends in #key=KEY. */
function linkedKey(): string | null {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key !== null) history.replaceState(null, "", location.pathname);
  return key;
}

function start(secret: string | null): void {
  if (!secret) return signOut();
  show(() => loading());
  enter(secret).catch((error: unknown) => {
    if (isFault(error, "unreachable", "unavailable", "rate_limited")) show(() => signIn(enter, messageOf(error), secret));
    else signOut(messageOf(error));
  });
}

/** Anyone can send a link, and what is then typed here would go to the sender's tenant. */
function offerLinkedKey(): boolean {
  const key = linkedKey();
  if (key) show(() => signIn(enter, undefined, key, "This key came with the link. Sign in only if it is yours."));
  return Boolean(key);
}

addEventListener("hashchange", offerLinkedKey);
if (!offerLinkedKey()) start(keptKey.get());
