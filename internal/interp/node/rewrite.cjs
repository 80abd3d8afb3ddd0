// Rewrites a cell so that it can await, and so that what it declares becomes global
// and can be declared again. Every line keeps its number.

/** @type {{parse(code: string, options: object): Node}} Node's own copy of acorn. */
const acorn = require(/** @type {string} */ ("internal/deps/acorn/acorn/dist/acorn"));

/** @typedef {{type: string, start: number, end: number, [field: string]: any}} Node An ESTree node. */
/**
 * @typedef {object} Rewritten
 * @property {string[]} names What the cell declares.
 * @property {{source: string, line: number}[]} functions Its function declarations, to run first.
 * @property {string} body An expression for an async function that returns the last value.
 */

// A function's source may be sent to a browser or a worker, where the kernel is absent.
const hook = (/** @type {string} */ name) => `(globalThis.__paddock?.${name} ?? (v => v))`;
const lineBreaks = (/** @type {string} */ text) => text.replace(/[^\n\r\u2028\u2029]/g, "");

/** @type {(node: Node) => Node[]} */
const children = (node) =>
  Object.values(node)
    .flat()
    .filter((child) => typeof child?.type === "string")
    .sort((a, b) => a.start - b.start || b.end - a.end);

/** @type {(pattern: Node | null) => string[]} */
function boundNames(pattern) {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((/** @type {Node} */ p) => boundNames(p.value ?? p));
    case "ArrayPattern":
      return pattern.elements.flatMap(boundNames);
    case "AssignmentPattern":
      return boundNames(pattern.left);
    case "RestElement":
      return boundNames(pattern.argument);
  }
  return [];
}

/** @type {(code: string) => Node} */
function parse(code) {
  const options = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowHashBang: true, preserveParens: true, locations: true };
  try {
    return acorn.parse(code, { ...options, allowImportExportEverywhere: true });
  } catch (error) {
    try {
      return acorn.parse(code, { ...options, sourceType: "module" });
    } catch {
      throw error;
    }
  }
}

/**
 * Throws acorn's SyntaxError, which has the place in `loc`.
 * @type {(code: string) => Rewritten}
 */
exports.rewrite = (code) => {
  code = code.replace(/^#!/, "//");
  const program = parse(code);
  /** @type {string[]} */
  const names = [];
  /** @type {Rewritten["functions"]} */
  const functions = [];

  /** Returns a node's source from an offset on, with its children rewritten.
   * @type {(node: Node, outer: boolean, from?: number) => string} */
  const copy = (node, outer, from = node.start) => {
    outer &&= !/Function|StaticBlock/.test(node.type);
    let text = "";
    for (const child of children(node)) {
      if (child.start < from) continue; // a shorthand property is both key and value
      text += code.slice(from, child.start) + inner(child, node, outer);
      from = child.end;
    }
    return text + code.slice(from, node.end);
  };

  /** Turns a declaration into assignments. @type {(node: Node, parent: Node) => string} */
  const assignments = (node, parent) => {
    let text = "";
    let from = node.start + node.kind.length;
    for (const declarator of node.declarations) {
      names.push(...boundNames(declarator.id));
      const reset = !declarator.init && node.kind === "let" ? " = undefined" : "";
      text += code.slice(from, declarator.start) + copy(declarator, true) + reset;
      from = declarator.end;
    }
    return parent.init === node || parent.left === node ? text : `void (${text});${lineBreaks(code.slice(from, node.end))}`;
  };

  /** Outer says that the node is in no function. @type {(node: Node, parent: Node, outer: boolean) => string} */
  const inner = (node, parent, outer) => {
    if (outer && node.kind === "var") return assignments(node, parent);
    if (node.type === "AwaitExpression") return `await ${hook("wait")}(${copy(node, outer, node.start + "await".length)})`;
    if (node.type === "ImportExpression") return `__paddock.load${copy(node, outer, node.start + "import".length)}`;
    if (parent.type === "ForOfStatement" && parent.await && parent.right === node) return ` ${hook("iterate")}(${copy(node, outer)})`;
    return copy(node, outer);
  };

  /** @type {(node: Node) => string} */
  const importing = (node) => {
    /** @type {Node[]} */
    const specifiers = node.specifiers;
    names.push(...specifiers.map((s) => s.local.name));
    const wanted = specifiers.map((s) => (s.type === "ImportNamespaceSpecifier" ? null : (s.imported?.name ?? s.imported?.value ?? "default")));
    const attributes = Object.fromEntries((node.attributes ?? []).map((/** @type {Node} */ a) => [a.key.name ?? a.key.value, a.value.value]));
    const args = [node.source.value, wanted, attributes].map((arg) => JSON.stringify(arg));
    return `void ([${specifiers.map((s) => s.local.name)}] = await __paddock.bindings(${args}));${lineBreaks(code.slice(node.start, node.end))}`;
  };

  /** @type {(node: Node) => string} */
  const statement = (node) => {
    switch (node.type) {
      case "ImportDeclaration":
        return importing(node);
      case "ExportNamedDeclaration":
      case "ExportDefaultDeclaration":
        if (!node.declaration) return `;${lineBreaks(code.slice(node.start, node.end))}`;
        if (!node.declaration.id && !node.declaration.kind) return `void (${lineBreaks(code.slice(node.start, node.declaration.start))}${inner(node.declaration, node, true)});`;
        return lineBreaks(code.slice(node.start, node.declaration.start)) + statement(node.declaration);
      case "FunctionDeclaration":
        names.push(node.id.name);
        functions.push({ source: (strict ? '"use strict";' : "") + copy(node, false), line: node.loc.start.line });
        return `;${lineBreaks(code.slice(node.start, node.end))}`;
      case "ClassDeclaration":
        names.push(node.id.name);
        return `${node.id.name} = ${copy(node, true)};`;
      case "VariableDeclaration":
        return node.kind.endsWith("using") ? copy(node, true) : assignments(node, program);
      case "ExpressionStatement":
        if (node === last) return `return ${copy(node, true)}`;
    }
    return copy(node, true);
  };

  /** @type {Node[]} */
  const statements = program.body;
  const last = statements.filter((node) => node.type !== "EmptyStatement").at(-1);
  const strict = statements.some((node) => node.directive === "use strict");
  let body = "";
  let from = 0;
  for (const node of statements) {
    body += code.slice(from, node.start) + statement(node);
    from = node.end;
  }
  return { names, functions, body: `(async () => {${body}\n})` };
};
