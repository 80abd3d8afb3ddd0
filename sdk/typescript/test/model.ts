import { convertArrayToReadableStream, MockLanguageModelV4 } from "ai/test";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** Returns a model that calls the tool `execute`, and then says "Done." */
export function modelThatCalls(input: object): MockLanguageModelV4 {
  const call = { type: "tool-call", toolCallId: "call-1", toolName: "execute", input: JSON.stringify(input) } as const;
  const finishReason = { unified: "tool-calls", raw: undefined } as const;
  return new MockLanguageModelV4({
    doGenerate: [
      { content: [call], finishReason, usage, warnings: [] },
      { content: [{ type: "text", text: "Done." }], finishReason: { unified: "stop", raw: undefined }, usage, warnings: [] },
    ],
    doStream: { stream: convertArrayToReadableStream([call, { type: "finish", finishReason, usage }]) },
  });
}
