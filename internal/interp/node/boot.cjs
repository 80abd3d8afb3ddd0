// Paddock's interpreter: loads a kernel from the first line of descriptor 3.
{
  if (parseInt(process.versions.node) < 18) {
    console.error(`this is Node ${process.versions.node}`);
    process.exit(1);
  }
  const chunks = [];
  do {
    const chunk = Buffer.alloc(1 << 16);
    const size = require("node:fs").readSync(3, chunk);
    if (size === 0) process.exit(1);
    chunks.push(chunk.subarray(0, size));
  } while (chunks[chunks.length - 1].at(-1) !== 10);
  const settings = JSON.parse(Buffer.concat(chunks).toString());

  const { compileFunction } = require("node:vm");
  const builtin = require;
  /** @type {Record<string, object>} */
  const loaded = {};
  /** @type {(id: string) => any} */
  const load = (id) => {
    const name = /^\.\/(\w+)\.cjs$/.exec(id)?.[1];
    if (name === undefined) return builtin(id);
    if (!loaded[name]) {
      loaded[name] = {};
      compileFunction(settings.modules[name], ["exports", "require"], { filename: `paddock:${name}` })(loaded[name], load);
    }
    return loaded[name];
  };
  // Only this script has an import() that starts from the working folder.
  load("./kernel.cjs").main(settings, (/** @type {string} */ id, /** @type {any} */ options) => import(id, options));
}
