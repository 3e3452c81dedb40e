// A sandbox's life: create, list, timeouts, pause, fork and kill.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  AuthenticationError,
  E2B,
  FileNotFoundError,
  InvalidArgumentError,
  RateLimitError,
  Sandbox,
  SandboxError,
  SandboxNotFoundError,
  TimeoutError,
  type SandboxListOpts,
} from "e2b";
import { apiKey, assertHas, assertRecent, eventually, failsWith, isolation, lasting, makeKey, patience, restartServer, roost, sh, stranger, suiteSandbox } from "../harness.js";

const awkward = { "a b": "c&d=e+f%20ü", "%": "" };
const unhurried = { requestTimeoutMs: lasting.requestTimeoutMs };

async function listed(options: SandboxListOpts): Promise<string[][]> {
  const pages: string[][] = [];
  for (const paginator = Sandbox.list(options); paginator.hasNext; ) {
    pages.push((await paginator.nextItems()).map((item) => item.sandboxId));
  }
  return pages;
}

async function forkOnce(forks: Promise<(Sandbox | Error)[]>): Promise<Sandbox> {
  const [copy, ...more] = await forks;
  assert.ok(copy instanceof Sandbox && more.length === 0);
  return copy;
}

// What is in /dev/shm is only in memory.
const remember = "echo memory >/dev/shm/note; echo disk >note";
const recall = "cat /dev/shm/note note 2>/dev/null | xargs";

describe("a sandbox", patience, () => {
  const sandbox = suiteSandbox({ metadata: awkward, envs: { GREETING: "hi" } });

  it("is described, and is a machine", async () => {
    const { sandboxId } = sandbox();
    assert.match(sandboxId, /^[a-z][a-z0-9]+$/);
    const info = await sandbox().getInfo();
    assertHas(info, { sandboxId, name: "base", state: "running", metadata: awkward, lifecycle: { onTimeout: "kill", autoResume: false } });
    assertRecent(info.startedAt);
    assert.ok(info.endAt.getTime() - info.startedAt.getTime() >= lasting.timeoutMs);
    assert.deepEqual(await Sandbox.getInfo(sandboxId), info);
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    assert.deepEqual(await Sandbox.getFullInfo(sandboxId), info);
    assert.equal(await sh(sandbox(), "echo $GREETING $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"), `hi true ${sandboxId} ${info.templateId}`);
    assert.match(await roost("list"), new RegExp(`SANDBOX\\n${sandboxId} +running .* killed in \\d+m$`));
    assert.match(await roost("info", sandboxId), new RegExp(`Sandbox: +${sandboxId}, from base, killed in`));
  });

  it("has metrics", async () => {
    await eventually(async () => (await sandbox().getMetrics()).some((metric) => metric.memUsed > 0));
    const { cpuCount, memoryMB, startedAt } = await sandbox().getInfo();
    for (const metric of await Sandbox.getMetrics(sandbox().sandboxId, { start: new Date(startedAt.getTime() - 1000) })) {
      assertHas(metric, { cpuCount, memTotal: memoryMB * 2 ** 20 });
      assert.ok(metric.timestamp >= startedAt && metric.cpuUsedPct <= 100 && metric.diskUsed > 0 && metric.diskUsed < metric.diskTotal);
    }
    assert.deepEqual(await sandbox().getMetrics({ end: new Date(startedAt.getTime() - 60_000) }), []);
  });

  it("takes a timeout from now, which connect only lengthens", async () => {
    const endAt = async (): Promise<number> => (await sandbox().getInfo()).endAt.getTime();
    const first = await endAt();
    await Sandbox.setTimeout(sandbox().sandboxId, 1_000_000);
    const shorter = await endAt();
    assert.ok(shorter < first);
    await sandbox().connect({ timeoutMs: 1000 });
    assert.equal(await endAt(), shorter);
    await Sandbox.connect(sandbox().sandboxId, lasting);
    assert.ok((await endAt()) > first);
  });

  it("pauses with its memory and its commands, through a restart of the server", async () => {
    await sh(sandbox(), remember);
    const command = await sandbox().commands.run("sleep 3000", { background: true, timeoutMs: 0 });
    const cut = failsWith(command.wait(), TimeoutError);
    assert.equal(await sandbox().pause(unhurried), true);
    await cut;
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    assert.deepEqual([await sandbox().betaPause(), await Sandbox.betaPause(sandbox().sandboxId)], [false, false]);
    await restartServer();
    assertHas(await sandbox().getInfo(), { state: "paused" });
    assert.equal(await sandbox().isRunning(), false);
    await failsWith(sandbox().setTimeout(1000), SandboxNotFoundError);
    await sandbox().connect(lasting);
    assert.equal(await sh(sandbox(), recall), "memory disk");
    assert.equal(await sandbox().commands.kill(command.pid), true);
  });

  it("forks into sandboxes of their own, which are listed in pages", async () => {
    const source = sandbox().sandboxId;
    const copies = (await sandbox().fork({ ...lasting, count: 2 })).map((copy) => (copy instanceof Sandbox ? copy : assert.fail(copy)));
    for (const copy of copies) {
      assert.equal(await sh(copy, `${recall}; echo $GREETING $E2B_SANDBOX_ID; echo changed >note`), `memory disk\nhi ${copy.sandboxId}`);
    }
    assert.equal(await sh(sandbox(), recall), "memory disk");
    assert.equal(new Set([sandbox(), ...copies].map((s) => s.trafficAccessToken)).size, 3);

    const [oldest = []] = await listed({ order: "asc" });
    assert.deepEqual(new Set(oldest), new Set([source, ...copies.map((copy) => copy.sandboxId)]));
    const [, second = "", third = ""] = oldest;
    assert.deepEqual(await listed({ limit: 2 }), [[third, second], [source]]);
    const firstPage = Sandbox.list({ limit: 2 });
    await firstPage.nextItems();
    assert.deepEqual(await listed({ nextToken: firstPage.nextToken }), [[source]]);
    assert.deepEqual(await listed({ limit: 1, order: "asc", query: { metadata: awkward, template: "base" } }), [[source], [second], [third]]);
    assert.deepEqual(await listed({ query: { metadata: { ...awkward, more: "" } } }), [[]]);
    assert.deepEqual(await listed({ query: { template: "another" } }), [[]]);
    assert.deepEqual(await listed({ query: { startedAfter: new Date((await sandbox().getInfo()).startedAt.getTime() + 1) } }), [[third, second]]);

    await Sandbox.pause(second, { ...unhurried, keepMemory: false });
    assert.deepEqual(await listed({ query: { state: ["paused"] } }), [[second]]);
    assert.deepEqual(await listed({ query: { state: ["running"] } }), [[third, source]]);
    assert.equal(await sh(await Sandbox.connect(second, lasting), recall), "changed");
    await Sandbox.pause(third, unhurried);
    assert.equal(await sh(await Sandbox.connect(third, { ...lasting, onResume: "reboot" }), recall), "changed");
    assert.deepEqual([await Sandbox.kill(second), await Sandbox.kill(third), await Sandbox.kill(third)], [true, true, false]);
  });

  it("is not there for another organization, nor after its timeout", async () => {
    const gone = await forkOnce(Sandbox.fork(sandbox().sandboxId, lasting));
    await gone.setTimeout(0);
    assert.equal(await gone.isRunning(), false);
    for (const [id, options] of [
      [gone.sandboxId, {}],
      [sandbox().sandboxId, stranger],
    ] as const) {
      await failsWith(Sandbox.getInfo(id, options), SandboxNotFoundError);
      await failsWith(Sandbox.getMetrics(id, options), SandboxNotFoundError);
      await failsWith(Sandbox.setTimeout(id, 1000, options), SandboxNotFoundError);
      await failsWith(Sandbox.pause(id, options), SandboxNotFoundError);
      await failsWith(Sandbox.connect(id, options), SandboxNotFoundError);
      await failsWith(Sandbox.fork(id, options), SandboxNotFoundError);
      assert.equal(await Sandbox.kill(id, options), false);
    }
    assert.deepEqual(await listed(stranger), [[]]);
    await failsWith(new E2B(stranger).Sandbox.getInfo(sandbox().sandboxId), SandboxNotFoundError);
    assertHas(await new E2B({ apiKey }).Sandbox.getInfo(sandbox().sandboxId), { state: "running" });
    assert.equal(await sandbox().isRunning(), true);
  });

  it("is refused with the right error", async () => {
    await failsWith(Sandbox.create({ apiKey: "e2b_" + "0".repeat(40) }), AuthenticationError, /roost e2b env/);
    await failsWith(Sandbox.create(await makeKey({ role: "viewer" })), SandboxError, /^403: .*"create"/);
    await failsWith(Sandbox.create("nothing"), SandboxError, /^404: /);
    await failsWith(Sandbox.create({ timeoutMs: 0 }), SandboxError, /^400: the timeout/);
    await failsWith(Sandbox.create("base", { mcp: {} }), SandboxError, /^400: .*MCP/);
    await failsWith(sandbox().fork({ count: 21 }), InvalidArgumentError);
    await failsWith(Sandbox.list({ nextToken: "!" }).nextItems(), SandboxError, /^400: nextToken/);
    await failsWith(Sandbox.kill(sandbox().sandboxId, await makeKey({ role: "viewer" })), SandboxError, /^403: .*"destroy"/);
  });

  it("is listed under the snapshot that it was made from", async () => {
    const { snapshotId } = await sandbox().createSnapshot({ ...unhurried, name: "listed" });
    const made = await Sandbox.create(snapshotId, lasting);
    for (const template of [snapshotId, "listed"]) assert.deepEqual(await listed({ query: { template } }), [[made.sandboxId]]);
    await made.kill();
    await Sandbox.deleteSnapshot(snapshotId);
  });

  it("raises an error for memory that cannot be saved, and goes on", { skip: isolation !== "gvisor" }, async () => {
    await sh(sandbox(), "sudo ip link add lan type bridge");
    await failsWith(sandbox().pause(unhurried), SandboxError, /^400: .*goes on running/);
    await failsWith(sandbox().fork(lasting), SandboxError, /^409: .*keepMemory: false/);
    assert.equal(await sh(sandbox(), recall), "memory disk");
  });

  it("has no MCP gateway", async () => {
    assert.equal(sandbox().getMcpUrl(), `https://${sandbox().getHost(50005)}/mcp`);
    await failsWith(sandbox().getMcpToken(), FileNotFoundError);
  });
});

describe("a timeout", patience, () => {
  it("kills the sandbox and ends its commands", async () => {
    const sandbox = await Sandbox.create(lasting);
    const command = await sandbox.commands.run("sleep 3000", { background: true, timeoutMs: 0 });
    const cut = failsWith(command.wait(), TimeoutError);
    await sandbox.setTimeout(1000);
    await cut;
    await failsWith(sandbox.commands.run("true"), SandboxNotFoundError);
    await failsWith(sandbox.commands.list(), TimeoutError);
    await eventually(async () => !(await roost("list", "--json")).includes(sandbox.sandboxId));
  });

  it("pauses without the memory, if asked to", async () => {
    const sandbox = await Sandbox.create({ ...lasting, lifecycle: { onTimeout: { action: "pause", keepMemory: false } } });
    await sh(sandbox, remember);
    await sandbox.setTimeout(0);
    await eventually(async () => (await sandbox.getInfo()).state === "paused");
    await failsWith(sandbox.commands.run("true"), SandboxNotFoundError);
    await sandbox.connect(lasting);
    assert.equal(await sh(sandbox, recall), "disk");
    await sandbox.kill();
  });
});

describe("a key with limits", patience, () => {
  it("names its sandboxes, counts them, and takes their tokens with it", async () => {
    const key = await makeKey({ prefix: "ci-", labels: ["ci"], max_machines: 2 });
    const sandbox = await Sandbox.create({ ...lasting, apiKey: key.apiKey, lifecycle: { onTimeout: "pause", autoResume: true } });
    const machine = JSON.parse(await roost("info", `ci-${sandbox.sandboxId}`, "--json")) as { labels: string[] };
    assert.deepEqual(machine.labels, ["ci"]);

    await sh(sandbox, remember);
    await sandbox.setTimeout(0);
    await eventually(async () => (await sandbox.getInfo()).state === "paused");
    assert.equal(await sh(sandbox, recall), "memory disk");
    const resumed = await sandbox.getInfo();
    assertHas(resumed, { state: "running", lifecycle: { onTimeout: "pause", autoResume: true } });
    assert.ok(resumed.endAt.getTime() - resumed.startedAt.getTime() > lasting.timeoutMs);

    const [made, ...refused] = await sandbox.fork({ ...lasting, count: 3 });
    assert.ok(made instanceof Sandbox);
    assert.deepEqual(
      refused.map((error) => error.constructor),
      [RateLimitError, RateLimitError],
    );
    await failsWith(sandbox.fork(), RateLimitError, /may have 2 machines/);
    await failsWith(Sandbox.create({ apiKey: key.apiKey }), RateLimitError);

    await key.revoke();
    await failsWith(sandbox.commands.list(), AuthenticationError);
    assert.equal(await sh(await Sandbox.connect(sandbox.sandboxId), recall), "memory disk");
  });
});
