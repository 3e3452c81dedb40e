/* eslint-disable @typescript-eslint/no-deprecated -- The SDK still raises NotFoundError for a missing process. */

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { CommandExitError, InvalidArgumentError, NotFoundError, SandboxError } from "e2b";
import { eventually, failsWith, patience, sh, suiteSandbox } from "./harness.js";

/** What a terminal has shown. */
class Screen {
  text = "";
  private readonly decoder = new TextDecoder();
  readonly onData = (data: Uint8Array) => void (this.text += this.decoder.decode(data, { stream: true }));

  async shows(pattern: RegExp): Promise<RegExpExecArray> {
    await eventually(() => pattern.test(this.text));
    return pattern.exec(this.text) ?? assert.fail();
  }
}

describe("terminals", patience, () => {
  const sandbox = suiteSandbox();
  const size = { cols: 100, rows: 30, timeoutMs: 0 };
  const type = (pid: number, text: string) => sandbox().pty.sendInput(pid, new TextEncoder().encode(text));

  it("run a shell that can be typed into, resized, left and found again", async () => {
    const { pty, commands } = sandbox();
    const screen = new Screen();
    const handle = await pty.create({ ...size, onData: screen.onData, cwd: "/tmp", envs: { WORD: "wörd", PATH: "/given:/usr/bin:/bin" } });
    await type(handle.pid, "echo $(id -un) $(stty size) $TERM $PWD $WORD $PATH\n");
    await screen.shows(/user 30 100 xterm-256color \/tmp wörd \/given:/);

    await pty.resize(handle.pid, { cols: 120, rows: 40 });
    await failsWith(pty.resize(handle.pid, { cols: 70_000, rows: 40 }), InvalidArgumentError);
    await failsWith(pty.resize(handle.pid, { cols: 0, rows: 40 }), InvalidArgumentError);
    await failsWith(commands.sendStdin(handle.pid, "x"), SandboxError, /pty/);
    await failsWith(commands.closeStdin(handle.pid), SandboxError, /Ctrl-D/);
    await handle.disconnect();

    const later = new Screen();
    const again = await pty.connect(handle.pid, { onData: later.onData, timeoutMs: 0 });
    await type(handle.pid, "sh -c 'stty size; exec sleep 1000'\n");
    await later.shows(/40 120/);
    await type(handle.pid, "\x03");
    await later.shows(/40 120[^]*\$ /);
    await type(handle.pid, "exit 7\n");
    await failsWith(again.wait(), CommandExitError, /exit status 7/);
  });

  it("end their jobs when they are killed, but not what has set itself apart", async () => {
    const { pty } = sandbox();
    const screen = new Screen();
    const handle = await pty.create({ ...size, onData: screen.onData, user: "root" });
    await type(handle.pid, `setsid -w sh -c 'echo daemon=$$; exec sleep 1000' & sh -c 'echo job=$$; exec sleep 1000'\n`);
    const [, daemon] = await screen.shows(/daemon=(\d+)\r/);
    const [, job] = await screen.shows(/job=(\d+)\r/);
    assert.equal(await pty.kill(handle.pid), true);
    await failsWith(handle.wait(), CommandExitError, /signal: killed/);
    await eventually(async () => (await sh(sandbox(), `ps -o pid= -p ${daemon},${job} || true`)) === daemon);

    assert.equal(await pty.kill(handle.pid), false);
    await failsWith(type(handle.pid, "x"), NotFoundError);
    await failsWith(pty.resize(handle.pid, size), NotFoundError);
    await failsWith(pty.connect(999_999, { onData: screen.onData }), NotFoundError);
  });
});
