import { PaddockError, RunError } from "./errors.js";
import { flatten, type ErrorHandler, type HostFunctions } from "./host.js";
import { segment, type Http, type RequestOptions } from "./http.js";
import { fromProgram } from "./json.js";
import { serve } from "./socket.js";
import type { Call, Interruption, Log, NewRun, Resume, Run } from "./wire.js";

interface HostOptions extends RequestOptions {
  /** They run in this process. To resume, offer them all again. */
  hostFunctions?: HostFunctions;
  /** Wait for approvals to be answered in the inbox, and go on. Any other interruption is still returned. */
  waitForApproval?: boolean;
  onError?: ErrorHandler;
}

export interface RunOptions extends NewRun, HostOptions {}

export interface ResumeOptions extends Resume, HostOptions {
  runId: string;
}

/** The value is the program's, whatever its declared type: check it. */
export type RunResult<Value = unknown> = { runId: string; logs: Log[]; calls: Call[] } & (
  | { status: "completed"; value: Value }
  | { status: "interrupted"; interruptions: Interruption[] }
);

/** Runs that have paused. */
export interface Runs {
  /** Returns a run as it is now. */
  get(runId: string, options?: RequestOptions): Promise<Run>;
  /** Returns a run once none of its approvals waits for an answer. */
  wait(runId: string, options?: RequestOptions): Promise<Run>;
  /** Gives up on a run, and takes its approvals from the inbox. */
  abandon(runId: string, options?: RequestOptions): Promise<void>;
}

export function runs(http: Http): Runs {
  return {
    get: async (runId, options) => http.call("GET", `runs/${segment(runId)}`, options),
    async wait(runId, options) {
      for (;;) {
        const run = await http.call<Run>("GET", `runs/${segment(runId)}`, { ...options, query: { wait: 30 } });
        if (!run.interruptions?.some(unanswered)) return run;
      }
    },
    abandon: async (runId, options) => http.call("DELETE", `runs/${segment(runId)}`, options),
  };
}

export function unanswered(interruption: Interruption): boolean {
  return interruption.approval !== undefined && interruption.answer === undefined;
}

export function onlyApprovals(run: Run): boolean {
  return run.status === "interrupted" && !!run.interruptions?.every((i) => i.approval !== undefined);
}

/** Starts a run, or resumes it if there is an id. Options that the SDK does not know go to the server, which names them. */
export async function drive<Value>(http: Http, runId: string | undefined, options: (NewRun | Resume) & HostOptions): Promise<RunResult<Value>> {
  const { hostFunctions = {}, waitForApproval, onError, signal, ...request } = options;
  const table = flatten(hostFunctions);
  function step(id: string | undefined, json: NewRun | Resume): Promise<Run> {
    if (table.size === 0) return http.call("POST", id === undefined ? "runs" : `runs/${segment(id)}/resume`, { json, signal });
    return serve(http, id === undefined ? { type: "run", run: json as NewRun } : { type: "resume", runId: id, resume: json }, table, signal, onError);
  }
  let run = await step(runId, request);
  while (waitForApproval && onlyApprovals(run) && !run.error) {
    run = await runs(http).wait(run.runId, { signal });
    if (onlyApprovals(run)) run = await step(run.runId, {});
  }
  return resultOf(run);
}

function resultOf<Value>(run: Run): RunResult<Value> {
  const { runId, logs, calls, error } = run;
  if (error) throw new RunError(error.code, error.message, run);
  if (run.status === "interrupted") return { status: "interrupted", runId, interruptions: run.interruptions ?? [], logs, calls };
  try {
    return { status: "completed", runId, value: fromProgram("value", run.value) as Value, logs, calls };
  } catch (cause) {
    throw cause instanceof PaddockError ? new RunError(cause.code, `the run completed, but its ${cause.message}`, run) : cause;
  }
}
