// The tools of the AI SDK as host functions.

import { asSchema, type FlexibleSchema, type ModelMessage, type Tool, type ToolApprovalStatus, type ToolExecutionOptions } from "ai";
import { VisibleError } from "./errors.js";
import { denial, getHostFunctionContext, visibly, type HostFunction } from "./host.js";
import { decode, refusal } from "./json.js";

/** Decides on one tool's calls, as an entry of the AI SDK's `toolApproval` does. */
export type ToolApproval<Input, Context> =
  | ToolApprovalStatus
  | ((input: Input, options: { toolCallId: string; messages: ModelMessage[]; toolContext: Context }) => ToolApprovalStatus | PromiseLike<ToolApprovalStatus>);

/** Returns a host function for one execution of the outer tool, whose options hold this tool's context. */
export function hostFunction(tool: Tool, approval: ToolApproval<unknown, unknown>, outer: ToolExecutionOptions<unknown>): HostFunction {
  // A call that has asked keeps its input, so what runs is what was shown, and no second opinion can undo a denial.
  const asked = new Map<string, unknown>();
  return async (raw: unknown = {}, ...extra: unknown[]) => {
    const call = getHostFunctionContext();
    if (extra.length > 0) throw new VisibleError(`${call.function} takes one argument`, { name: "TypeError" });
    const options = {
      ...outer,
      toolCallId: `${outer.toolCallId}_${call.idempotencyKey}`,
      abortSignal: call.signal,
      context: await validate(tool.contextSchema, outer.context),
    };
    let input = asked.get(call.idempotencyKey);
    if (!asked.has(call.idempotencyKey)) {
      input = await validate(tool.inputSchema, raw, (error) => new VisibleError(`${call.function}: ${faults(error)}`, { name: "TypeError" }));
      const status = await decide(tool, approval, input, options);
      if (status.type === "denied") throw denial(call.function, status.reason);
      if (status.type !== "approved" && status.type !== "not-applicable") asked.set(call.idempotencyKey, input);
    }
    if (asked.has(call.idempotencyKey)) call.requireApproval({ input: asJson(input) });
    call.signal.throwIfAborted();
    const result = await last(tool.execute!(input, options), call.signal);
    return visibly(call.function, () => asJson(result));
  };
}

async function decide(tool: Tool, approval: ToolApproval<unknown, unknown>, input: unknown, options: ToolExecutionOptions<unknown>): Promise<{ type: string; reason?: string }> {
  const { toolCallId, messages, context } = options;
  if (approval === undefined || approval === null) {
    const needed = typeof tool.needsApproval === "function" ? await tool.needsApproval(input, { toolCallId, messages, context }) : tool.needsApproval;
    return { type: needed ? "user-approval" : "not-applicable" };
  }
  const status = typeof approval === "function" ? await approval(input, { toolCallId, messages, toolContext: context }) : approval;
  return typeof status === "object" ? status : { type: status ?? "not-applicable" };
}

async function validate(schema: FlexibleSchema | undefined, value: unknown, explain = (error: Error) => error): Promise<unknown> {
  const result = schema && (await asSchema(schema).validate?.(value));
  if (result && !result.success) throw explain(result.error);
  return result ? result.value : value;
}

function faults(error: Error): string {
  const issues = (error as { issues?: unknown }).issues;
  if (!Array.isArray(issues)) return error.message;
  return issues.map((issue: { path?: unknown[]; message: string }) => `${["input", ...(issue.path ?? [])].join(".")}: ${issue.message}`).join("; ");
}

/** A streaming tool's result is the last value that it yields. */
async function last(result: unknown, signal: AbortSignal): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) return result;
  let value: unknown;
  for await (value of result as AsyncIterable<unknown>) signal.throwIfAborted();
  return value;
}

/** Tools are written for a model, which would get their results through `toJSON`, so a program does too. */
function asJson(value: unknown): unknown {
  const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };
  const text = JSON.stringify(value, (key, item: unknown) => {
    if (item instanceof Map || item instanceof Set || (typeof item === "number" && !Number.isFinite(item))) {
      const what = typeof item === "number" ? String(item) : `a ${item.constructor.name}`;
      throw refusal(key ? `field ${key}` : "value", what);
    }
    return typeof item === "bigint" ? rawJSON(String(item)) : item;
  });
  return text === undefined ? undefined : decode(text);
}
