// The JavaScript kernel.
const { Console } = require("node:console");
const { createRequire } = require("node:module");
const { join } = require("node:path");
const process = require("node:process");
const { setImmediate } = require("node:timers");
const { runInThisContext } = require("node:vm");
const { Worker } = require("node:worker_threads");
const { directStream, send } = require("./channel.cjs");
const { rewrite } = require("./rewrite.cjs");
const values = require("./values.cjs");

/** @typedef {import("./values.cjs").Limits & {token: string, modules: Record<string, string>}} Settings */
/** @typedef {{cell: number, code: string, env: Record<string, string> | null}} Request */
/** @typedef {{number: number, interrupted: boolean, saved: [string, string | undefined][]}} Cell */
/** @typedef {(id: string, options?: object) => Promise<any>} Import */

const [stdout, stderr] = [4, 5];
const never = () => new Promise(() => {});

/** Makes a name assignable, as some of Node's globals are not. @param {string} name */
function declare(name) {
  const old = Object.getOwnPropertyDescriptor(globalThis, name);
  if (old && !old.configurable) return;
  Object.defineProperty(globalThis, name, { value: Reflect.get(globalThis, name), writable: true, enumerable: true, configurable: true });
}

/** @type {(code: string, filename: string) => Promise<unknown>} */
function evaluate(code, filename) {
  let rewritten;
  try {
    rewritten = rewrite(code);
  } catch (error) {
    const { message, loc } = /** @type {any} */ (error);
    if (!loc) throw error;
    const syntax = new SyntaxError(message.replace(/ \(\d+:\d+\)$/, ""));
    syntax.stack = `SyntaxError: ${syntax.message}\n    at ${filename}:${loc.line}`;
    throw syntax;
  }
  const body = runInThisContext(rewritten.body, { filename, displayErrors: false });
  rewritten.names.forEach(declare);
  for (const { source, line } of rewritten.functions) runInThisContext(source, { filename, lineOffset: line - 1, displayErrors: false });
  return body();
}

/**
 * Returns what rewritten code calls. A promise cannot be cancelled, so code that
 * began to wait during an interrupted cell is never woken instead.
 * @type {(current: () => Cell | undefined, load: Import) => object}
 */
function hooks(current, load) {
  return {
    load,
    /** @param {unknown} promise */
    wait(promise) {
      const cell = current();
      return Promise.resolve(promise).then(
        (value) => (cell?.interrupted ? never() : value),
        (error) => (cell?.interrupted ? never() : Promise.reject(error)),
      );
    },
    /** @param {AsyncIterable<unknown>} items */
    async *iterate(items) {
      const cell = current();
      for await (const item of items) yield cell?.interrupted ? never() : item;
    },
    /** Serves an import declaration; null asks for the whole module.
     * @type {(id: string, names: (string | null)[], attributes: object) => Promise<unknown[]>} */
    async bindings(id, names, attributes) {
      const module = await load(id, { with: attributes });
      return names.map((name) => {
        if (name !== null && !(name in module)) throw new SyntaxError(`The module '${id}' has no export named '${name}'`);
        return name === null ? module : module[name];
      });
    },
  };
}

/** @type {(settings: Settings, load: Import) => void} */
exports.main = (settings, load) => {
  /** @type {Map<number, string>} */
  const sources = new Map();
  const ended = new Int32Array(new SharedArrayBuffer(4));
  /** @type {Cell | undefined} */
  let running;

  /** @type {(output: object | undefined) => void} */
  const show = (output) => output && running && send(settings.token, stdout, { type: "output", cell: running.number, output });

  /** If an interrupt aborts this, the reader has it called again. @type {(cell: Cell, error?: object) => void} */
  const finish = (cell, error) => {
    if (running !== cell) return;
    for (const [name, value] of cell.saved) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    send(settings.token, stdout, { type: "done", cell: cell.number, error });
    send(settings.token, stderr, { type: "done", cell: cell.number });
    Atomics.store(ended, 0, cell.number);
    running = undefined;
  };

  /** @param {Request} request */
  const run = async ({ cell: number, code, env }) => {
    /** @type {Cell} */
    const cell = { number, interrupted: false, saved: Object.keys(env ?? {}).map((name) => [name, process.env[name]]) };
    running = cell;
    Object.assign(process.env, env);
    sources.set(number, code);
    send(settings.token, stdout, { type: "started", cell: number });
    let error;
    try {
      const value = await evaluate(code, `<cell ${number}>`);
      if (running === cell && value !== undefined) show({ main: true, ...values.output(value, settings) });
    } catch (thrown) {
      error = values.failure(thrown, number, sources);
    }
    setImmediate(finish, cell, error); // after Node has reported the cell's unhandled rejections
  };

  const streams = { stdout: directStream(1), stderr: directStream(2) };
  for (const [name, value] of Object.entries(streams)) Object.defineProperty(process, name, { value, configurable: true });
  const direct = new Console({ ...streams, ignoreErrors: false });
  Object.assign(console, direct);
  console.table = (data, properties) => {
    direct.table(data, properties);
    show(values.table(data, properties, settings));
  };

  const reader = new Worker(settings.modules.reader, { eval: true, workerData: ended, execArgv: [], stdout: true, stderr: true });
  reader.on("error", (error) => {
    direct.error(error);
    process.kill(process.pid, "SIGKILL");
  });
  reader.on("message", (request) => {
    if (request.cell) setImmediate(run, request);
    if (!running || request.interrupt !== running.number) return;
    running.interrupted = true;
    finish(running, { name: "Interrupted", message: "the cell was interrupted", traceback: "" });
  });

  /** @param {unknown} thrown */
  const report = (thrown) => direct.error(`Uncaught ${values.failure(thrown, 0, sources).traceback.replace(/^Uncaught /, "")}`);
  process.on("uncaughtException", report).on("unhandledRejection", report);
  process.on("SIGINT", () => {}); // it is meant for the cell's children
  process.exit = (code) => {
    throw Object.assign(new Error(`process.exit(${code ?? 0}) was called`), { name: "Exit" });
  };
  process.execArgv = []; // or child_process.fork would start another kernel
  Error.stackTraceLimit = 30;
  Object.defineProperty(globalThis, "__paddock", { value: hooks(() => running, load) });
  Object.assign(globalThis, { require: createRequire(join(process.cwd(), "[cell]")) });
  send(settings.token, stdout, { type: "ready" });
};
