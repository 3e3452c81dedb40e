import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { describe, it } from "node:test";
import { ExecError, SpritesClient, type Session } from "@fly/sprites";
import {
  assertHas, assertRecent, baseURL, client, collect, patience, processed, putToSleep, sh, spawned, suiteSprite, token, transcript,
} from "./harness.js";

describe("commands", patience, () => {
  const sprite = suiteSprite("commands");

  async function session(command: string): Promise<Session> {
    return (await sprite.listSessions()).find((s) => s.command.includes(command)) ?? assert.fail(`no session runs ${command}`);
  }

  it("runs with a directory and an environment", async () => {
    assert.deepEqual(await sprite.exec("echo hello world"), { stdout: "hello world\n", stderr: "", exitCode: 0 });
    assert.equal(await sh(sprite, "pwd"), "/home/sprite");
    const result = await sprite.execFile("sh", ["-c", "echo $PWD $HOME $A; echo err >&2"], { cwd: "/tmp", env: { A: "b=c d" } });
    assertHas(result, { stdout: "/tmp /home/sprite b=c d\n", stderr: "err\n" });
  });

  it("keeps binary and long output whole", async () => {
    assert.deepEqual((await sprite.execFile("printf", ["\\0\\3\\377"], { encoding: "buffer" as BufferEncoding })).stdout, Buffer.of(0, 3, 255));
    assert.equal(await sh(sprite, "seq 300000"), Array.from({ length: 300_000 }, (_, i) => i + 1).join("\n"));
  });

  it("rejects with the status and the output of a failure", async () => {
    await assert.rejects(sh(sprite, "echo out; echo err >&2; exit 42"), (error) => {
      assert.ok(error instanceof ExecError);
      assert.deepEqual([error.exitCode, error.stdout, error.stderr], [42, "out\n", "err\n"]);
      return true;
    });
    await assert.rejects(sprite.exec("no-such-program"), { exitCode: 127 });
    await assert.rejects(sprite.execFile("false", [], { tty: true }), { exitCode: 1 });
    await assert.rejects(client.sprite("none").exec("true"), /WebSocket/);
  });

  it("wakes a sprite that is cold", async () => {
    await putToSleep(sprite, "hibernate");
    assert.equal(await sh(sprite, "echo awake"), "awake");
  });

  it("streams input and output", async () => {
    const command = await spawned(sprite.spawn("tr", ["a-z", "A-Z"]));
    assert.equal(command.exitCode(), -1);
    command.stdin.end("shout");
    assert.deepEqual([await text(command.stdout), await command.wait(), command.exitCode()], ["SHOUT", 0, 0]);
  });

  it("sends signals", async () => {
    const command = await spawned(sprite.spawn("sh", ["-c", "trap 'echo got it' USR1; echo ready; while :; do sleep 1; done"]));
    const shows = transcript(command.stdout);
    await shows("ready");
    command.signal("USR1");
    await shows("got it");
    command.kill();
    assert.equal(await command.wait(), 143);
  });

  it("creates, resizes, lists and attaches to a session with a terminal", async () => {
    const owner = await spawned(sprite.createSession("sh", ["-c", "stty size; read a; stty size; read b; echo bye $b"], { rows: 30, cols: 100 }));
    const shows = transcript(owner.stdout);
    await shows("30 100");
    owner.resize(132, 50);
    owner.stdin.write("\n");
    await shows("50 132");

    const listed = await session("stty size");
    assertHas(listed, { tty: true, isActive: true, workdir: "/home/sprite" });
    assertRecent(listed.created);
    const visitor = await spawned(sprite.attachSession(listed.id));
    await transcript(visitor.stdout)("30 100");
    visitor.stdin.write("visitor\n");
    await shows("bye visitor");
    assert.deepEqual([await owner.wait(), await visitor.wait()], [0, 0]);
  });

  it("kills a session, by force if need be", async () => {
    const gentle = await spawned(sprite.spawn("sleep", ["601"], { detachable: true, maxRunAfterDisconnect: "1m" }));
    const { id } = await session("sleep 601");
    const events = await collect(await sprite.killSession(id, "SIGINT"));
    assert.deepEqual(events.map((e) => e.type), ["signal", "exited", "complete"]);
    assert.deepEqual([events.at(-1)?.exitCode, await gentle.wait()], [130, 130]);
    await assert.rejects(sprite.killSession(id), { statusCode: 410 });

    const stubborn = await spawned(sprite.spawn("sh", ["-c", "trap '' TERM; echo ready; sleep 602"]));
    await transcript(stubborn.stdout)("ready");
    const forced = await processed(await sprite.killSession((await session("sleep 602")).id, undefined, "100ms"));
    assert.deepEqual(forced.map((e) => e.type), ["signal", "timeout", "killed", "complete"]);
    assert.equal(await stubborn.wait(), 137);
  });

  // The SDK takes each read for one frame, so on a busy host frames must be far apart.
  it("runs over plain HTTP", async () => {
    const result = await sprite.execFileHTTP("sh", ["-c", "echo $PWD $A $(cat); sleep 1"], { input: "in", cwd: "/tmp", env: { A: "b" } });
    assert.deepEqual(result, { stdout: "/tmp b in\n", stderr: "", exitCode: 0 });
    await assert.rejects(sprite.execFileHTTP("sh", ["-c", "exit 7"]), { exitCode: 7 });
  });

  it("falls back from the control connection, and runs a command once", async () => {
    const controlled = new SpritesClient(token, { baseURL, controlMode: true }).sprite(sprite.name);
    assert.equal(controlled.useControlMode(), true);
    await assert.rejects(sh(controlled, "echo ran >>runs; exit 1"), { exitCode: 1 });
    assert.equal(await sh(controlled, "cat runs"), "ran");
    await assert.rejects(controlled.getControlConnection(), /WebSocket/);
    assert.equal(controlled.hasControlConnection(), false);
    controlled.closeControlConnection();
  });
});
