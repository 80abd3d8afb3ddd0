import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, PaddockError, RunError } from "./errors.js";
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
  /** Returns a run once none of its approvals waits for an answer. It waits out five minutes without a server. */
  wait(runId: string, options?: RequestOptions): Promise<Run>;
  /** Gives up on a run, and takes its approvals from the inbox. */
  abandon(runId: string, options?: RequestOptions): Promise<void>;
}

const mostOutageMs = 5 * 60_000;

export function runs(http: Http): Runs {
  return {
    get: async (runId, options) => http.call("GET", `runs/${segment(runId)}`, options),
    async wait(runId, options) {
      for (let heard = Date.now(); ; ) {
        try {
          const run = await http.call<Run>("GET", `runs/${segment(runId)}`, { ...options, query: { wait: 30 } });
          if (!run.interruptions?.some(unanswered)) return run;
          heard = Date.now();
        } catch (error) {
          // The run outlives a restart of the server, and so must the wait for a person.
          if (options?.signal?.aborted || !hasCode(error, "connection", "unavailable", "rate_limited", "quota") || Date.now() - heard > mostOutageMs) throw error;
          await sleep(1000, undefined, options).catch(() => options?.signal?.throwIfAborted());
        }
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
  try {
    while (waitForApproval && onlyApprovals(run) && !run.error) {
      run = await runs(http).wait(run.runId, { signal });
      if (onlyApprovals(run)) run = await step(run.runId, {});
    }
  } catch (error) {
    // The caller of `run` has not learnt the id, and a later approval could still set the run going.
    if (signal?.aborted && runId === undefined) await giveUp(runs(http), run.runId);
    throw signal?.aborted ? error : stalled(error, run);
  }
  return resultOf(run);
}

/** Abandons a run that nobody will resume. If that fails, it expires. */
export function giveUp(all: Runs, runId: string): Promise<void> {
  return all.abandon(runId, { signal: AbortSignal.timeout(10_000) }).catch(() => {});
}

/** Adds the run to the error of a request, so that its caller need not start it again and repeat its calls. */
function stalled(error: unknown, run: Run): unknown {
  return error instanceof PaddockError ? new RunError(error.code, error.message, run, { status: error.status, cause: error }) : error;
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
