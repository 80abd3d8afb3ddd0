// For each server's URL on standard input, prints the milliseconds that E2B's client
// takes to create a sandbox there and run a first command.
import { createInterface } from 'node:readline';
import { Sandbox } from 'e2b';

for await (const url of createInterface({ input: process.stdin })) {
  const began = performance.now();
  const sandbox = await Sandbox.create({ apiUrl: url, sandboxUrl: url });
  await sandbox.commands.run('true');
  const took = performance.now() - began;
  await sandbox.kill();
  console.log(took);
}
process.exit(0);
