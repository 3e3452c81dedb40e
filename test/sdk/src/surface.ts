// Finds every public method and function in the SDK's declarations, and counts the
// calls to each. The counting passes all calls through as they are.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { mock } from "node:test";
import * as exported from "@fly/sprites";
import ts from "typescript";

/** The SDK's exports. A module's own cannot be counted, so call functions through this. */
export const sdk = { ...exported };

const dist = new URL(".", import.meta.resolve("@fly/sprites"));
const classes = readdirSync(dist)
  .filter((file) => file.endsWith(".d.ts"))
  .flatMap((file) => [...ts.createSourceFile(file, readFileSync(new URL(file, dist), "utf8"), ts.ScriptTarget.Latest, true).statements])
  .filter(ts.isClassDeclaration);

/** Includes what a class inherits from another of the SDK's. */
function publicMethods(name: string | undefined): ts.ClassElement[] {
  const declared = classes.find((c) => c.name?.text === name);
  if (!declared) return [];
  const own = declared.members
    .filter((member) => ts.isMethodDeclaration(member) || ts.isGetAccessor(member))
    .filter((member) => !(ts.getCombinedModifierFlags(member) & ts.ModifierFlags.NonPublicAccessibilityModifier));
  const base = declared.heritageClauses?.find((clause) => clause.token === ts.SyntaxKind.ExtendsKeyword);
  return [...own, ...publicMethods(base?.types[0]?.expression.getText())];
}

type Methods = Record<string | symbol, () => unknown>;

const counters = new Map<string, () => number>();

function count(label: string, owner: unknown, name: string, getter = false): void {
  if (counters.has(label)) return; // an overload
  const key = name === "[Symbol.asyncIterator]" ? Symbol.asyncIterator : name;
  const spy = mock.method(owner as Methods, key, { getter } as { getter: true });
  counters.set(label, () => spy.mock.callCount());
}

for (const [name, value] of Object.entries(exported)) {
  if (typeof value !== "function") continue;
  const methods = publicMethods(name);
  if (!value.toString().startsWith("class ")) count(name, sdk, name);
  else assert.ok(classes.some((c) => c.name?.text === name), `the class ${name} has no declaration`);
  for (const method of methods) {
    const isStatic = ts.getCombinedModifierFlags(method) & ts.ModifierFlags.Static;
    const member = method.name?.getText() ?? "";
    count(`${name}.${member}`, isStatic ? value : value.prototype, member, ts.isGetAccessor(method));
  }
}

/** Says, for each public method and function, whether it has been called. */
export function surface(): Map<string, boolean> {
  return new Map([...counters].map(([label, calls]) => [label, calls() > 0]));
}
