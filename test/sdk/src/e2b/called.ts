// Checks, after all the areas of a list, that they called their share of the SDKs.

import assert from "node:assert/strict";
import { it } from "node:test";
import { surface } from "./surface.js";

const [list, coverage = assert.fail("name a list and its coverage")] = process.argv.slice(2);

/** What the slow list must call. The fast list must call all the rest. */
const slow = /^(interpreter\.|TemplateBase[.#]|ReadyCmd#|LogEntry#|waitFor|defaultBuildLogger$|Git#)/;

const excused: [RegExp, string][] = [
  [/^interpreter\.OutputMessage#toString$/, "the package declares the class and does not have it"],
];

it(`has called every public method that falls to the ${String(list)} list`, () => {
  const all = surface(coverage);
  for (const label of ["Sandbox.create", "Commands#run", "Volume#readFile", "interpreter.Sandbox#runCode"]) assert.ok(all.has(label), label);
  const share = [...all].filter(([label]) => slow.test(label) === (list === "slow"));
  const missed = share.filter(([label, called]) => !called && !excused.some(([pattern]) => pattern.test(label)));
  assert.equal(missed.map(([label]) => label).join(" "), "");
  for (const [pattern, reason] of excused) {
    const covered = [...all.keys()].filter((label) => pattern.test(label));
    assert.notDeepEqual(covered, [], `no method needs the excuse that ${reason}`);
    assert.deepEqual(share.filter(([label, called]) => called && pattern.test(label)), [], `these need no excuse`);
  }
});
