// Finds modules for cells: from the working directory, and then among the global packages.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const process = require("node:process");
const { pathToFileURL } = require("node:url");

/** The directories whose node_modules "npm install -g" fills. */
const GLOBAL = ["/usr/local/lib", path.resolve(process.execPath, "../../lib")];

const here = () => path.join(process.cwd(), "cell.js");

/**
 * Returns a require that finds the name, if it is a package's. Node remembers that a package was
 * missing, so it is not asked for one that may be installed later.
 * @param {string} name
 */
function requireFor(name) {
  const local = Module.createRequire(here());
  const pkg = /^(?:@[^/]+\/)?[^./#][^/:]*(?=\/|$)/.exec(name)?.[0];
  if (pkg === undefined || Module.isBuiltin(name)) return local;
  for (const candidate of [local, ...GLOBAL.map((dir) => Module.createRequire(path.join(dir, "cell.js")))]) {
    const has = (/** @type {string} */ dir) => ["", ".js"].some((end) => fs.existsSync(path.join(dir, pkg + end)));
    if (candidate.resolve.paths(name)?.some(has)) return candidate;
  }
  throw Object.assign(new Error(`Cannot find module '${name}'; run: npm install ${pkg}`), { code: "MODULE_NOT_FOUND" });
}

/** @param {string} name @returns {unknown} */
const cellRequire = (name) => requireFor(name)(name);
cellRequire.resolve = (/** @type {string} */ name) => requireFor(name).resolve(name);
cellRequire.cache = require.cache;

/**
 * Calls import() as a module at that path would.
 * @param {string} file @param {string} name @param {unknown} options
 */
function importFrom(file, name, options) {
  const from = /** @type {Module & {_compile: (code: string, file: string) => void}} */ (new Module(file));
  from._compile("module.exports = (name, options) => options ? import(name, options) : import(name)", file);
  const importer = /** @type {unknown} */ (from.exports);
  return /** @type {(name: string, options: unknown) => Promise<Record<string, unknown>>} */ (importer)(name, options);
}

/**
 * Stands for import() in a cell.
 * @param {string | URL} specifier
 * @param {unknown} [options]
 * @param {string[]} [wanted] the exports that must be there
 */
async function load(specifier, options, wanted = []) {
  const name = String(specifier);
  const finder = requireFor(name);
  const notFound = (/** @type {unknown} */ error) => error instanceof Error && "code" in error && error.code === "ERR_MODULE_NOT_FOUND";
  /** @type {Record<string, unknown> | undefined} */
  let found;
  /** @type {unknown} */
  let failure;
  for (const file of [here(), ...GLOBAL.map((dir) => path.join(dir, "cell.js"))]) {
    try {
      found ??= await importFrom(file, name, options);
    } catch (error) {
      if (!notFound(error) || name.startsWith(".")) throw error;
      failure ??= error;
    }
  }
  if (!found) {
    // Debian's packages are only where require looks.
    let file;
    try {
      file = finder.resolve(name);
    } catch {
      throw failure;
    }
    found = await importFrom(here(), pathToFileURL(file).href, options);
  }
  const missing = wanted.find((key) => !(key in found));
  if (missing !== undefined) throw new SyntaxError(`The module '${name}' has no export named '${missing}'`);
  return found;
}

/** @param {string} name @returns {unknown} the module, or undefined */
function optional(name) {
  try {
    return cellRequire(name);
  } catch {
    return undefined;
  }
}

module.exports = { require: cellRequire, load, optional };
