// The kernels: each language, and the forms that results take. One sandbox serves them all.

import { after, before, describe } from "node:test";
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { lasting } from "../harness.js";
import { bash } from "./kernels/bash.js";
import { charts } from "./kernels/charts.js";
import { javascript } from "./kernels/javascript.js";
import { python } from "./kernels/python.js";
import { results } from "./kernels/results.js";

describe("kernels", () => {
  let made: Sandbox | undefined;
  before(async () => (made = await Sandbox.create({ ...lasting, envs: { SHARED: "sandbox's" } })));
  after(() => made?.kill());
  for (const suite of [python, results, charts, javascript, bash]) {
    describe(suite.name, () => {
      suite(() => made ?? assert.fail("the suite has no sandbox"));
    });
  }
});
