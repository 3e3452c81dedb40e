// A kernel for JavaScript and TypeScript. The agent sends a line of JSON for each cell on
// descriptor 3, and reads the reports from there. Output goes to stdout and stderr.
"use strict";

// Cells may declare globals of these names.
const process = require("node:process");
const { setImmediate } = require("node:timers/promises");

const fs = require("node:fs");
const net = require("node:net");
const readline = require("node:readline");
const util = require("node:util");
const vm = require("node:vm");

const modules = require("./modules.cjs");
const random = require("./random.cjs");
const { IMPORT, rewrite } = require("./rewrite.cjs");

/**
 * @typedef {object} Request See the Go type of that name.
 * @property {number} serial
 * @property {string} [code]
 * @property {Record<string, string>} [once]
 * @property {Record<string, string | null>} [set]
 * @property {string} [dir]
 * @property {boolean} [copied]
 */

const STATUS_LACKING = 78;
const MAX_JSON = 8 << 20;

const compile = process.argv[2] === "typescript" ? typescript() : undefined;
const agent = new net.Socket({ fd: 3 });
let cells = 0;
/** @type {((error: Error) => void) | undefined} */
let abandon;

/** @returns {(code: string) => string} */
function typescript() {
  const ts = /** @type {typeof import("typescript") | undefined} */ (modules.optional("typescript"));
  if (!ts?.transpileModule) {
    fs.writeSync(2, "this machine has no TypeScript; use the image code-interpreter, or run: sudo apt-get install node-typescript\n");
    process.exit(STATUS_LACKING);
  }
  // A later cell may use what this one only imports.
  const keepImports = Number.parseInt(ts.version) < 5 ? "preserveValueImports" : "verbatimModuleSyntax";
  const compilerOptions = { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.ESNext, [keepImports]: true };
  return (code) => {
    const { outputText, diagnostics } = ts.transpileModule(code, { compilerOptions, reportDiagnostics: true });
    const problem = diagnostics?.find((d) => d.file);
    if (problem?.file) {
      const { line, character } = problem.file.getLineAndCharacterOfPosition(problem.start ?? 0);
      throw new SyntaxError(`${ts.flattenDiagnosticMessageText(problem.messageText, "\n")} (${line + 1}:${character})`);
    }
    return outputText;
  };
}

/** @param {object} message */
function report(message) {
  agent.write(JSON.stringify(message) + "\n");
}

/** @param {Record<string, string | null | undefined>} variables */
function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (typeof value === "string") process.env[name] = value;
    else Reflect.deleteProperty(process.env, name);
  }
}

/** Makes a global that can be assigned to, which one like crypto cannot. @param {string} name */
function declare(name) {
  const existing = Object.getOwnPropertyDescriptor(globalThis, name);
  if (!existing || (!existing.writable && existing.configurable)) {
    const value = /** @type {unknown} */ (Reflect.get(globalThis, name));
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true, enumerable: true });
  }
}

/** @param {Request} request @returns {Promise<unknown>} */
function evaluate({ serial, code = "" }) {
  const filename = `cell-${++cells}`;
  const { names, functions, body } = rewrite(compile ? compile(code) : code, { typed: compile !== undefined });
  const hoisted = new vm.Script(functions, { filename });
  const script = new vm.Script(body, { filename });
  names.forEach(declare);
  hoisted.runInThisContext();
  const start = /** @type {unknown} */ (script.runInThisContext());
  // Only code that a script calls can be interrupted, and only until its first await.
  Object.defineProperty(globalThis, "$roost", {
    configurable: true,
    value: () => {
      Reflect.deleteProperty(globalThis, "$roost");
      report({ serial, running: true });
      return /** @type {() => Promise<unknown>} */ (start)();
    },
  });
  return new Promise((resolve, reject) => {
    abandon = reject;
    const running = /** @type {unknown} */ (vm.runInThisContext("$roost()", { filename: __filename, breakOnSigint: true }));
    /** @type {Promise<unknown>} */ (running).then(resolve, reject);
  });
}

/** @param {unknown} value @returns {Record<string, unknown>} the value by MIME type */
function present(value) {
  /** @type {Record<string, unknown>} */
  const forms = { "text/plain": util.inspect(value, { depth: 4, maxStringLength: null }) };
  if (Array.isArray(value) || (typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype)) {
    try {
      const json = JSON.stringify(value);
      if (json.length <= MAX_JSON) forms["application/json"] = JSON.parse(json);
    } catch {
      // It has a cycle or a BigInt, and keeps its text.
    }
  }
  return forms;
}

/** @param {unknown} thrown */
function describe(thrown) {
  if (!util.types.isNativeError(thrown) && !(thrown instanceof Error)) {
    const text = typeof thrown === "string" ? thrown : util.inspect(thrown);
    return { ename: "Error", evalue: text, traceback: [`Uncaught ${text}`] };
  }
  const text = (/** @type {unknown} */ value) => (typeof value === "string" ? value : util.inspect(value));
  const ours = (/** @type {string} */ line) => /^\s+at /.test(line) && (line.includes(__dirname) || /node:vm|task_queues|acorn|new Promise/.test(line));
  const traceback = text(thrown.stack ?? thrown.message).split("\n");
  return { ename: text(thrown.name), evalue: text(thrown.message), traceback: traceback.filter((line) => !ours(line)) };
}

/** @param {Request} request */
async function run(request) {
  const { serial, once = {} } = request;
  setVariables(request.set ?? {});
  const before = Object.fromEntries(Object.keys(once).map((name) => [name, process.env[name]]));
  setVariables(once);
  try {
    if (request.copied) random.replaceMath();
    if (request.dir) process.chdir(request.dir);
    const value = await evaluate(request);
    if (value !== undefined) report({ serial, result: present(value) });
  } catch (thrown) {
    report({ serial, error: describe(thrown) });
  }
  abandon = undefined;
  await setImmediate(); // for rejections that nobody has handled
  setVariables(before);
  report({ serial, done: true });
}

for (const stream of [process.stdout, process.stderr]) {
  // Otherwise a full pipe makes Node keep the output, which then comes after the cell's end.
  /** @type {{_handle?: {setBlocking?: (on: boolean) => void}}} */ (/** @type {unknown} */ (stream))._handle?.setBlocking?.(true);
}
random.replaceCrypto();
process.execArgv = [];
process.argv.length = 1;
process.on("SIGINT", () => abandon?.(new Error("the cell was interrupted")));
process.on("uncaughtException", (thrown) => process.stderr.write(`Uncaught ${describe(thrown).traceback.join("\n")}\n`));

const module_ = { exports: {} };
Object.assign(globalThis, { require: modules.require, module: module_, exports: module_.exports });
Object.defineProperty(globalThis, IMPORT, { value: modules.load });

readline
  .createInterface({ input: agent })
  .on("line", (line) => {
    const request = /** @type {unknown} */ (JSON.parse(line));
    void run(/** @type {Request} */ (request));
  })
  .on("close", () => process.exit());
report({ serial: 0, done: true });
