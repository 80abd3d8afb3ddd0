// Compiles only if the SDK's types are those of the server's OpenAPI document, from which openapi.d.ts is generated.

import type * as sdk from "./node_modules/@paddock-sandbox/sdk/dist/wire.js";
import type * as tasks from "./node_modules/@paddock-sandbox/sdk/dist/wire-tasks.js";
import type { components } from "./openapi.js";

type Server = components["schemas"];

/** Makes optional fields count, and leaves out the null that Go allows for an empty list. */
type Shape<T> = unknown extends T ? "any"
  : T extends null | undefined ? never
  : T extends (infer Item)[] ? Shape<Item>[]
  : T extends object ? { [K in keyof T]-?: [{} extends Pick<T, K> ? "optional" : "required", Shape<T[K]>] }
  : T;

type Same<A, B> = [Shape<A>, Shape<B>] extends [Shape<B>, Shape<A>] ? true : false;
type Holds<_ extends true> = never;
type Fails<_ extends false> = never;

export type Checks = [
  Holds<Same<Server["Approval"], sdk.Approval>>,
  Holds<Same<Server["Cell"], sdk.Cell>>,
  Holds<Same<Server["CellResult"], sdk.CellResult>>,
  Holds<Same<Server["Change"], sdk.Change>>,
  Holds<Same<Server["Command"], sdk.Command>>,
  Holds<Same<Server["Error"], sdk.ErrorBody>>,
  Holds<Same<Server["Event"], sdk.Event>>,
  Holds<Same<Server["File"], sdk.FileInfo>>,
  Holds<Same<Server["Fork"], sdk.Fork>>,
  Holds<Same<Server["Interpreter"], sdk.Interpreter>>,
  Holds<Same<Server["Message"], sdk.Message>>,
  Holds<Same<Server["NewRun"], sdk.NewRun>>,
  Holds<Same<Server["NewSandbox"], sdk.NewSandbox>>,
  Holds<Same<Server["NewSecret"], sdk.NewSecret>>,
  Holds<Same<Server["NewTask"], tasks.NewTask>>,
  Holds<Same<Server["Patch"], sdk.Patch>>,
  Holds<Same<Server["Policy"], sdk.Policy>>,
  Holds<Same<Server["Port"], sdk.Port>>,
  Holds<Same<Server["Process"], sdk.ProcessInfo>>,
  Holds<Same<Server["Resume"], sdk.Resume>>,
  Holds<Same<Server["Run"], sdk.Run>>,
  Holds<Same<Server["Sandbox"], sdk.SandboxInfo>>,
  Holds<Same<Server["Secret"], sdk.Secret>>,
  Holds<Same<Server["Snapshot"], sdk.Snapshot>>,
  Holds<Same<Server["TaskEvent"], tasks.TaskEvent>>,
  Holds<Same<Server["TaskResume"], tasks.TaskResume>>,
  Holds<Same<Server["Terminal"], sdk.Terminal>>,
  Holds<Same<Server["Verdict"], sdk.Verdict>>,
  // The comparison sees a field that is added, made optional or changed, at any depth.
  Fails<Same<Server["Run"], sdk.Run & { more?: string }>>,
  Fails<Same<Server["Port"], Partial<sdk.Port>>>,
  Fails<Same<Server["Run"], Omit<sdk.Run, "logs"> & { logs: { level: number; text: string }[] }>>,
];
