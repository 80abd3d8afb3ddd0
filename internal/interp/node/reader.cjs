// The thread that reads requests. It stays free while a cell keeps the main thread
// busy, and so can have V8 abort whatever runs there.
const { Socket } = require("node:net");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { parentPort, workerData } = require("node:worker_threads");

/** @type {Int32Array} The number of the last cell that ended. */
const ended = workerData;
const patience = 100;

/** @param {number} cell */
async function interrupt(cell) {
  const running = () => Atomics.load(ended, 0) < cell;
  while (running()) {
    parentPort?.postMessage({ interrupt: cell });
    await sleep(patience);
    if (!running()) return;
    const session = new (require("node:inspector").Session)();
    session.connectToMainThread();
    await new Promise((resolve) => {
      session.post("Runtime.terminateExecution", resolve);
      // The answer comes only once the main thread has run some JavaScript.
      parentPort?.postMessage({});
    });
    session.disconnect();
  }
}

let interrupted = 0;
let settled = Promise.resolve();
createInterface({ input: new Socket({ fd: 3, writable: false }) })
  .on("line", (line) => {
    const request = JSON.parse(line);
    if (request.interrupt === undefined) {
      // An abort that is still under way must not hit the next cell.
      settled = settled.then(() => parentPort?.postMessage(request));
    } else if (request.interrupt > interrupted) {
      interrupted = request.interrupt;
      // Without an inspector in this build of Node, the host has to kill a busy cell.
      settled = settled.then(() => interrupt(request.interrupt)).catch(() => {});
    }
  })
  .on("close", () => process.kill(process.pid, "SIGKILL"));
