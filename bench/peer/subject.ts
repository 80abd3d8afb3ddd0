// The npm package "run" as a subject of the benchmark. ../subject.go is its twin.
import { readFileSync } from 'node:fs';
import { createRunner, getHostFunctionContext, setMaxWorkers, type HostFunctions } from 'run';

interface Job {
  mode: 'latency' | 'first' | 'throughput' | 'hold' | 'pause' | 'resume' | 'token';
  source: string;
  count: number;
  seconds: number;
}

interface Answer {
  samples: number[];
  value?: unknown;
}

const job = JSON.parse(process.argv[2] ?? '') as Job;
const rows = Array.from({ length: 1000 }, (_, i) => ({
  id: i,
  name: `user ${i}`,
  email: `user${i}@example.com`,
  active: i % 3 === 0,
  score: i * 1.5,
}));

let held = 0;
const hostFunctions: HostFunctions = {
  tools: {
    inc: (n: number) => n + 1,
    rows: () => rows,
    approve: (n: number) => {
      const { interrupt, resume } = getHostFunctionContext();
      return resume === undefined ? interrupt('approve?') : n;
    },
    hold: () => {
      if (++held === job.count) {
        answer({ samples: [] });
        readFileSync(0); // the driver measures, then closes standard input
        process.exit(0);
      }
      return new Promise(() => {});
    },
  },
};

function answer(a: Answer): void {
  console.log(JSON.stringify(a));
}

const began = performance.now();
setMaxWorkers(32);
const runner = createRunner({ continuationSecret: 'k'.repeat(32) });

async function once(): Promise<unknown> {
  const result = await runner.run({ source: job.source, hostFunctions });
  if (result.status !== 'completed') throw new Error(`the run is ${result.status}`);
  return result.value;
}

async function pause() {
  const result = await runner.run({ source: job.source, hostFunctions });
  if (result.status !== 'interrupted') throw new Error(`the run is ${result.status}`);
  return result;
}

async function resume(paused: Awaited<ReturnType<typeof pause>>): Promise<unknown> {
  const resolutions = paused.interruptions.map(({ id }) => ({ interruptionId: id, value: true }));
  const result = await runner.run({ source: job.source, hostFunctions, continuation: paused.continuation, resolutions });
  if (result.status !== 'completed') throw new Error(`the resumed run is ${result.status}`);
  return result.value;
}

/** Calls step until the time is up, and returns how long each call took. */
async function repeat(seconds: number, step: () => Promise<unknown>): Promise<number[]> {
  const samples: number[] = [];
  for (const end = performance.now() + 1000 * seconds; samples.length < 3 || performance.now() < end; ) {
    const start = performance.now();
    await step();
    samples.push(performance.now() - start);
  }
  return samples;
}

async function warm(step: () => Promise<unknown>): Promise<number[]> {
  await repeat(job.seconds, step);
  return repeat(job.seconds, step);
}

async function together(seconds: number): Promise<number> {
  const start = performance.now();
  const lanes = await Promise.all(Array.from({ length: job.count }, () => repeat(seconds, once)));
  return (1000 * lanes.flat().length) / (performance.now() - start);
}

const modes: Record<Job['mode'], () => Promise<Answer>> = {
  async first() {
    const value = await once();
    return { samples: [performance.now() - began], value };
  },
  async latency() {
    return { samples: await warm(once), value: await once() };
  },
  async pause() {
    return { samples: await warm(pause), value: await resume(await pause()) };
  },
  async resume() {
    const paused = await pause();
    return { samples: await warm(() => resume(paused)), value: await resume(paused) };
  },
  async token() {
    const paused = await pause();
    return { samples: [String(paused.continuation).length], value: await resume(paused) };
  },
  async throughput() {
    await together(job.seconds);
    return { samples: [await together(job.seconds)], value: await once() };
  },
  async hold() {
    await Promise.all(Array.from({ length: job.count }, once));
    throw new Error('the held runs ended');
  },
};

answer(await modes[job.mode]());
process.exit(0);
