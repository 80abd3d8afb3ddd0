export { Paddock, resume, run, type PaddockOptions } from "./client.js";
export { PaddockError, RunError, VisibleError, type ErrorCode } from "./errors.js";
export { getHostFunctionContext, type HostFunction, type HostFunctionContext, type HostFunctions } from "./host.js";
export type { CommandResult, Process } from "./process.js";
export type { ResumeOptions, RunOptions, RunResult } from "./runs.js";
export type { CellOptions, CellResult, CommandOptions, Sandbox, SandboxOptions } from "./sandbox.js";
export type { TaskOptions, TaskResumeOptions } from "./tasks.js";
export type { Model, Task, TaskEvent, TaskLimits } from "./wire-tasks.js";
export type {
  Approval, Call, CellOutput, Change, FileInfo, Interruption, Log, Patch, Policy, ProcessInfo,
  Run, RunLimits, SandboxInfo, SandboxLimits, Secret, Snapshot, Verdict,
} from "./wire.js";
