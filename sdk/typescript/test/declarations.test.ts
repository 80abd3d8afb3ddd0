import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { jsonSchema, tool } from "ai";
import ts from "typescript";
import { z } from "zod";
import { codeMode } from "@paddock-sandbox/sdk/ai";

const Tree = z.object({
  name: z.string(),
  get children() {
    return z.array(Tree).optional();
  },
});

test("the declarations are TypeScript that takes good calls and refuses bad ones", () => {
  const execute = (): any => 1;
  const description = String(codeMode({
    new: tool({ description: "Ends */ early,\nor tries to.", inputSchema: Tree, outputSchema: z.object({ id: z.string() }), execute }),
    "find-all": tool({
      inputSchema: z.object({ kind: z.enum(["a", "b"]), at: z.tuple([z.number(), z.string()]).nullable(), "x y": z.record(z.string(), z.boolean()).optional() }),
      outputSchema: z.date(),
      execute,
    }),
    raw: tool({ inputSchema: jsonSchema({ type: "object", properties: { n: { $ref: "#/$defs/n" } }, $defs: { n: { type: ["integer", "null"] } } }), execute }),
  }).description);
  writeFileSync("declared.mts", `${description.slice(description.search(/^(type|declare) /m))}
    (await tools.new({ name: "a", children: [{ name: "b" }] })).id.toUpperCase();
    await tools["find-all"]({ kind: "a", at: [1, "x"], "x y": { k: true } });
    await tools["find-all"]({ kind: "b", at: null });
    await tools.raw();
    await tools.raw({ n: null });
    ${[`new({ name: "a", children: [{}] })`, `new()`, `find-all({ kind: "c", at: null })`, `find-all({ kind: "a", at: [1, 2] })`, `raw({ n: "1" })`]
      .map((call) => `// @ts-expect-error\ntools${call.replace(/^[\w-]+/, '["$&"]')};`).join("\n")}
    export {};`);
  const program = ts.createProgram(["declared.mts"], { strict: true, module: ts.ModuleKind.NodeNext, lib: ["lib.es5.d.ts", "lib.es2015.promise.d.ts"], types: [], skipLibCheck: true });
  assert.deepEqual(ts.getPreEmitDiagnostics(program).map((d) => ts.flattenDiagnosticMessageText(d.messageText, "\n")), [], description);
});
