import assert from "node:assert/strict";
import { it } from "node:test";
import { surface } from "./surface.js";

import "./sprites.js";
import "./exec.js";
import "./filesystem.js";
import "./checkpoints.js";
import "./services.js";
import "./ports.js";
import "./urls.js";
import "./policies.js";
import "./limits.js";

// The SDK has no calls for connectors.
const outOfScope: [RegExp, string][] = [
  [/^SpritesClient\.createToken$/, "it mints a token at Fly's own host, whatever the base URL"],
  [/^(ControlConnection|OpConn)\./, "/control answers 404, on which the SDK uses the direct routes"],
];

// A case that fails may leave a socket open, which would keep the program from ending.
function endSoon(): void {
  setTimeout(() => process.exit(1), 30_000).unref();
}

it("has called every public method that is not out of scope", () => {
  endSoon();
  const all = surface();
  const missed = [...all].filter(([label, called]) => !called && !outOfScope.some(([pattern]) => pattern.test(label)));
  assert.deepEqual(missed.map(([label]) => label), []);
  for (const [pattern, reason] of outOfScope) {
    assert.ok([...all].some(([label, called]) => !called && pattern.test(label)), `no method needs the excuse that ${reason}`);
  }
});
