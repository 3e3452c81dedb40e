import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { client, patience, sprite } from "./harness.js";
import { call, refusal, type Arguments } from "./tools.js";

interface Run {
  stdout: string;
  results: string;
  error?: { name: string; value: string };
  timed_out?: boolean;
}

const run = (code: string, args: Arguments = {}): Promise<Run> => call(client, "run_code", { sprite, code, language: "js", timeout: "4m", ...args });

// The base image has no Jupyter kernel, so plots are tested with the interpreter's image.
export function codeSuite(): void {
  describe("code", patience, () => {
    it("keeps variables, also after an error and a timeout", async () => {
      const first = await run("let n = 41; console.log(process.env.WORD)", { env: { WORD: "żółw" } });
      assert.equal(first.stdout, "żółw\n");
      const { error } = await run("throw new RangeError('too far')");
      assert.deepEqual([error?.name, error?.value], ["RangeError", "too far"]);
      assert.equal((await run("while (true) {}", { timeout: "300ms" })).timed_out, true);
      assert.equal((await run("n + 1")).results, "42\n");
    });

    it("says what it cannot run", async () => {
      assert.match(await refusal(client, "run_code", { sprite, code: "1", language: "cobol" }), /cobol/);
      assert.match(await refusal(client, "run_code", { sprite, code: "1" }), /code-interpreter/);
    });
  });
}
