// One process and one browser run them all. TestBrowser, in Go, starts it.

import "./text.test.ts";
import "./access.test.ts";
import "./playground.test.ts";
import "./inbox.test.ts";
import "./sandboxes.test.ts";
import "./outage.test.ts";
import { runScenarios } from "./tab.ts";

runScenarios();
