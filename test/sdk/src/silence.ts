import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { patience, suiteSprite } from "./harness.js";

// The SDK gives up on a command after 45 s without a message.
describe("a command that is silent for 100 s", { ...patience, concurrency: true }, () => {
  const sprite = suiteSprite("silent");
  for (const tty of [false, true]) {
    it(tty ? "survives on a terminal" : "survives without one", async () => {
      const result = await sprite.execFile("sh", ["-c", "sleep 100; printf done"], { tty });
      assert.deepEqual(result, { stdout: "done", stderr: "", exitCode: 0 });
    });
  }
});
