import { PaddockError } from "./errors.js";
import { answer, frameOf, type ErrorHandler, type Table } from "./host.js";
import type { Http } from "./http.js";
import { decode } from "./json.js";
import type { Message, Run } from "./wire.js";

/** Starts or resumes a run on a WebSocket of its own, and serves its calls until it ends or pauses. */
export async function serve(http: Http, start: Message, table: Table, signal?: AbortSignal, onError?: ErrorHandler): Promise<Run> {
  const first = frameOf("options", { ...start, functions: [...table.keys()].map((name) => ({ name })) });
  signal?.throwIfAborted();
  const socket = http.socket("runs/connect", "paddock.v1");
  const calls = new Map<number | undefined, AbortController>();
  const { promise, resolve, reject } = Promise.withResolvers<Run>();
  const over = new AbortController();
  const listening = { signal: over.signal };
  let opened = false;

  async function receive(data: string): Promise<void> {
    const message = decode<Message>(data);
    if (message.type === "result") resolve(message.result!);
    else if (message.type === "error") reject(new PaddockError(message.error!.code, message.error!.message));
    else if (message.type === "cancel") calls.get(message.id)?.abort();
    else if (message.type === "call" && !signal?.aborted) {
      const call = new AbortController();
      calls.set(message.id, call);
      const frame = await answer(table, message, call.signal, onError);
      calls.delete(message.id);
      if (socket.readyState === WebSocket.OPEN) socket.send(frame);
    }
  }
  function lost(reason: string): void {
    const error = new PaddockError("connection", `the WebSocket ${opened ? "closed before the run ended" : "did not open"}${reason && `: ${reason}`}`);
    if (opened) return reject(error);
    // A WebSocket hides why it was refused, and a plain request tells.
    http.call("GET", "me", { signal: over.signal }).then(() => reject(error), reject);
  }

  signal?.addEventListener("abort", () => reject(signal.reason), listening);
  socket.addEventListener("open", () => {
    opened = true;
    socket.send(first);
  }, listening);
  socket.addEventListener("message", (event) => void receive(event.data).catch(reject), listening);
  socket.addEventListener("close", (event) => lost(event.reason), listening);
  socket.addEventListener("error", () => lost(""), listening);
  try {
    return await promise;
  } finally {
    over.abort();
    for (const call of calls.values()) call.abort(signal?.reason);
    socket.close();
  }
}
