// What an approval would let happen.

import type { Approval } from "../api/types.ts";
import { brief } from "../text/format.ts";
import { callText, type Raw } from "../text/json.ts";
import { hasUnseen } from "../text/visible.ts";
import { code } from "../ui/code.ts";
import type { Child } from "../ui/dom.ts";
import { notice, part } from "../ui/parts.ts";

/** The firewall writes this, and it holds no number, so JSON.parse loses nothing. */
interface Held { method: string; url: string; headers?: Record<string, string>; body?: string; bodyBase64?: string; bodyTruncated?: boolean }

/** A script can name a function as it likes, so only the kind says that this is the firewall's. */
const heldOf = (approval: Approval) => (approval.kind === "egress" ? (JSON.parse(approval.arguments) as Held[])[0] : undefined);

const unseenNotice = (text: string) => hasUnseen(text) &&
  notice("wait", "This holds characters that are invisible or that change the direction of text. Each is shown by its number.");

/** One line for a list. */
export function summary(approval: Approval): { title: string; detail: string } {
  const held = heldOf(approval);
  if (held) return { title: brief(`${held.method} ${held.url.split("/")[2] ?? ""}`), detail: brief("/" + held.url.split("/").slice(3).join("/")) };
  return { title: brief(approval.function), detail: brief(callText("", approval.arguments).slice(1, -1).replace(/\n */g, " ")) };
}

export function exactCall(name: string, args: Raw): Child {
  const text = callText(name, args);
  return [unseenNotice(text), code(text, "json")];
}

export function exactRequest(approval: Approval): Child {
  const held = heldOf(approval);
  if (!held) return part("This call will run", exactCall(approval.function, approval.arguments));
  const headers = Object.entries(held.headers ?? {});
  const head = [`${held.method} ${held.url}`, ...headers.map(([name, value]) => `${name}: ${value}`)].join("\n");
  return [
    part("This request will be sent", unseenNotice(head + (held.body ?? "")), code(head, "plain", true),
      headers.some(([name]) => name.toLowerCase() === "upgrade") && notice("wait", "Approving a WebSocket approves all its messages.")),
    held.body && part("Body", code(held.body, "plain", true)),
    held.bodyBase64 && part("Body, in base64 because it is not text", code(held.bodyBase64, "plain")),
    held.bodyTruncated && notice("wait", "The body is longer than this. Only its first 64 KiB can be shown, but all of it will be sent."),
  ];
}
