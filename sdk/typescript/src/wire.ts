// The bodies of the REST API, under their names in the OpenAPI document.
// A test compares each with the server's. Times are RFC 3339 text.

export interface ErrorBody {
  code: string;
  message: string;
}

/** Content that is text if it is UTF-8. At most one field is set. */
export interface Bytes {
  text?: string;
  base64?: string;
}

/** Bounds on a script. A field that is left out has the server's default. */
export interface RunLimits {
  timeoutMs?: number;
  memoryBytes?: number;
  /** Calls of host functions. */
  calls?: number;
}

export interface NewRun {
  /** The body of an async function, in JavaScript or TypeScript. */
  source: string;
  /** It becomes the global `input`. */
  input?: unknown;
  /** The server's own functions that it can call. The default is none. */
  tools?: "demo" | "mcp";
  /** Calls whose names fit one of these, with `*` and `?`, wait for approval. */
  ask?: string[];
  limits?: RunLimits;
}

export interface Resume {
  /** By the id of the interruption. Only a key that may approve can answer an approval. */
  answers?: Record<string, unknown>;
  /** More rules. None can be removed. */
  ask?: string[];
  limits?: RunLimits;
}

/** All that is known of a run. */
export interface Run {
  runId: string;
  status: "completed" | "failed" | "interrupted";
  value?: unknown;
  /** Why it failed or, if it is interrupted, why the last attempt to go on stopped. */
  error?: RunFailure;
  interruptions?: Interruption[];
  logs: Log[];
  calls: Call[];
  stats: unknown;
}

/** Why a run failed. The stack and the position are the program's. */
export interface RunFailure {
  code: string;
  name?: string;
  message: string;
  stack: string;
  line?: number;
  column?: number;
}

/** A call that waits for an answer. */
export interface Interruption {
  id: string;
  function: string;
  arguments: unknown;
  payload: unknown;
  /** Its id in the inbox, if it is an approval. */
  approval?: string;
  /** What was answered in the inbox. */
  answer?: unknown;
}

/** One call of a console method. */
export interface Log {
  level: string;
  text: string;
}

/** One call of a host function. */
export interface Call {
  id: number;
  function: string;
  arguments: unknown;
  status: "completed" | "failed" | "canceled" | "skipped" | "interrupted" | "unknown";
  value?: unknown;
  error?: Thrown;
  startMs: number;
  durationMs: number;
  /** It was made before a pause, and not again. */
  replayed?: boolean;
  /** Its arguments and outcome are left out, since earlier calls fill the answer. */
  omitted?: boolean;
}

export interface Thrown {
  name: string;
  message: string;
}

/** The reply to an interruption. */
export interface Answer {
  payload: unknown;
  value: unknown;
}

export interface Message {
  type: "run" | "resume" | "call" | "cancel" | "return" | "throw" | "interrupt" | "result" | "error";
  run?: NewRun;
  runId?: string;
  resume?: Resume;
  functions?: { name: string; sync?: boolean; idempotent?: boolean }[];
  id?: number;
  function?: string;
  arguments?: unknown;
  idempotencyKey?: string;
  answers?: Answer[];
  value?: unknown;
  thrown?: Thrown;
  result?: Run;
  error?: ErrorBody;
}

/** A call of a script or a task, or a request of a sandbox, that waits for a person. */
export interface Approval {
  id: string;
  kind: "script" | "egress" | "task";
  run?: string;
  task?: string;
  sandbox?: string;
  function: string;
  arguments: unknown;
  payload: unknown;
  /** The script that made the call. A listing leaves it out. */
  source?: string;
  created: string;
  expires: string;
}

export interface Verdict {
  approved: boolean;
  /** The script, the model or the sandbox sees that of a denial. */
  reason?: string;
}

/** A secret, whose value is never read back. */
export interface Secret {
  name: string;
  domains: string[];
  ask?: boolean;
  updated: string;
}

export interface NewSecret {
  value: string;
  /** The only domains to which it may be sent, as patterns of a policy. */
  domains: string[];
  /** Only a rule that asks a person may use it. */
  ask?: boolean;
}

export interface SandboxLimits {
  memoryBytes?: number;
  cpus?: number;
  processes?: number;
  diskBytes?: number;
  /** Background processes at once. */
  background?: number;
}

export interface NewSandbox {
  /** Unique in the tenant. It can stand for the id. */
  name?: string;
  /** The name of an image that the operator offers. */
  image?: string;
  /** The id of a snapshot to start from. */
  from?: string;
  /** A manifest, or a string that holds one as YAML. */
  manifest?: unknown;
  /** An egress policy, or a string that holds one as YAML. The default is deny-all. */
  policy?: unknown;
  /** The sandbox can read it, so it is no place for secrets. */
  env?: Record<string, string>;
  metadata?: Record<string, string>;
  limits?: SandboxLimits;
  /** Until it expires. */
  timeoutSeconds?: number;
  /** The default is "pause". */
  onExpiry?: "pause" | "delete";
}

export interface SandboxInfo {
  id: string;
  name?: string;
  /** A request that needs a paused or stopped sandbox wakes it. */
  state: "running" | "paused" | "stopped";
  image?: string;
  from?: string;
  metadata?: Record<string, string>;
  limits: SandboxLimits;
  created: string;
  expires?: string;
  onExpiry: "pause" | "delete";
  /** It rises each time that the sandbox starts again without its processes. */
  generation: number;
  /** After a rollback, the snapshot of the files that were replaced. */
  previous?: string;
  /** What its last start could not enforce or restore. */
  notices?: string[];
}

export interface Fork {
  name?: string;
  metadata?: Record<string, string>;
  timeoutSeconds?: number;
}

export interface Policy {
  /** Header values that were written out are redacted. */
  policy: unknown;
  warnings?: string[];
}

export interface Port {
  port: number;
  url: string;
}

export interface Snapshot {
  id: string;
  sandbox?: string;
  parent?: string;
  time: string;
  /** It was asked for, and stays until it is deleted. */
  pinned: boolean;
  entries: number;
  bytes: number;
  /** The bytes of compressed data that it added to the store. */
  stored: number;
}

/** A size in characters. */
export interface Terminal {
  cols: number;
  rows: number;
}

export interface Command {
  shell?: string;
  args?: string[];
  /** The default is /workspace. */
  dir?: string;
  env?: Record<string, string>;
  user?: string;
  stdin?: Bytes;
  /** Run it on a pseudo-terminal. */
  terminal?: Terminal;
  /** The default is 10 minutes, and none for a background process. */
  timeoutMs?: number;
}

/** How a command ended. */
export interface Exit {
  /** 128 plus the signal's number if a signal ended it. */
  exitCode: number;
  signal?: number;
  durationMs: number;
  /** The limit that ended it, such as "timeout" or "memory". */
  limit?: string;
  message?: string;
  /** The bytes of a background process's output that are no longer kept. */
  dropped?: number;
}

export interface Event extends Bytes {
  type: "start" | "stdout" | "stderr" | "exit" | "result" | "error" | "ping";
  process?: ProcessInfo;
  exit?: Exit;
  result?: CellResult;
  error?: ErrorBody;
}

export interface ProcessInfo {
  /** It counts from 1 in each generation of the sandbox. */
  id: number;
  args: string[];
  running: boolean;
  exit?: Exit;
}

export interface Interpreter {
  /** The default is "python". */
  language?: "python" | "javascript" | "sql";
  /** Cells of one language and context share their variables. */
  context?: string;
}

export interface Cell extends Interpreter {
  code: string;
  env?: Record<string, string>;
  timeoutMs?: number;
}

export interface CellResult {
  count: number;
  /** The variables of earlier cells were gone when this one began. */
  restarted?: boolean;
  stdout: Bytes;
  stderr: Bytes;
  outputs: CellOutput[];
  /** The exception that ended it. */
  error?: { name: string; message: string; traceback: string; line?: number };
  /** Why it was stopped, if it was. */
  stopped?: string;
  /** Some output did not fit. */
  truncated?: boolean;
}

/** One value, in each form that it has. */
export interface CellOutput {
  /** It is the cell's last value. */
  main?: boolean;
  text: string;
  json?: unknown;
  /** It is not safe to put in a page. */
  html?: string;
  /** In base64. */
  png?: string;
  table?: { columns: { name: string; type: string }[]; rows: unknown[][]; totalRows: number };
  truncated?: boolean;
}

export interface FileInfo {
  name: string;
  /** Its exact bytes in base64, if they are not UTF-8. */
  rawName?: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  /** The permission bits. */
  mode: number;
  modified: string;
  /** What a link holds. */
  target?: string;
}

/** A path in the workspace that differs from a snapshot. */
export interface Change {
  path: string;
  /** Its exact bytes in base64, if they are not UTF-8. */
  rawPath?: string;
  kind: "added" | "changed" | "deleted";
  type: FileInfo["type"];
  size: number;
}

/** A patch that was applied or checked. */
export interface Patch {
  id?: number;
  time?: string;
  files: { op: "add" | "update" | "delete" | "move"; path: string; from?: string; added: number; removed: number }[];
  undone?: boolean;
}
