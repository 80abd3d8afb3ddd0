/**
 * Calls `step` now, and again each time `every` ms have passed, until the signal ends.
 * A hidden page goes slower. The result makes the next step come at once.
 */
export function poll(signal: AbortSignal, every: number, step: () => Promise<void>, failed: (error: unknown) => void): () => void {
  let wake = () => {}, wanted = false;
  const now = () => {
    wanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", now, { signal });
  void (async () => {
    while (!signal.aborted) {
      wanted = false;
      await step().catch((error: unknown) => signal.aborted || failed(error));
      if (wanted) continue;
      await new Promise<void>((resume) => {
        wake = resume;
        setTimeout(resume, document.hidden ? every * 4 : every);
      });
    }
  })();
  return now;
}
