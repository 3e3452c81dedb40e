// The kernel's own cases are in internal/agent. These need the image.

import assert from "node:assert/strict";
import { it } from "node:test";
import type { Sandbox } from "@e2b/code-interpreter";
import { run, value } from "../../code.js";
import { lasting, sh } from "../../harness.js";
import { printed, raised } from "./cells.js";

export function javascript(sandbox: () => Sandbox): void {
  it("keeps its state through a pause", async () => {
    const language = "js";
    const first = await run(sandbox(), "import os from 'node:os'; const n = await Promise.resolve(2); console.log('hé'); ({ n })", { language });
    assert.deepEqual([first.logs.stdout, first.text, first.results[0]?.json], [["hé\n"], "{ n: 2 }", { n: 2 }]);
    await printed(sandbox(), "N=3", { language: "bash" });
    await sandbox().pause();
    await sandbox().connect(lasting);
    assert.equal(await value(sandbox(), "`${n} ${os.userInfo().username} ${process.env.SHARED}`", { language }), "2 root sandbox's");
    assert.equal(await printed(sandbox(), "echo $N", { language: "bash" }), "3\n");
  });

  it("finds Debian's packages, and global ones that come later", async () => {
    const language = "javascript";
    assert.equal(await value(sandbox(), "import semver from 'semver'; semver.major('3.1.0')", { language }), "3");
    assert.match((await raised(sandbox(), "require('later')", { language })).value, /npm install later/);
    await sh(sandbox(), `mkdir -p /usr/local/lib/node_modules/later; cd "$_"; echo '{"main":"m.js"}' >package.json; echo 'exports.n = 4' >m.js`, "root");
    assert.equal(await value(sandbox(), "import { n } from 'later'; n + require('later').n", { language }), "8");
  });

  it("runs TypeScript", async () => {
    const language = "ts";
    await value(sandbox(), "import { join, ParsedPath } from 'node:path'; enum Kind { A = 5 }; interface P { n: number }; const p: P = { n: Kind.A }", { language });
    assert.equal(await value(sandbox(), "const twice = async <T,>(x: T): Promise<T[]> => [x, x]; join(...(await twice(`${p.n}`)))", { language }), "5/5");
    const error = await raised(sandbox(), "let a: = 1", { language });
    assert.deepEqual([error.name, error.value], ["SyntaxError", "Type expected. (1:7)"]);
  });
}
