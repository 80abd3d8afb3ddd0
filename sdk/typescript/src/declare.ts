// JSON Schema as TypeScript, for a model to read.

import { isPlain } from "./json.js";

type Schema = Record<string, unknown>;

export interface Signature {
  name: string;
  description: string | undefined;
  input: unknown;
  output: unknown;
}

/** Keywords that a type cannot express, and that a comment gives instead. */
const constraints = ["default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"];

/** Declares the global `tools`. */
export function declare(signatures: Signature[]): string {
  const aliases: string[] = [];
  const members = signatures.map(({ name, description, input, output }) => {
    const optional = isPlain(input) && input.type === "object" && !list(input.required).length;
    return `${comment(description, "  ")}  ${key(name)}(input${optional ? "?" : ""}: ${render(input, aliases)}): Promise<${render(output, aliases)}>;\n`;
  });
  return `${aliases.join("")}declare const tools: {\n${members.join("")}};\n`;
}

function render(root: unknown, aliases: string[]): string {
  const names = new Map<string, string>();

  // Each reference gets a name, so that a recursive one ends and a repeated one is written once.
  function reference(ref: string): string {
    if (!/^#(\/|$)/.test(ref)) return "any";
    if (!names.has(ref)) {
      const i = aliases.push("") - 1;
      names.set(ref, `Type${i + 1}`);
      const steps = ref.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
      const target = steps.reduce((node, step) => (node as Schema | undefined)?.[step], root);
      aliases[i] = `type Type${i + 1} = ${type(target, "")};\n`;
    }
    return names.get(ref)!;
  }

  function type(schema: unknown, indent: string): string {
    if (!isPlain(schema)) return schema === false ? "never" : "any";
    if (typeof schema.$ref === "string") return reference(schema.$ref);
    if ("const" in schema) return literal(schema.const);
    if (Array.isArray(schema.enum)) return union(schema.enum.map(literal));
    const kinds = [schema.type ?? (schema.properties ? "object" : [])].flat();
    const parts = [
      ...(kinds.length > 0 ? [union(kinds.map((kind) => ofKind(kind, schema, indent)))] : []),
      ...[schema.anyOf, schema.oneOf].filter(Array.isArray).map((choices) => union(choices.map((s) => type(s, indent)))),
      ...list(schema.allOf).map((s) => type(s, indent)),
    ];
    return parts.length > 1 ? parts.map((part) => `(${part})`).join(" & ") : (parts[0] ?? "any");
  }

  function ofKind(kind: unknown, schema: Schema, indent: string): string {
    if (kind === "object") return object(schema, indent);
    if (kind === "array") {
      const tuple = schema.prefixItems ?? schema.items;
      return Array.isArray(tuple) ? `[${tuple.map((s) => type(s, indent)).join(", ")}]` : `Array<${type(tuple, indent)}>`;
    }
    if (kind === "integer") return "number";
    return kind === "string" || kind === "number" || kind === "boolean" || kind === "null" ? kind : "any";
  }

  function object(schema: Schema, indent: string): string {
    const properties = Object.entries(isPlain(schema.properties) ? schema.properties : {});
    const others = schema.additionalProperties;
    if (properties.length === 0) return others === false ? "{}" : `{ [key: string]: ${type(others, indent)} }`;
    const inner = `${indent}  `;
    const lines = properties.map(([name, s]) =>
      `${comment(notes(s), inner)}${inner}${key(name)}${list(schema.required).includes(name) ? "" : "?"}: ${type(s, inner)};\n`);
    if (others) lines.push(`${inner}[key: string]: any;\n`);
    return `{\n${lines.join("")}${indent}}`;
  }

  return type(root, "  ");
}

function notes(schema: unknown): string {
  if (!isPlain(schema)) return "";
  // Zod bounds every integer by the safe range, and spells each format out as a pattern.
  const useful = (word: string) =>
    word in schema && Math.abs(Number(schema[word])) !== Number.MAX_SAFE_INTEGER && !(word === "pattern" && schema.format);
  const tags = constraints.filter(useful).map((word) => `@${word} ${literal(schema[word])}`);
  return [schema.description, schema.type === "integer" && "@integer", ...tags].filter(Boolean).join(" ");
}

const list = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const literal = (value: unknown) => JSON.stringify(value);
const union = (types: string[]) => [...new Set(types)].join(" | ") || "never";
// A method named new would declare a constructor.
const key = (name: string) => (/^[A-Za-z_$][\w$]*$/.test(name) && name !== "new" ? name : literal(name));

function comment(text: string | undefined, indent: string): string {
  return text ? `${indent}/** ${text.trim().replaceAll("*/", "*\\/").replaceAll("\n", `\n${indent} * `)} */\n` : "";
}
