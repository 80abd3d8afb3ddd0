import type { Client } from "./client.ts";
import type { Key, Role } from "./types.ts";

/** What a view has of whoever signed in. The signal ends when the view is left. */
export interface Session { client: Client; key: Key; signal: AbortSignal }

/** The roles that the server asks for. It is the server that enforces them. */
export const needs = {
  work: ["agent", "admin", "operator"],
  approve: ["approver", "admin", "operator"],
  manage: ["admin", "operator"],
} satisfies Record<string, Role[]>;

export type Need = keyof typeof needs;

export const can = (session: Session, need: Need): boolean => (needs[need] as Role[]).includes(session.key.role);

/** Holds one thing at a time: each turn ends the one before, and all end with the parent. */
export function turns(parent: AbortSignal): () => AbortSignal {
  let current = new AbortController();
  parent.addEventListener("abort", () => current.abort(), { once: true });
  return () => {
    current.abort();
    current = new AbortController();
    if (parent.aborted) current.abort();
    return current.signal;
  };
}
