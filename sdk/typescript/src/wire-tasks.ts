// The bodies of the routes for tasks, as in wire.ts.

import type { Change, ErrorBody, Interruption, NewSandbox } from "./wire.js";

export interface Model {
  provider: "openai" | "openai-chat" | "anthropic";
  name: string;
  /** The default is the provider's own. */
  baseUrl?: string;
  /** The name of the tenant's secret that holds the key, whose domains must cover the host. */
  secret?: string;
}

/** Bounds on the work for each prompt. A field that is left out has the server's default. */
export interface TaskLimits {
  /** Replies of the model. */
  turns?: number;
  /** Input and output of all requests. */
  tokens?: number;
  /** The size at which the conversation is summarised. */
  contextTokens?: number;
  /** Of one reply. */
  outputTokens?: number;
}

export interface NewTask {
  /** It can stand for the id, and the same request with the same name goes on with the task. */
  name?: string;
  prompt: string;
  model: Model;
  instructions?: string;
  /** The default is all but `code`, which lets the model call its other tools from a script. */
  capabilities?: ("shell" | "filesystem" | "interpreter" | "code")[];
  /** Adds the capability `code`, with the tenant's MCP servers. */
  tools?: "mcp";
  /** Calls whose names fit one of these, with `*` and `?`, wait for approval. */
  ask?: string[];
  limits?: TaskLimits;
  /** The sandbox that is made for it, with its manifest and its policy. */
  sandbox?: NewSandbox;
}

export interface TaskResume {
  /** A follow-up to a completed task. */
  prompt?: string;
  model?: Model;
  limits?: TaskLimits;
}

/** A listing has only the fields up to `created`. */
export interface Task {
  id: string;
  name?: string;
  status: "running" | "completed" | "interrupted" | "unfinished";
  /** The id of the sandbox that has its files. */
  sandbox?: string;
  created: string;
  /** The latest. The answer, the changes and the usage count from there. */
  prompt?: string;
  answer?: string;
  /** Why its last run stopped, if that is known. */
  error?: ErrorBody;
  interruptions?: Interruption[];
  changes?: Change[];
  /** How many changes are left out. */
  moreChanges?: number;
  usage?: { turns: number; inputTokens: number; outputTokens: number };
}

/** Skip the types that you do not know. */
export interface TaskEvent {
  type: "start" | "text" | "reply" | "call" | "result" | "retry" | "compaction" | "restore" | "end" | "error" | "ping";
  task?: Task;
  text?: string;
  /** Its arguments are as the model wrote them, and so perhaps not JSON. */
  call?: { id: string; name: string; arguments: string };
  output?: { text: string; isError?: boolean };
  error?: ErrorBody;
}
