import { PaddockError } from "./errors.js";
import { Http, segment, type RequestOptions } from "./http.js";
import { drive, runs, type ResumeOptions, type RunOptions, type RunResult, type Runs } from "./runs.js";
import { sandboxes, type Sandboxes } from "./sandbox.js";
import { tasks, type Tasks } from "./tasks.js";
import type { Approval, NewSecret, Secret, Snapshot, Verdict } from "./wire.js";

export interface PaddockOptions {
  /** The default is PADDOCK_URL, and then http://127.0.0.1:8930. */
  url?: string | undefined;
  /** The default is PADDOCK_API_KEY. */
  apiKey?: string | undefined;
}

export interface Snapshots {
  list(options?: { sandbox?: string } & RequestOptions): Promise<Snapshot[]>;
  get(id: string, options?: RequestOptions): Promise<Snapshot>;
  delete(id: string, options?: RequestOptions): Promise<void>;
}

/** The inbox. An agent's key cannot use it. */
export interface Approvals {
  list(options?: RequestOptions): Promise<Approval[]>;
  get(id: string, options?: RequestOptions): Promise<Approval>;
  answer(id: string, verdict: Verdict, options?: RequestOptions): Promise<void>;
}

/** An agent's key can only list them. */
export interface Secrets {
  list(options?: RequestOptions): Promise<Secret[]>;
  set(name: string, secret: NewSecret, options?: RequestOptions): Promise<Secret>;
  delete(name: string, options?: RequestOptions): Promise<void>;
}

/** A client of one server, with one key. It needs no closing. */
export class Paddock {
  readonly #http: Http;
  readonly runs: Runs;
  readonly sandboxes: Sandboxes;
  readonly tasks: Tasks;
  readonly snapshots: Snapshots;
  readonly approvals: Approvals;
  readonly secrets: Secrets;

  constructor({ url = process.env.PADDOCK_URL || "http://127.0.0.1:8930", apiKey = process.env.PADDOCK_API_KEY }: PaddockOptions = {}) {
    if (!apiKey) throw new PaddockError("unauthorized", "there is no API key: set PADDOCK_API_KEY, or pass apiKey");
    const http = new Http(url, apiKey.trim());
    this.#http = http;
    this.runs = runs(http);
    this.sandboxes = sandboxes(http);
    this.tasks = tasks(http);
    this.snapshots = {
      list: (options) => http.list("snapshots", { ...options, query: { sandbox: options?.sandbox } }),
      get: async (id, options) => http.call("GET", `snapshots/${segment(id)}`, options),
      delete: async (id, options) => http.call("DELETE", `snapshots/${segment(id)}`, options),
    };
    this.approvals = {
      list: (options) => http.list("approvals", options),
      get: async (id, options) => http.call("GET", `approvals/${segment(id)}`, options),
      async answer(id, json, options) {
        await http.call("POST", `approvals/${segment(id)}`, { ...options, json });
      },
    };
    this.secrets = {
      list: (options) => http.list("secrets", options),
      set: async (name, json, options) => http.call("PUT", `secrets/${segment(name)}`, { ...options, json }),
      delete: async (name, options) => http.call("DELETE", `secrets/${segment(name)}`, options),
    };
  }

  /** Runs a script. A pause is a result, and a failure is a `RunError`. */
  run<Value = unknown>(options: RunOptions): Promise<RunResult<Value>> {
    return drive(this.#http, undefined, options);
  }

  /** Continues a paused run, from any process, with these answers and those in the inbox. No finished call is made again. */
  async resume<Value = unknown>({ runId, ...options }: ResumeOptions): Promise<RunResult<Value>> {
    segment(runId);
    return drive(this.#http, runId, options);
  }
}

/** `Paddock.run`, on the server that the environment names. */
export async function run<Value = unknown>(options: RunOptions): Promise<RunResult<Value>> {
  return new Paddock().run(options);
}

/** `Paddock.resume`, on the server that the environment names. */
export async function resume<Value = unknown>(options: ResumeOptions): Promise<RunResult<Value>> {
  return new Paddock().resume(options);
}
