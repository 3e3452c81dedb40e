/* eslint-disable @typescript-eslint/no-deprecated -- The SDK still raises NotFoundError for a missing process. */

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { AuthenticationError, CommandExitError, InvalidArgumentError, NotFoundError, SandboxError, TimeoutError } from "e2b";
import { assertHas, eventually, failsWith, patience, sh, suiteSandbox } from "../harness.js";
import "../terminals.js";

/** Options for a command that runs until the test ends it. */
const background = { background: true, timeoutMs: 0 } as const;
const unhurried = { timeoutMs: 600_000 };

describe("commands", patience, () => {
  const sandbox = suiteSandbox({ envs: { FROM: "sandbox", BOTH: "sandbox" } });

  it("keep stdout and stderr apart, and stream them", async () => {
    const seen = { out: "", err: "" };
    const result = await sandbox().commands.run("echo héllo; echo oh >&2; cat", {
      ...unhurried,
      onStdout: (text) => void (seen.out += text),
      onStderr: (text) => void (seen.err += text),
    });
    assert.deepEqual(result, { exitCode: 0, error: undefined, stdout: "héllo\n", stderr: "oh\n" });
    assert.deepEqual(seen, { out: "héllo\n", err: "oh\n" });
  });

  it("tell an exit status from a signal", async () => {
    for (const [script, exitCode, error] of [
      ["exit 3", 3, "exit status 3"],
      ["exit 143", 143, "exit status 143"],
      ["kill $$", -1, "signal: terminated"],
    ] as const) {
      const failure: unknown = await sandbox().commands.run(`echo out; echo err >&2; ${script}`, unhurried).catch((e: unknown) => e);
      assert.ok(failure instanceof CommandExitError);
      assertHas(failure, { exitCode, error, stdout: "out\n", stderr: "err\n" });
    }
  });

  it("run as user or as whoever is named, in their home or in cwd", async () => {
    assert.equal(await sh(sandbox(), "echo $(id -un) $USER $HOME $PWD; mkdir sub"), "user user /home/user /home/user");
    assert.equal(await sh(sandbox(), "echo $(id -un) $USER $HOME $PWD", "root"), "root root /root /root");
    for (const [cwd, want] of [["/tmp", "/tmp"], ["sub", "/home/user/sub"], ["~/sub", "/home/user/sub"]]) {
      assert.equal((await sandbox().commands.run("pwd", { ...unhurried, cwd })).stdout, `${want}\n`);
    }
  });

  it("refuse what cannot be run", async () => {
    const { commands } = sandbox();
    await failsWith(commands.run("true", { user: "nobody-here" }), AuthenticationError, /no user "nobody-here"/);
    await failsWith(commands.run("true", { cwd: "/missing" }), InvalidArgumentError, /\/missing: no such file/);
    await failsWith(commands.run("true", { cwd: "/root" }), InvalidArgumentError, /permission denied/);
    await failsWith(commands.run("true", { envs: { "A=B": "c" } }), InvalidArgumentError, /envs/);
    await failsWith(commands.run("echo \0"), InvalidArgumentError, /NUL/);
    await failsWith(commands.run(`: ${"x".repeat(200_000)}`), InvalidArgumentError, /too long/);
    await failsWith(commands.run(`: ${"x".repeat(3_000_000)}`), InvalidArgumentError, /write it to a file/);
  });

  it("lay their variables over the sandbox's", async () => {
    const { stdout } = await sandbox().commands.run("echo $FROM $BOTH $E2B_SANDBOX $E2B_SANDBOX_ID", { ...unhurried, envs: { BOTH: "own" } });
    assert.equal(stdout, `sandbox own true ${sandbox().sandboxId}\n`);
  });

  it("keep the PATH that they are given, and read the profiles too", async () => {
    await sh(sandbox(), `useradd -m guest && echo 'PATH=$PATH:/from/profile' >> ~guest/.profile`, "root");
    const { stdout } = await sandbox().commands.run("echo $PATH; env | grep -c ROOST_PATH || true", {
      ...unhurried, user: "guest", envs: { PATH: "/given:/usr/bin:/bin" },
    });
    assert.equal(stdout, "/given:/usr/bin:/bin:/from/profile\n0\n");
  });

  it("are listed, with their real pids, until they are killed", async () => {
    const { commands } = sandbox();
    const handle = await commands.run("echo $$; sleep 1000", { ...background, cwd: "/tmp", envs: { A: "b" } });
    await eventually(() => handle.stdout === `${handle.pid}\n`);
    assert.deepEqual(await commands.list(), [{ pid: handle.pid, cmd: "/bin/bash", args: ["-l", "-c", "echo $$; sleep 1000"], envs: { A: "b" }, cwd: "/tmp" }]);
    assertHas(handle, { exitCode: undefined, error: undefined });

    assert.equal(await handle.kill(), true);
    await failsWith(sh(sandbox(), `kill -0 ${handle.pid}`), CommandExitError);
    await failsWith(handle.wait(), CommandExitError, /signal: killed/);
    assertHas(handle, { exitCode: -1, error: "signal: killed", stderr: "" });
    assert.deepEqual(await commands.list(), []);
    assert.equal(await commands.kill(handle.pid), false);
    assert.equal(await commands.kill(1), false);
    await failsWith(commands.connect(999_999), NotFoundError, /not found/);
    await failsWith(commands.sendStdin(999_999, "x"), NotFoundError);
    await failsWith(commands.closeStdin(999_999), NotFoundError);
  });

  it("take stdin if they ask for it, and can be left and followed again", async () => {
    const { commands } = sandbox();
    const handle = await commands.run("cat", { ...background, stdin: true });
    await handle.sendStdin("had ");
    await eventually(() => handle.stdout === "had ");
    await handle.disconnect();
    const again = await commands.connect(handle.pid, unhurried);
    await commands.sendStdin(handle.pid, "new");
    await again.closeStdin();
    assert.equal((await again.wait()).stdout, "new");

    const deaf = await commands.run("sleep 1000", background);
    await failsWith(deaf.sendStdin("x"), SandboxError, /stdin: true/);
    await deaf.kill();
    await failsWith(commands.run("sleep 1000", { timeoutMs: 1 }), TimeoutError);
  });
});
