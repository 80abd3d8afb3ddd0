// The bodies of the REST API, as far as the console reads them. See internal/api.

import type { Raw } from "../text/json.ts";

export type Role = "agent" | "approver" | "admin" | "operator";

export interface List<T> { items: T[]; next?: string }
export interface Fault { code: string; message: string }
export interface Key { id: string; name: string; tenant: string; role: Role; created: string; key?: string }
export interface Secret { name: string; domains: string[]; ask?: boolean; updated: string }
export interface Toolset { name: string; declarations: string }

export interface Run {
  runId: string;
  status: "completed" | "failed" | "interrupted";
  value?: Raw;
  error?: RunError;
  interruptions?: Interruption[];
  logs: { level: string; text: string }[];
  calls: Call[];
  stats: { durationMs?: number; peakMemoryBytes?: number } | null;
}

export interface RunError extends Fault { name?: string; stack: string; line?: number; column?: number }
export interface Interruption { id: string; function: string; arguments: Raw; approval?: string; answer?: Raw }

export interface Call {
  id: number;
  function: string;
  arguments: Raw;
  status: string;
  value?: Raw;
  error?: { name: string; message: string };
  startMs: number;
  durationMs: number;
  replayed?: boolean;
  omitted?: boolean;
}

export interface Approval {
  id: string;
  kind: "script" | "egress" | "task";
  run?: string;
  task?: string;
  sandbox?: string;
  function: string;
  arguments: Raw;
  payload: Raw;
  source?: string;
  created: string;
  expires: string;
}

export interface Sandbox {
  id: string;
  name?: string;
  state: "running" | "paused" | "stopped";
  image?: string;
  limits: { memoryBytes?: number; cpus?: number };
  created: string;
  expires?: string;
  onExpiry: "pause" | "delete";
  notices?: string[];
}

export interface Exit { exitCode: number; durationMs: number; message?: string }
export interface Output { type: string; text?: string; base64?: string; exit?: Exit }
export interface Entry { name: string; type: "file" | "directory" | "symlink" | "other"; size: number; modified: string; target?: string }
export interface Change { path: string; kind: "added" | "changed" | "deleted"; type: Entry["type"]; size: number }
export interface Snapshot { id: string; time: string; pinned: boolean; entries: number; bytes: number }
export interface Policy { policy: Raw; warnings?: string[] }
export interface AuditLine { type: string; record?: { cursor: string; time: string; detail?: Raw } }
