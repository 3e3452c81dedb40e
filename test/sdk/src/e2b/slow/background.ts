import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { describe, it } from "node:test";
import { AuthenticationError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";
import { assertHas, eventually, failsWith, lasting, makeKey, patience, restartServer, sh, suiteSandbox } from "../harness.js";

/** Options for a command that runs until the test ends it. */
const background = { background: true, timeoutMs: 0 } as const;
const unhurried = { timeoutMs: 600_000 };

async function isListed(sandbox: Sandbox, pid: number): Promise<boolean> {
  return (await sandbox.commands.list()).some((process) => process.pid === pid);
}

describe("long commands", patience, () => {
  const sandbox = suiteSandbox();

  it("lose nothing of long output to a reader that waits", async () => {
    let held = false;
    const { stdout } = await sandbox().commands.run("seq 1000000", {
      ...unhurried,
      onStdout: async () => {
        if (held) return;
        held = true;
        await sh(sandbox(), "sleep 0.3");
      },
    });
    assert.ok(stdout === Array.from({ length: 1_000_000 }, (_, i) => `${i + 1}\n`).join(""), `got ${stdout.length} other characters`);
  });

  it("take long input from calls that overlap", async () => {
    const { commands } = sandbox();
    const handle = await commands.run("sort | sha256sum", { ...background, stdin: true });
    const lines = ["a", "b", "c", "d"].map((letter, i) => `${letter.repeat(i === 0 ? 2_000_000 : 200_000)}\n`);
    await Promise.all(lines.map((line, i) => (i % 2 ? handle.sendStdin(line) : commands.sendStdin(handle.pid, new TextEncoder().encode(line)))));
    await handle.sendStdin("");
    await handle.closeStdin();
    assert.equal((await handle.wait()).stdout, `${createHash("sha256").update(lines.join("")).digest("hex")}  -\n`);
  });

  it("are killed by their deadline, though nobody listens", async () => {
    // On a busy host, the deadline may pass before the start.
    for (let timeoutMs = 500; ; timeoutMs *= 4) {
      const handle = await sandbox().commands.run("sleep 1000 | cat", { background: true, timeoutMs }).catch((error: unknown) => {
        assert.ok(error instanceof TimeoutError);
      });
      if (!handle) continue;
      await handle.disconnect();
      await eventually(async () => !(await isListed(sandbox(), handle.pid)));
      await failsWith((await sandbox().commands.connect(handle.pid, unhurried)).wait(), TimeoutError);
      break;
    }
    await eventually(async () => (await sh(sandbox(), "pgrep -cx sleep || true")) === "0");
  });

  it("go on after a disconnect, however much they write", async () => {
    const { commands } = sandbox();
    const handle = await commands.run("read; head -c 8000000 /dev/zero; touch written; read; echo end", { ...background, stdin: true });
    await handle.disconnect();
    await commands.sendStdin(handle.pid, "\n");
    await sh(sandbox(), "until [ -e written ]; do sleep 0.05; done");
    const again = await commands.connect(handle.pid, unhurried);
    await commands.closeStdin(handle.pid);
    assert.ok((await again.wait()).stdout.endsWith("\0end\n"));
  });
});

describe("a command in the background", patience, () => {
  it("lasts through a fork, a pause and a restart of the server, and no longer than its key or its sandbox", async () => {
    const sandbox = await Sandbox.create(lasting);
    const first = await sandbox.commands.run("cat", { ...background, stdin: true, envs: { A: "b" } });
    const { pid } = first;
    const listed = await sandbox.commands.list();
    assertHas(listed[0], { pid, envs: { A: "b" } });
    const echoes = async (within: Sandbox, text: string) => {
      assert.deepEqual(await within.commands.list(), listed);
      await within.commands.sendStdin(pid, text); // while nobody listens
      const handle = await within.commands.connect(pid, { timeoutMs: 0 });
      await eventually(() => handle.stdout.endsWith(text));
      return handle;
    };

    const [copy] = await sandbox.fork(lasting);
    assert.ok(copy instanceof Sandbox);
    const inCopy = await echoes(copy, "copy");
    await copy.kill();
    await failsWith(inCopy.wait(), TimeoutError);
    assert.equal(await copy.isRunning(), false);
    await failsWith(copy.commands.run("true"), SandboxNotFoundError);
    await failsWith(copy.commands.kill(pid), TimeoutError);

    await first.sendStdin("source");
    await eventually(() => first.stdout === "source");
    await sandbox.pause(lasting);
    await failsWith(first.wait(), TimeoutError);
    assert.equal(await sandbox.isRunning(), false);
    await failsWith(sandbox.commands.run("true"), SandboxNotFoundError);
    await failsWith(sandbox.commands.list(), TimeoutError);
    await sandbox.connect(lasting);
    assert.equal(await sandbox.isRunning(), true);
    const resumed = await echoes(sandbox, "resumed");

    await restartServer();
    await assert.rejects(resumed.wait());
    const key = await makeKey();
    const borrowed = await Sandbox.connect(sandbox.sandboxId, { ...lasting, apiKey: key.apiKey });
    const restarted = await echoes(borrowed, "restarted");
    await key.revoke();
    await failsWith(restarted.wait(), AuthenticationError);
    await failsWith(borrowed.commands.run("true"), AuthenticationError);
    await failsWith(borrowed.commands.list(), AuthenticationError);
    assert.ok(await isListed(sandbox, pid));
  });
});
