// Output to the host. An interrupt can abort any function here at any point, so
// none keeps state, and all write at once.
const { Buffer } = require("node:buffer");
const { writeSync } = require("node:fs");
const { Writable } = require("node:stream");

const { stringify } = JSON;
const frameBytes = 4000;
const never = new Int32Array(new SharedArrayBuffer(4));

/** @type {(fd: number, data: Uint8Array) => void} */
function writeAll(fd, data) {
  for (let at = 0; at < data.length; ) {
    try {
      at += writeSync(fd, data, at);
    } catch (error) {
      // A child may have made the shared pipe non-blocking.
      const { code } = /** @type {NodeJS.ErrnoException} */ (error);
      if (code !== "EAGAIN" && code !== "EINTR") throw error;
      Atomics.wait(never, 0, 0, 1);
    }
  }
}

/** @type {(token: string, fd: number, message: object) => void} */
exports.send = (token, fd, message) => {
  const data = Buffer.from(stringify(message));
  for (let at = 0; at < data.length; at += frameBytes) {
    const part = data.subarray(at, at + frameBytes);
    const flags = (at === 0 ? 1 : 0) + (at + frameBytes >= data.length ? 2 : 0);
    const header = `\xff${token}${flags}${part.length.toString(16).padStart(4, "0")}`;
    writeAll(fd, Buffer.concat([Buffer.from(header, "latin1"), part]));
  }
};

/**
 * Returns a stand-in for process.stdout or process.stderr, which queue what a pipe does not take.
 * @type {(fd: number) => import("node:stream").Writable}
 */
exports.directStream = (fd) => {
  /** @type {(chunk?: any, encoding?: any, done?: any) => boolean} */
  const write = (chunk, encoding, done) => {
    writeAll(fd, typeof chunk === "string" ? Buffer.from(chunk, /** @type {any} */ (typeof encoding === "string" ? encoding : "utf8")) : Buffer.from(chunk));
    const callback = typeof encoding === "function" ? encoding : done;
    if (callback) process.nextTick(callback);
    return true;
  };
  const stream = new Writable({ autoDestroy: false });
  /** @type {(...args: any[]) => import("node:stream").Writable} */
  const end = (...args) => {
    if (args[0] != null && typeof args[0] !== "function") write(args[0], typeof args[1] === "string" ? args[1] : undefined);
    if (typeof args.at(-1) === "function") process.nextTick(args.at(-1));
    process.nextTick(() => stream.emit("finish"));
    return stream;
  };
  return Object.assign(stream, { fd, write, end, destroy: () => stream, _isStdio: true });
};
