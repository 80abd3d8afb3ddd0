import { asSchema, jsonSchema, type InferToolInput, type JSONValue, type Tool, type ToolExecutionOptions, type ToolSet } from "ai";
import { Paddock } from "./client.js";
import { declare } from "./declare.js";
import { hasCode, PaddockError, RunError } from "./errors.js";
import type { ErrorHandler } from "./host.js";
import { isPlain } from "./json.js";
import { giveUp, onlyApprovals, unanswered, type RunResult } from "./runs.js";
import { hostFunction, type ToolApproval } from "./toolset.js";
import type { Interruption, Run, RunLimits, Verdict } from "./wire.js";

/** A call that waits for a person. */
export interface ApprovalRequest {
  /** Its id in the inbox. */
  approvalId: string;
  toolName: string;
  /** As the tool will get it. */
  input: JSONValue;
}

export interface CodeModeOptions<Tools extends ToolSet> {
  /** The default is the server and key that the environment names. */
  client?: Paddock;
  limits?: RunLimits;
  /** Takes the place of a tool's `needsApproval`. The `toolApproval` of generateText does not see these tools. */
  toolApproval?: { [Name in keyof Tools]?: ToolApproval<InferToolInput<Tools[Name]>, ContextOf<Tools[Name]>> };
  /** Answers an approval, or returns nothing to leave it in the inbox. The signal aborts once no answer is needed. */
  onApproval?: (request: ApprovalRequest, options: { signal: AbortSignal }) => Decision | PromiseLike<Decision>;
  /** Sends the answers of `onApproval`, so its key must be able to approve. The default is `client`. */
  approver?: Paddock;
  onError?: ErrorHandler;
}

type Decision = boolean | Verdict | void;

/** "interrupted" is only ever a preliminary result, for a user interface. The model gets one of the others. */
export type CodeModeOutput =
  | { status: "completed"; value: JSONValue; logs: string[] }
  | { status: "failed"; error: { code: string; message: string; line?: number }; logs: string[]; calls: { toolName: string; status: string }[] }
  | { status: "interrupted"; approvals: ApprovalRequest[] };

type ContextOf<T> = T extends Tool<any, any, infer Context> ? (string extends keyof Context ? never : keyof Context extends never ? never : Context) : never;

/** The contexts of those tools that have one, by name. */
type Contexts<Tools> = { [Name in keyof Tools as [ContextOf<Tools[Name]>] extends [never] ? never : Name]: ContextOf<Tools[Name]> };

const instructions = `Runs a JavaScript or TypeScript program that calls the tools below, and gives back its result.
- Write the body of an async function. Await every call, and use Promise.all for independent ones.
- Do the whole task in one program, and return only what you need: you see just the returned value and console output. Nothing is kept between programs.
- Pass plain JSON data. Results are data already, with no need for JSON.parse. A failed call throws. If a result is typed any, look at a sample before relying on its shape.
- A call may wait for a person's approval. If they refuse, it throws a DeniedError: do not try it again.
- Integers beyond 2^53 are bigints. Pass them on as they are.
- There is no fetch, require, import, Buffer or process. URL, TextEncoder, atob, structuredClone, crypto.randomUUID, Intl and timers exist.`;

/**
 * Returns one tool with which a model runs a program that calls `tools`.
 *
 * A run lives within one execution of that tool, and the model supplies nothing but code.
 * So it has no way to name a run, or to answer an approval.
 */
export function codeMode<Tools extends ToolSet>(tools: Tools, options: CodeModeOptions<Tools> = {}): Tool<{ code: string }, CodeModeOutput, Contexts<Tools>> {
  const { client = new Paddock(), approver = client, toolApproval = {}, limits, onApproval, onError } = options;
  const entries = Object.entries(tools) as [string, Tool][];
  check(entries, toolApproval);
  const signatures = entries.map(([name, tool]) => ({ name, tool, input: inputOf(name, tool), output: outputOf(tool) }));
  const describe = (outer: { context?: unknown }) =>
    `${instructions}\n\n${declare(signatures.map(({ tool: { description }, ...rest }) => ({
      ...rest,
      description: typeof description === "function" ? description({ ...outer, context: own(outer.context, rest.name) }) : description,
    })))}`;

  /** Returns when every approval has an answer, from the callback or from the inbox. */
  async function settle(runId: string, requests: ApprovalRequest[], outer?: AbortSignal): Promise<void> {
    const done = new AbortController();
    const signal = AbortSignal.any(outer ? [outer, done.signal] : [done.signal]);
    async function ask(): Promise<void> {
      for (const request of requests) {
        const decision = await (async () => onApproval?.(request, { signal }))().catch((cause: unknown) => {
          throw new Error("the application failed to ask for approval", { cause }); // The model reads this message.
        });
        if (signal.aborted) return;
        if (decision === undefined) continue;
        await approver.approvals.answer(request.approvalId, typeof decision === "boolean" ? { approved: decision } : decision, { signal }).catch((error: unknown) => {
          if (!hasCode(error, "not_found", "conflict")) throw error; // Someone else was first.
        });
      }
    }
    const answered = client.runs.wait(runId, { signal });
    try {
      await Promise.race([answered, ask().then(() => answered)]);
    } finally {
      done.abort();
    }
  }

  async function* execute({ code }: { code: string }, outer: ToolExecutionOptions<unknown>): AsyncGenerator<CodeModeOutput> {
    const functions = entries.map(([name, tool]) =>
      [name, hostFunction(tool, own(toolApproval, name) as ToolApproval<unknown, unknown>, { ...outer, context: own(outer.context, name) })] as const);
    const host = { hostFunctions: { tools: Object.fromEntries(functions) }, signal: outer.abortSignal, onError };
    let run = await outcome(client.run({ ...host, source: code, limits }));
    try {
      while (run.status === "interrupted" && !run.error) {
        if (!onlyApprovals(run)) throw new PaddockError("invalid", "a tool interrupted the run with something other than an approval");
        const approvals = run.interruptions!.filter(unanswered).map(requestOf);
        yield { status: "interrupted", approvals };
        await settle(run.runId, approvals, outer.abortSignal);
        run = await outcome(client.resume({ ...host, runId: run.runId }));
      }
    } finally {
      // Nobody could act on its approvals now.
      if (run.status === "interrupted") await giveUp(client.runs, run.runId);
    }
    yield outputFor(run);
  }

  return {
    description: entries.some(([, tool]) => typeof tool.description === "function") ? describe : describe({}),
    inputSchema,
    execute,
  } as unknown as Tool<{ code: string }, CodeModeOutput, Contexts<Tools>>;
}

const inputSchema = jsonSchema<{ code: string }>(
  { type: "object", properties: { code: { type: "string", description: "The program, in JavaScript or TypeScript." } }, required: ["code"], additionalProperties: false },
  {
    validate: (value) => isPlain(value) && typeof value.code === "string" && Object.keys(value).length === 1
      ? { success: true, value: { code: value.code } }
      : { success: false, error: new TypeError("the input must be {code: string}") },
  },
);

function check(entries: [string, Tool][], toolApproval: unknown): void {
  for (const [name, tool] of entries) {
    if (typeof tool.execute !== "function") throw new PaddockError("invalid", `the tool ${name} has no execute function, so a program cannot call it`);
    if (!/^[^.]+$/.test(name)) throw new PaddockError("invalid", `the name of the tool "${name}" is empty or has a dot`);
  }
  if (!isPlain(toolApproval)) throw new PaddockError("invalid", "toolApproval must be an object whose keys are the names of tools");
  const stray = Object.keys(toolApproval).find((key) => !entries.some(([name]) => name === key));
  if (stray !== undefined) throw new PaddockError("invalid", `toolApproval names ${stray}, which is not one of the tools`);
}

function inputOf(name: string, tool: Tool): unknown {
  const schema = asSchema(tool.inputSchema).jsonSchema;
  if ("then" in schema) throw new PaddockError("invalid", `the schema of the tool ${name} is a promise: await it first`);
  return schema;
}

function outputOf(tool: Tool): unknown {
  try {
    return tool.outputSchema && asSchema(tool.outputSchema).jsonSchema;
  } catch {
    return undefined; // The AI SDK never converts it, so it may have no JSON form.
  }
}

function own(object: unknown, key: string): unknown {
  return typeof object === "object" && object !== null && Object.hasOwn(object, key) ? Reflect.get(object, key) : undefined;
}

/** The model is told of a failure, and can read any value in the server's display form. */
async function outcome(result: Promise<RunResult>): Promise<Run> {
  try {
    return { stats: null, ...(await result) };
  } catch (error) {
    if (error instanceof RunError) return error.run;
    throw error;
  }
}

const toolName = (name: string) => name.replace(/^tools\./, "");

/** A tool that calls `requireApproval` itself has details of its own, and then the input is as the program gave it. */
function requestOf({ approval, function: name, arguments: given, payload }: Interruption): ApprovalRequest {
  const input = own(own(payload, "details"), "input");
  return { approvalId: approval!, toolName: toolName(name), input: forModel(input === undefined ? own(given, "0") : input) };
}

function outputFor({ error, value, logs, calls }: Run): CodeModeOutput {
  const lines = logs.map((log) => log.text);
  if (!error) return { status: "completed", value: forModel(value), logs: lines };
  const { code, name, message, line } = error;
  return {
    status: "failed",
    error: { code, message: name ? `${name}: ${message}` : message, ...(line ? { line } : {}) },
    logs: lines,
    // What took effect must not be tried again.
    calls: calls.map((call) => ({ toolName: toolName(call.function), status: call.status })),
  };
}

/** Messages pass through JSON.stringify, so a bigint goes as its digits. */
function forModel(value: unknown): JSONValue {
  return JSON.parse(JSON.stringify(value ?? null, (_key, item: unknown) => (typeof item === "bigint" ? String(item) : item)));
}
