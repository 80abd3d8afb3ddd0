import { segment, type Http, type RequestOptions } from "./http.js";
import type { NewTask, Task, TaskEvent, TaskResume } from "./wire-tasks.js";

interface Watching extends RequestOptions {
  /** It gets each step as it comes. If it returns a promise, no more is read until that settles. */
  onEvent?: (event: TaskEvent) => unknown;
}

export interface TaskOptions extends NewTask, Watching {
  /** A second request with this key goes on with the same task. The default is random, and covers the SDK's own retries. */
  idempotencyKey?: string;
}

export interface TaskResumeOptions extends TaskResume, Watching {}

/** A task works only during `run` or `resume`. An abort leaves it unfinished. */
export interface Tasks {
  /** Has a model work in a new sandbox. A pause, a limit and a failure of the model are in the result. */
  run(options: TaskOptions): Promise<Task>;
  /** Goes on from the last step, with the inbox's verdicts or a follow-up. */
  resume(idOrName: string, options?: TaskResumeOptions): Promise<Task>;
  /** With `wait`, holds for up to that many seconds while the task runs or lacks a verdict. */
  get(idOrName: string, options?: { wait?: number } & RequestOptions): Promise<Task>;
  list(options?: RequestOptions): Promise<Task[]>;
  /** Also deletes its sandbox. */
  delete(idOrName: string, options?: RequestOptions): Promise<void>;
}

export function tasks(http: Http): Tasks {
  async function watch(path: string, { onEvent, signal, ...json }: TaskResumeOptions, idempotencyKey?: string): Promise<Task> {
    let last!: TaskEvent;
    for await (last of http.events<TaskEvent>("POST", path, { json, signal, idempotencyKey, query: { stream: true } })) {
      if (last.type === "end") break;
      if (last.type !== "ping") await onEvent?.(last);
    }
    return last.task!;
  }
  return {
    run: async ({ idempotencyKey = crypto.randomUUID(), ...options }) => watch("tasks", options, idempotencyKey),
    resume: async (ref, options = {}) => watch(`tasks/${segment(ref)}/resume`, options),
    get: async (ref, options) => http.call("GET", `tasks/${segment(ref)}`, { ...options, query: { wait: options?.wait } }),
    list: (options) => http.list("tasks", options),
    delete: async (ref, options) => http.call("DELETE", `tasks/${segment(ref)}`, options),
  };
}
