// The modules that need no page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Escapes } from "../web/sandboxes/escapes.ts";
import { highlight } from "../web/text/highlight.ts";
import { callText, parseBody, pretty, type Raw } from "../web/text/json.ts";
import { spelled } from "../web/text/visible.ts";

test("others' JSON keeps its digits, its order and its repeated keys", () => {
  const args = String.raw`[{"b":9007199254740993,"2":1e400,"b":"\"value\": \\","value":[]},{}]`;
  const body = parseBody<{ name: string; arguments: Raw; value: Raw; n: number }>(`{"name":"value","arguments":${args},"value": null,"n":1}`);
  assert.deepEqual(body, { name: "value", arguments: args, value: "null", n: 1 });
  assert.equal(callText("f", body.arguments), String.raw`f({
  "b": 9007199254740993,
  "2": 1e400,
  "b": "\"value\": \\",
  "value": []
},
{})`);
  assert.equal(pretty(String.raw`"\u003c\n\ud800"` as Raw), String.raw`"<\n\ud800"`);
  assert.equal(callText("f", "[]" as Raw), "f()");
  assert.ok(pretty(("[".repeat(5000) + "]".repeat(5000)) as Raw).length < 400_000);
});

test("unseen characters are named, and others are left alone", () => {
  assert.equal(spelled("a\u202eb\u200b\u00a0\u3164\u{e0041}\ud800\r\ufe0f"), "a‹U+202E›b‹U+200B›‹U+00A0›‹U+3164›‹U+E0041›‹U+D800›‹U+000D›‹U+FE0F›");
  assert.equal(spelled("Tomás 馬 🐴\t\n"), "Tomás 馬 🐴\t\n");
});

test("colours lose no text", () => {
  const text = "const a = `x\n${y}` /* open\n\"k\": 'v\\\r\n+ - @@ # \u2028\n\n";
  for (const language of ["script", "json", "yaml", "diff", "plain"] as const) {
    assert.equal(highlight(text, language).map((line) => line.map(([, piece]) => piece).join("")).join("\n"), text);
  }
});

test("escapes are read wherever the output is split", () => {
  const output = Buffer.from("a\x1b[1;31mé\x1b[0m\x1b]0;title\x07\x1b[2J\x1b]8;;x\x1b\\b\x1b(B\x1b[38;5;31mc");
  for (let at = 0; at <= output.length; at++) {
    const escapes = new Escapes();
    let seen = "";
    for (const chunk of [output.subarray(0, at), output.subarray(at)]) escapes.read(chunk, (text, style) => (seen += style ? `<${style}>${text}` : text));
    assert.equal(seen, "a<c1 bold>ébc", `split at ${at}`);
  }
});
