import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, mkdtemp, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Sandbox } from "e2b";
import { patience } from "../harness.js";

const example = "../../examples/e2b";

async function pins(directory: string): Promise<(string | undefined)[]> {
  const { dependencies } = JSON.parse(await readFile(join(directory, "package.json"), "utf8")) as { dependencies: Record<string, string> };
  return [dependencies.e2b, dependencies["@e2b/code-interpreter"]];
}

describe("the example", patience, () => {
  it("prints what its README shows, saves a chart, and leaves no sandbox", async () => {
    // It runs beside this file, with the packages of these tests.
    assert.deepEqual(await pins(example), await pins("."));
    const cwd = await mkdtemp(join(dirname(fileURLToPath(import.meta.url)), "example-"));
    await copyFile(join(example, "analyst.js"), join(cwd, "analyst.js"));
    const fence = new URL("../fence.js", import.meta.url).href;
    const { stdout } = await promisify(execFile)(process.execPath, ["--import", fence, "analyst.js"], { cwd });

    assert.ok((await readFile(join(example, "README.md"), "utf8")).includes("```\n" + stdout + "```\n"), stdout);
    assert.match(stdout, /Saved chart.png/);
    assert.equal((await readFile(join(cwd, "chart.png"))).toString("latin1", 1, 4), "PNG");
    assert.deepEqual(await Sandbox.list().nextItems(), []);
  });
});
