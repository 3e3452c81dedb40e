// Finds the public methods and functions in the declarations of both packages, and reads
// from V8's coverage which of them ran. So the packages are not touched, and the classes
// that they do not export count too.

import { readdirSync, readFileSync } from "node:fs";
import type { Profiler } from "node:inspector";
import { join } from "node:path";
import ts from "typescript";

const packages = { e2b: "", "@e2b/code-interpreter": "interpreter." };

/** A file's functions and public methods, each with the offset at which it ends. */
function members(url: URL): Map<string, number> {
  const source = ts.createSourceFile(url.pathname, readFileSync(url, "utf8"), ts.ScriptTarget.Latest, true);
  const found = new Map<string, number>();
  const addClass = (name: string, node: ts.ClassLikeDeclaration): void => {
    for (const member of node.members) {
      if (!ts.isMethodDeclaration(member) && !ts.isGetAccessor(member)) continue;
      const flags = ts.getCombinedModifierFlags(member);
      if (flags & (ts.ModifierFlags.NonPublicAccessibilityModifier | ts.ModifierFlags.Abstract)) continue;
      found.set(`${name}${flags & ts.ModifierFlags.Static ? "." : "#"}${member.name.getText()}`, member.end);
    }
  };
  for (const node of source.statements) {
    if (ts.isFunctionDeclaration(node) && node.name) found.set(node.name.text, node.end);
    else if (ts.isClassDeclaration(node) && node.name) addClass(node.name.text, node);
    else if (ts.isVariableStatement(node)) {
      for (const { name, initializer } of node.declarationList.declarations) {
        if (initializer && ts.isClassExpression(initializer)) addClass(name.getText(), initializer);
      }
    }
  }
  return found;
}

/**
 * Says whether each has run in a process whose coverage is in the directory. A static
 * method is named Class.method, and any other Class#method.
 */
export function surface(coverage: string): Map<string, boolean> {
  const scripts = readdirSync(coverage).flatMap(
    (file) => (JSON.parse(readFileSync(join(coverage, file), "utf8")) as { result: Profiler.ScriptCoverage[] }).result,
  );
  const all = new Map<string, boolean>();
  for (const [name, prefix] of Object.entries(packages)) {
    const program = new URL(import.meta.resolve(name));
    const functions = scripts.filter(({ url }) => decodeURI(url) === decodeURI(program.href)).flatMap((script) => script.functions);
    const ran = new Set(functions.flatMap(({ ranges: [whole] }) => (whole?.count ? [whole.endOffset] : [])));
    const defined = members(program);
    for (const label of members(new URL("index.d.ts", program)).keys()) {
      all.set(prefix + label, ran.has(defined.get(label) ?? -1));
    }
  }
  return all;
}
