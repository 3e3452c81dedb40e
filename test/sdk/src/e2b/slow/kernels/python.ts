import assert from "node:assert/strict";
import { it } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { run, value } from "../../code.js";
import { lasting, rest, roost, sh } from "../../harness.js";
import { printed, raised } from "./cells.js";

export function python(sandbox: () => Sandbox): void {
  it("starts warm, with nothing of the warm-up to be seen", async () => {
    const first = await run(sandbox(), "[name for name in dir() if name[0] != '_'], 'matplotlib.pyplot' in __import__('sys').modules");
    assert.equal(first.text, "(['In', 'Out', 'exit', 'get_ipython', 'open', 'quit'], True)");
    assert.deepEqual([first.executionCount, first.results.length, first.logs], [1, 1, { stdout: [], stderr: [] }]);
  });

  it("runs as root in the user's home, and listens on no port", async () => {
    assert.equal(await value(sandbox(), "import os; os.getuid(), os.getcwd()"), "(0, '/home/user')");
    assert.equal(await sh(sandbox(), "tail -qn +2 /proc/net/tcp /proc/net/tcp6 | awk '$4 == \"0A\"'"), "");
  });

  it("imports what the user installs later", async () => {
    assert.equal((await raised(sandbox(), "import later")).name, "ModuleNotFoundError");
    await sh(sandbox(), 'd=$(python3 -m site --user-site); mkdir -p "$d"; echo "n = 7" >"$d/later.py"');
    assert.equal(await value(sandbox(), "import later; later.n"), "7");
  });

  it("passes on what threads, children and C write", async () => {
    const code = `
      import ctypes, multiprocessing, subprocess, sys, threading
      for kind in threading.Thread, multiprocessing.Process:
          worker = kind(target=print, args=[kind.__name__]); worker.start(); worker.join()
      subprocess.run(["echo", "child"]); ctypes.CDLL(None).write(1, b"C\\n", 2)
      for byte in "żółw 🐢\\n".encode(): os.write(1, bytes([byte])); __import__("time").sleep(0.03)
      sys.stdout.close(); sys.stdout.buffer.write(b"\\xff"); print("\\ud800", file=sys.stderr)`;
    const { logs, error } = await run(sandbox(), code);
    assert.deepEqual([logs.stdout.join(""), logs.stderr.join(""), error], ["Thread\nProcess\nchild\nC\nżółw 🐢\n\ufffd", "\\ud800\n", undefined]);
    assert.equal(await printed(sandbox(), "!echo shell"), "shell\r\n");
  });

  it("loses nothing of a flood to a slow reader", async () => {
    let stalled = false;
    const stall = async (): Promise<void> => {
      if (!stalled) await new Promise((resolve) => setTimeout(resolve, 500));
      stalled = true;
    };
    const flood = await run(sandbox(), "for i in range(1500): display({'n': i, 'pad': 'x' * 2000}); print('é' * 2000)", { onStdout: stall });
    assert.ok(flood.logs.stdout.join("") === ("é".repeat(2000) + "\n").repeat(1500));
    assert.deepEqual(flood.results.map((r) => (r.json as unknown as { n: number }).n), [...Array(1500).keys()]);
  });

  it("gives errors as data, and keeps its variables", async () => {
    const error = await raised(sandbox(), "kept = 1\ndef f(): raise ValueError('nö \\ud800')\nf()");
    assert.deepEqual([error.name, error.value], ["ValueError", "nö \ufffd"]);
    assert.match(error.traceback, /line 3\n[^]*def f\(\)/);
    assert.ok(!error.traceback.includes("\x1b"));
    const names = { "1 +": "SyntaxError", "input('?')": "StdinNotImplementedError", "exit()": "SystemExit", "%nothing": "UsageError" };
    for (const [code, name] of Object.entries(names)) assert.equal((await raised(sandbox(), code)).name, name);
    assert.equal(await value(sandbox(), "import asyncio; await asyncio.sleep(0); kept, sys.stdin.read(), sys.argv[1:]"), "(1, '', [])");
    assert.match((await run(sandbox(), "len?")).results[0]?.text ?? "", /number of items/);
  });

  it("undoes a cell's variables, and not those that the code sets", async () => {
    const read = "[os.environ.get(name) for name in ('SHARED', 'ONCE', 'OWN')]";
    assert.equal(await value(sandbox(), `os.environ['OWN'] = 'o'; ${read}`, { envs: { SHARED: "s", ONCE: "a=\n" } }), "['s', 'a=\\n', 'o']");
    assert.equal(await value(sandbox(), read), `["sandbox's", None, 'o']`);
  });

  it("draws other numbers in a copy, unless the code has seeded them", async () => {
    const context = await sandbox().createCodeContext();
    const setUp = "import numpy, platform, random, ssl, tempfile; ssl.RAND_bytes(1); tempfile.mktemp(); platform.node()";
    await value(sandbox(), setUp);
    await value(sandbox(), `${setUp}; random.seed(1); numpy.random.seed(1)`, { context });
    const js = { language: "js" };
    await value(sandbox(), "import { randomUUID as uuid, randomBytes as bytes } from 'node:crypto'; uuid(); Math.random()", js);
    const [copy] = await sandbox().fork({ ...lasting, count: 1 });
    assert.ok(copy instanceof Sandbox);
    for (const draw of ["random.random()", "numpy.random.rand()"]) {
      assert.notEqual(await value(copy, draw), await value(sandbox(), draw));
      assert.equal(await value(copy, draw, { context }), await value(sandbox(), draw, { context }));
    }
    for (const draw of ["ssl.RAND_bytes(16)", "tempfile.mktemp()"]) {
      assert.notEqual(await value(copy, draw, { context }), await value(sandbox(), draw, { context }), draw);
    }
    for (const draw of ["Math.random()", "uuid()", "bytes(16)", "crypto.randomUUID()", "crypto.getRandomValues(new Uint32Array(4))"]) {
      assert.notEqual(await value(copy, draw, js), await value(sandbox(), draw, js), draw);
    }
    assert.equal(await value(copy, "platform.node() == os.environ['E2B_SANDBOX_ID'] and platform.node()"), copy.sandboxId);

    await rest("POST", `/v1/sprites/${copy.sandboxId}/policy/privileges`, { noNewPrivileges: true });
    const confined = await run(copy, "import os; os.getuid()");
    assert.equal(confined.text, "1000");
    assert.match(confined.logs.stderr.join(""), /new kernel/);
    await copy.kill();
    await sandbox().removeCodeContext(context);
  });

  it("runs an installed kernelspec by its language", async () => {
    const spec = { argv: ["python3", "-m", "ipykernel_launcher", "-f", "{connection_file}"], language: "Snake", env: { FROM: "${SHARED}!" }, interrupt_mode: "message" };
    await sandbox().files.write("/home/user/.local/share/jupyter/kernels/other/kernel.json", JSON.stringify(spec));
    const language = "snake";
    const first = await run(sandbox(), "import os, time; print('ü'); os.environ['FROM']", { language });
    assert.deepEqual([first.text, first.logs.stdout.join("")], [`sandbox's!`, "ü\n"]);
    const leave = (): never => assert.fail("the caller leaves");
    await assert.rejects(run(sandbox(), "n = 5; print(flush=True); time.sleep(9999)", { language, onStdout: leave }), /the caller leaves/);
    await sandbox().pause();
    await sandbox().connect(lasting);
    assert.equal(await value(sandbox(), "n", { language }), "5");
    await assert.rejects(run(sandbox(), "1", { language, envs: { A: "b" } }), /400/); // the SDK drops the words
    await assert.rejects(roost("run", sandbox().sandboxId, "-l", language, "-e", "A=b", "1"), /no variables for one cell/);
  });
}
