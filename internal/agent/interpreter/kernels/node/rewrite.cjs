// Rewrites a cell so that it may await and import, and so that what it declares is global and
// can be declared again. Every line keeps its number.
"use strict";

/** @import {AnyNode, Pattern, Program, ImportDeclaration, VariableDeclaration} from "acorn" */

/** The global that stands for import(). It is as long as that word. */
const IMPORT = "$mport";

const acorn = /** @type {typeof import("acorn")} */ (parser());

/** @returns {unknown} */
function parser() {
  const internal = "internal/deps/acorn/acorn/dist/acorn";
  try {
    return require(internal);
  } catch {
    return require("acorn");
  }
}

/** @param {string} code @returns {Program} */
const parse = (code) =>
  acorn.parse(code, { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true, allowHashBang: true });

/** @param {string} text */
const blank = (text) => text.replace(/[^\n]/g, " ");

/** @param {Pattern | null} pattern @returns {string[]} */
function namesIn(pattern) {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ArrayPattern":
      return pattern.elements.flatMap(namesIn);
    case "ObjectPattern":
      return pattern.properties.flatMap((p) => namesIn(p.type === "Property" ? p.value : p));
    case "AssignmentPattern":
      return namesIn(pattern.left);
    case "RestElement":
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

/** @param {AnyNode} node @returns {AnyNode[]} */
function childrenOf(node) {
  const values = /** @type {unknown[]} */ (Object.values(node)).flat();
  return /** @type {AnyNode[]} */ (values.filter((value) => typeof value === "object" && value !== null && "type" in value));
}

/** Changes to a text, by positions in the original. Those at one position keep their order. */
class Edits {
  /** @type {{start: number, end: number, text: string}[]} */
  #list = [];

  /** @param {number} start @param {number} end @param {string} text */
  replace(start, end, text) {
    this.#list.push({ start, end, text });
  }

  /** @param {number} at @param {string} text */
  insert(at, text) {
    this.replace(at, at, text);
  }

  /** @param {string} code */
  apply(code) {
    let [result, done] = ["", 0];
    for (const { start, end, text } of this.#list.sort((a, b) => a.start - b.start)) {
      result += code.slice(done, start) + text;
      done = end;
    }
    return result + code.slice(done);
  }
}

class Cell {
  /** @type {string[]} */
  names = [];
  edits = new Edits();
  functions = "";

  /** @param {string} code @param {boolean} typed */
  constructor(code, typed) {
    this.code = code;
    this.typed = typed;
  }

  /** @param {number} start @param {number} end @param {string} text */
  replaceLines(start, end, text) {
    this.edits.replace(start, end, text + this.code.slice(start, end).replace(/[^\n]/g, ""));
  }

  /** @param {AnyNode} node one of the cell's own statements @param {boolean} last */
  statement(node, last) {
    switch (node.type) {
      case "ImportDeclaration":
        this.replaceLines(node.start, node.end, this.imports(node));
        break;
      case "ExportNamedDeclaration":
        this.replaceLines(node.start, node.declaration?.start ?? node.end, ";");
        if (node.declaration) this.statement(node.declaration, false);
        break;
      case "ExportDefaultDeclaration":
        if ("id" in node.declaration && node.declaration.id && node.declaration.type.endsWith("Declaration")) {
          this.replaceLines(node.start, node.declaration.start, ";");
          this.statement(node.declaration, false);
        } else {
          this.edits.replace(node.start, this.code.indexOf("default", node.start) + "default".length, ";exports.default =");
          this.edits.insert(node.end, ";");
        }
        break;
      case "FunctionDeclaration":
        this.functions += blank(this.code.slice(this.functions.length, node.start)) + this.code.slice(node.start, node.end);
        this.replaceLines(node.start, node.end, ";");
        break;
      case "ClassDeclaration":
        this.names.push(...namesIn(node.id));
        this.edits.insert(node.start, `;${namesIn(node.id).join()} = `);
        this.edits.insert(node.end, ";");
        break;
      case "VariableDeclaration":
        this.variables(node);
        break;
      default:
        if (last && node.type === "ExpressionStatement") {
          this.edits.insert(node.start, ";return (");
          this.edits.insert(this.code[node.end - 1] === ";" ? node.end - 1 : node.end, ");");
        }
        this.nested(node);
    }
  }

  /** Turns a declaration into assignments. @param {VariableDeclaration} node @param {AnyNode} [loop] whose head it is in */
  variables(node, loop) {
    this.names.push(...node.declarations.flatMap((d) => namesIn(d.id)));
    this.edits.replace(node.start, node.start + node.kind.length, loop ? "" : "{void (");
    for (const d of node.declarations) {
      if (!d.init && node.kind !== "var") this.edits.insert(d.end, " = undefined");
    }
    if (!loop) {
      this.replaceLines(node.declarations.at(-1)?.end ?? node.end, node.end, ")}");
    }
  }

  /** Finds each "var" that is in no function. @param {AnyNode} parent */
  nested(parent) {
    for (const node of childrenOf(parent)) {
      if (node.type === "VariableDeclaration" && node.kind === "var") {
        this.variables(node, parent.type.startsWith("For") && "body" in parent && parent.body !== node ? parent : undefined);
      } else if (!/Function|Class/.test(node.type)) {
        this.nested(node);
      }
    }
  }

  /** @param {ImportDeclaration} node */
  imports(node) {
    const key = (/** @type {AnyNode} */ name) => (name.type === "Literal" ? String(name.value) : this.code.slice(name.start, name.end));
    const named = node.specifiers.flatMap((s) =>
      s.type === "ImportNamespaceSpecifier" ? [] : [{ from: s.type === "ImportSpecifier" ? key(s.imported) : "default", to: s.local.name }],
    );
    const whole = node.specifiers.find((s) => s.type === "ImportNamespaceSpecifier");
    this.names.push(...node.specifiers.map((s) => s.local.name));
    const attributes = /\s(with|assert)\s*(\{[^}]*\})/.exec(this.code.slice(node.source.end, node.end));
    const options = attributes ? `{${attributes[1] ?? ""}: ${attributes[2]?.replaceAll("\n", " ") ?? ""}}` : "undefined";
    // In TypeScript, a missing export may be a type.
    const wanted = JSON.stringify(this.typed ? [] : named.map((n) => n.from));
    const pattern = named.map((n) => `${JSON.stringify(n.from)}: ${n.to}`).join(", ");
    return `;({${pattern}} = ${whole ? whole.local.name + " = " : ""}await ${IMPORT}(${JSON.stringify(node.source.value)}, ${options}, ${wanted}));`;
  }
}

/** @param {string} code @returns {{code: string, program: Program}} */
function read(code) {
  if (/^\s*\{[^]*\}\s*$/.test(code)) {
    try {
      return { code: `(${code})`, program: parse(`(${code})`) };
    } catch {
      // It is a block, and no object.
    }
  }
  return { code: code.replace(/^#!/, "//"), program: parse(code) };
}

/**
 * @param {string} source
 * @param {{typed: boolean}} options typed is for what was TypeScript
 * @returns {{names: string[], functions: string, body: string}} the globals to make, a script that
 * declares the functions, and one whose value is an async function that does the rest
 */
function rewrite(source, { typed }) {
  const { code, program } = read(source);
  const calls = new Edits();
  /** @type {AnyNode[]} */
  const todo = code.includes("import") ? [program] : [];
  for (let node; (node = todo.pop()); ) {
    if (node.type === "ImportExpression") calls.replace(node.start, node.start + IMPORT.length, IMPORT);
    for (const child of childrenOf(node)) todo.push(child);
  }
  const cell = new Cell(calls.apply(code), typed);
  // TypeScript adds an empty export to some cells.
  const last = program.body.findLast((n) => n.type !== "EmptyStatement" && !(n.type === "ExportNamedDeclaration" && !n.declaration));
  for (const node of program.body) cell.statement(node, node === last);
  return { names: cell.names, functions: cell.functions, body: `(async () => {${cell.edits.apply(cell.code)}\n})` };
}

module.exports = { IMPORT, rewrite };
