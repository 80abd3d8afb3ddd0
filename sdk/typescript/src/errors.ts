import type { Run } from "./wire.js";

/** Later releases may add to these. */
export type ErrorCode =
  // The server's, for a request.
  | "invalid" | "unauthorized" | "forbidden" | "not_found" | "conflict" | "too_large"
  | "failed" | "limit" | "quota" | "rate_limited" | "internal" | "unavailable" | "no_program" | "not_executable"
  // The server's, for a run.
  | "syntax" | "exception" | "timeout" | "memory" | "serialization" | "canceled" | "busy" | "continuation"
  // No whole answer came from a Paddock server, so the request may or may not have taken effect.
  | "connection"
  | (string & {});

/** The error of a request. An aborted one rejects with its signal's reason instead. */
export class PaddockError extends Error {
  override name = "PaddockError";
  readonly code: ErrorCode;
  /** The HTTP status, if there was one. */
  readonly status: number | undefined;

  constructor(code: ErrorCode, message: string, options?: { status?: number; cause?: unknown }) {
    super(message, options);
    this.code = code;
    this.status = options?.status;
  }
}

/** A run that gave no value. */
export class RunError extends PaddockError {
  override name = "RunError";
  /** It has the logs, the calls, and the program's stack. */
  readonly run: Run;

  constructor(code: ErrorCode, message: string, run: Run, options?: { status?: number; cause?: unknown }) {
    super(code, message, options);
    this.run = run;
  }
}

/** An error of a host function whose name and message the program may read. */
export class VisibleError extends Error {
  constructor(message: string, options?: { name?: string; cause?: unknown }) {
    super(message, options);
    this.name = options?.name ?? "Error";
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof PaddockError && codes.includes(error.code);
}
