// The kernel's own cases are in internal/agent. These need a machine.

import assert from "node:assert/strict";
import { it } from "node:test";
import type { Sandbox } from "@e2b/code-interpreter";
import { run } from "../../code.js";
import { printed, raised } from "./cells.js";

export function bash(sandbox: () => Sandbox): void {
  const language = "bash";

  it("keeps its state through failures", async () => {
    assert.equal(await printed(sandbox(), 'cd /tmp; f() { echo "$PWD $SHARED $1"; }; f "$ONCE"', { language, envs: { ONCE: "ö" } }), "/tmp sandbox's ö\n");
    const failed = await run(sandbox(), "set -eu; cat; echo no >/dev/stderr; (exit 3); echo unreached", { language });
    assert.deepEqual([failed.error?.name, failed.error?.value, failed.logs], ["ExitStatus", "3", { stdout: [], stderr: ["no\n"] }]);
    assert.equal((await raised(sandbox(), "if (", { language })).value, "2");
    assert.equal(await printed(sandbox(), 'f "[$ONCE]"; exit 0; echo unreached', { language }), "/tmp sandbox's []\n");
  });
}
