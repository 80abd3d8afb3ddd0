/// <reference lib="esnext.disposable" preserve="true" />

import { hasCode } from "./errors.js";
import { filesOf, type Files } from "./files.js";
import { segment, type Http, type RequestOptions } from "./http.js";
import { bytesOf, collect, type Output, type OutputOptions } from "./output.js";
import { processOf, type CommandResult, type Process } from "./process.js";
import type * as wire from "./wire.js";

interface Creation extends RequestOptions {
  /** A second request with this key gives the same sandbox. The default is random, and covers the SDK's own retries. */
  idempotencyKey?: string;
}

export interface SandboxOptions extends wire.NewSandbox, Creation {}

export interface CommandOptions extends Omit<wire.Command, "shell" | "args" | "stdin">, RequestOptions {
  /** All of its input. */
  stdin?: string | Uint8Array;
}

export interface CellOptions extends Omit<wire.Cell, "code">, OutputOptions, RequestOptions {}

export interface CellResult extends Omit<wire.CellResult, keyof Output>, Output {}

/** A handle on a sandbox. `await using` deletes the sandbox at the end of its block. */
export interface Sandbox extends AsyncDisposable {
  readonly id: string;
  readonly files: Files;
  info(options?: RequestOptions): Promise<wire.SandboxInfo>;

  /** Runs a shell script, or a program with its arguments. An exit code is not an error. An abort kills it. */
  exec(command: string | string[], options?: CommandOptions & OutputOptions): Promise<CommandResult>;
  /** Starts a command in the background. */
  spawn(command: string | string[], options?: CommandOptions): Promise<Process>;
  /** Returns a handle on a process that was started earlier. */
  process(id: number): Process;
  processes(options?: RequestOptions): Promise<wire.ProcessInfo[]>;

  /** Runs code in an interpreter that keeps its variables. An exception is in the result. */
  runCell(code: string, options?: CellOptions): Promise<CellResult>;
  interruptCell(options?: wire.Interpreter & RequestOptions): Promise<void>;
  /** Forgets an interpreter's variables. */
  resetCells(options?: wire.Interpreter & RequestOptions): Promise<void>;

  /** Lists what differs in the workspace. `since` is the id of a snapshot. */
  changes(options?: { since?: string } & RequestOptions): Promise<wire.Change[]>;
  /** Returns the changes as a unified diff. */
  diff(options?: { since?: string } & RequestOptions): Promise<string>;
  /** Applies a V4A patch or a unified diff, all or nothing. With `check` it changes nothing. */
  applyPatch(patch: string, options?: { check?: boolean } & RequestOptions): Promise<wire.Patch>;
  undoPatch(id: number, options?: RequestOptions): Promise<void>;
  patches(options?: RequestOptions): Promise<wire.Patch[]>;

  /** Returns a URL with which anyone can reach an HTTP port, until the sandbox's tokens are revoked. */
  portUrl(port: number, options?: RequestOptions): Promise<string>;
  policy(options?: RequestOptions): Promise<wire.Policy>;
  /** Takes an egress policy, or a string that holds one as YAML. */
  setPolicy(policy: object | string, options?: RequestOptions): Promise<wire.Policy>;

  /** Freezes its processes until the next request that needs it. */
  pause(options?: RequestOptions): Promise<wire.SandboxInfo>;
  resume(options?: RequestOptions): Promise<wire.SandboxInfo>;
  /** Ends its processes, and keeps its files. */
  stop(options?: RequestOptions): Promise<wire.SandboxInfo>;
  /** Makes it expire that long from now. */
  renew(options: { timeoutSeconds: number } & RequestOptions): Promise<wire.SandboxInfo>;
  /** Makes a sandbox with a copy of its files, environment, limits and policy. */
  fork(options?: wire.Fork & Creation): Promise<Sandbox>;
  snapshot(options?: RequestOptions): Promise<wire.Snapshot>;
  /** Replaces its files with a snapshot's. The present ones are saved first, unless `discard` is set. */
  rollback(snapshot: string, options?: { discard?: boolean } & RequestOptions): Promise<wire.SandboxInfo>;
  delete(options?: RequestOptions): Promise<void>;
}

export interface Sandboxes {
  create(options?: SandboxOptions): Promise<Sandbox>;
  get(idOrName: string, options?: RequestOptions): Promise<Sandbox>;
  list(options?: RequestOptions): Promise<wire.SandboxInfo[]>;
}

export function sandboxes(http: Http): Sandboxes {
  return {
    create: (options) => create(http, "sandboxes", options),
    get: async (ref, options) => sandboxOf(http, await http.call("GET", `sandboxes/${segment(ref)}`, options)),
    list: (options) => http.list("sandboxes", options),
  };
}

async function create(http: Http, path: string, options: Creation = {}): Promise<Sandbox> {
  const { idempotencyKey = crypto.randomUUID(), signal, ...json } = options;
  return sandboxOf(http, await http.call("POST", path, { json, idempotencyKey, signal }));
}

function commandOf(command: string | string[], { stdin, ...rest }: Omit<CommandOptions, "signal">): wire.Command {
  return { ...rest, ...(typeof command === "string" ? { shell: command } : { args: command }), stdin: stdin === undefined ? stdin : bytesOf(stdin) };
}

function sandboxOf(http: Http, { id }: wire.SandboxInfo): Sandbox {
  const at = `sandboxes/${segment(id)}`;
  /** Posts the options, if there are any, as the body. */
  function post<T>(path: string, { signal, ...fields }: RequestOptions & Record<string, unknown> = {}): Promise<T> {
    return http.call("POST", `${at}/${path}`, { signal, json: Object.keys(fields).length > 0 ? fields : undefined });
  }
  function stream(path: string, json: wire.Command | wire.Cell, options: OutputOptions & RequestOptions) {
    return collect(http.events("POST", `${at}/${path}`, { json, signal: options.signal, query: { stream: true } }), options);
  }
  return {
    id,
    files: filesOf(http, at),
    info: (options) => http.call("GET", at, options),

    async exec(command, { onStdout, onStderr, signal, ...rest } = {}) {
      const [last, output] = await stream("commands", commandOf(command, rest), { onStdout, onStderr, signal });
      return { ...last.exit!, ...output };
    },
    async spawn(command, { signal, ...rest } = {}) {
      return processOf(http, at, (await post<wire.ProcessInfo>("processes", { ...commandOf(command, rest), signal })).id);
    },
    process: (number) => processOf(http, at, number),
    processes: (options) => http.list(`${at}/processes`, options),

    async runCell(code, { onStdout, onStderr, signal, ...rest } = {}) {
      const [{ result }, output] = await stream("cells", { ...rest, code }, { onStdout, onStderr, signal });
      return { ...result!, ...output, truncated: output.truncated || !!result!.truncated };
    },
    interruptCell: (options) => post("cells/interrupt", { ...options }),
    resetCells: (options) => post("cells/reset", { ...options }),

    changes: (options) => http.list(`${at}/changes`, { ...options, query: { since: options?.since } }),
    diff: async (options) => new TextDecoder().decode(await http.bytes("GET", `${at}/diff`, { ...options, query: { since: options?.since } })),
    applyPatch: (patch, options) => post("patches", { ...options, patch }),
    async undoPatch(patch, options) {
      await post(`patches/${segment(patch)}/undo`, { ...options });
    },
    patches: (options) => http.list(`${at}/patches`, options),

    portUrl: async (port, options) => (await post<wire.Port>(`ports/${segment(port)}`, { ...options })).url,
    policy: (options) => http.call("GET", `${at}/policy`, options),
    setPolicy: (policy, options) => http.call("PUT", `${at}/policy`, { ...options, json: { policy } }),

    pause: (options) => post("pause", { ...options }),
    resume: (options) => post("resume", { ...options }),
    stop: (options) => post("stop", { ...options }),
    renew: (options) => post("renew", { ...options }),
    fork: (options) => create(http, `${at}/fork`, options),
    snapshot: (options) => post("snapshots", { ...options }),
    rollback: (snapshot, options) => post("rollback", { ...options, snapshot }),
    delete: (options) => http.call("DELETE", at, options),
    async [Symbol.asyncDispose]() {
      await http.call("DELETE", at).catch((error: unknown) => {
        if (!hasCode(error, "not_found")) throw error;
      });
    },
  };
}
