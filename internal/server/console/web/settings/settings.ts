import type { Session } from "../api/session.ts";
import { page } from "../ui/parts.ts";
import { keys } from "./keys.ts";
import { secrets } from "./secrets.ts";

export const settings = (session: Session): HTMLElement =>
  page("Settings", `The secrets and keys of the tenant ${session.key.tenant}.`, null, secrets(session), keys(session));
