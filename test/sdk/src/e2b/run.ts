// Runs one area, such as fast/volumes.js, behind the fence.

import assert from "node:assert/strict";
import { it } from "node:test";
import { refused } from "./fence.js";

await import(`./${process.argv[2] ?? assert.fail("name an area")}`);

it("tried no server but the test's", () => {
  // A case that fails may leave a socket open, which would keep the program from ending.
  setTimeout(() => process.exit(1), 30_000).unref();
  assert.deepEqual(refused, []);
});
