import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, assertRecent, collect, eventually, find, patience, processed, sh, suiteSprite } from "./harness.js";

describe("services", patience, () => {
  const sprite = suiteSprite("services");
  const worker = {
    cmd: "sh",
    args: ["-c", "trap 'echo reloaded' HUP; echo $GREETING from $PWD; while :; do sleep 1 & wait; done"],
    env: { GREETING: "hello" },
    dir: "/tmp",
    needs: ["db"],
  };
  const state = async (name: string) => (await sprite.getService(name)).state;
  const logged = (text: string) =>
    eventually(async () => (await collect(await sprite.getServiceLogs("worker"))).some((e) => e.type === "stdout" && e.data?.includes(text)));

  it("creates one, and streams its start", async () => {
    assert.deepEqual(await sprite.listServices(), []);
    const events = await collect(await sprite.createService("db", { cmd: "sleep", args: ["600"], httpPort: 5432 }, "100ms"));
    assert.deepEqual(events.map((e) => e.type), ["started", "complete"]);
    assertRecent(new Date(events[0]?.timestamp ?? 0));
    assert.equal(events[1]?.logFiles?.combined, "/.sprite/logs/services/db.log");

    const stream = await sprite.createService("worker", worker, "5m");
    assert.equal((await find(stream, (e) => e.type === "stdout")).data?.trim(), "hello from /tmp");
    stream.close();
  });

  it("describes them", async () => {
    assert.deepEqual((await sprite.listServices()).map((s) => [s.name, s.httpPort ?? null]), [["db", 5432], ["worker", null]]);
    const service = await sprite.getService("worker");
    assertHas(service, { name: "worker", ...worker });
    assertHas(service.state, { name: "worker", status: "running" });
    assertRecent(new Date(service.state?.startedAt ?? ""));
    assert.equal(await sh(sprite, `cat /proc/${service.state?.pid ?? 0}/comm`), "sh");
    await assert.rejects(sprite.getService("none"), /Service not found/);
  });

  it("refuses a second HTTP port, and a cycle", async () => {
    await assert.rejects(sprite.createService("other", { cmd: "true", httpPort: 80 }), /Service conflict/);
    await assert.rejects(sprite.createService("db", { cmd: "true", needs: ["worker"] }), /cycle/);
  });

  it("signals one, and reads its log", async () => {
    await sprite.signalService("worker", "HUP");
    await logged("reloaded");
    const last = await processed(await sprite.getServiceLogs("worker", { lines: 1, duration: "10ms" }));
    assert.deepEqual(last.filter((e) => e.type === "stdout").map((e) => e.data?.trim()), ["reloaded"]);
    await assert.rejects(sprite.signalService("worker", "NONSENSE"), /Invalid signal/);
  });

  it("stops, starts and restarts one", async () => {
    const stopping = await collect(await sprite.stopService("worker", "30s"));
    assertHas(stopping.find((e) => e.type === "stopped"), { exitCode: 143 });
    assertHas(await state("worker"), { status: "stopped" });
    await assert.rejects(sprite.stopService("worker"), /Service not running/);
    await assert.rejects(sprite.signalService("worker", "SIGHUP"), /Service not running/);

    await collect(await sprite.startService("worker", "10ms"));
    const before = await state("worker");
    await collect(await sprite.restartService("worker", "10ms"));
    const after = await state("worker");
    assert.deepEqual([before?.status, after?.status], ["running", "running"]);
    assert.notEqual(after?.pid, before?.pid);
  });

  it("brings them back after a restart, and deletes them", async () => {
    await sprite.restart();
    await eventually(async () => (await state("worker"))?.status === "running");
    await assert.rejects(sprite.deleteService("db"), /Service conflict/);
    await sprite.deleteService("worker");
    await sprite.deleteService("db");
    assert.deepEqual(await sprite.listServices(), []);
    await assert.rejects(sprite.deleteService("db"), /Service not found/);
  });
});
