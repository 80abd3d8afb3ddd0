import { poll } from "../api/poll.ts";
import { can, type Session } from "../api/session.ts";
import type { Approval, List } from "../api/types.ts";

/** The approvals that wait, kept fresh for as long as the session lasts. */
export class Waiting {
  /** It is undefined until the first answer. */
  items: Approval[] | undefined;
  /** Whether the server has more than it listed. */
  more = false;
  /** Why the last look failed, if it did. */
  error: unknown;
  readonly refresh: () => void = () => {};
  readonly #events = new EventTarget();

  constructor(session: Session) {
    if (!can(session, "approve")) return;
    const settle = (error?: unknown) => {
      this.error = error;
      this.#events.dispatchEvent(new Event("change"));
    };
    this.refresh = poll(session.signal, 1500, async () => {
      const list = await session.client.get<List<Approval>>("/approvals", session.signal);
      this.items = list.items;
      this.more = Boolean(list.next);
      settle();
    }, settle);
  }

  watch(signal: AbortSignal, changed: () => void): void {
    this.#events.addEventListener("change", changed, { signal });
  }
}
