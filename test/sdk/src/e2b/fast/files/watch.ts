import assert from "node:assert/strict";
import { it } from "node:test";
import { FileNotFoundError, InvalidArgumentError, TimeoutError, type FilesystemEvent, type Sandbox } from "e2b";
import { assertHas, eventually, failsWith, sh } from "../../harness.js";
import { createWatcher, poll, post, refusal } from "./envd.js";

export function watchCases(sandbox: () => Sandbox): void {
  async function watch(path: string, options: Parameters<Sandbox["files"]["watchDir"]>[2] = {}) {
    const events: FilesystemEvent[] = [];
    await sandbox().files.makeDir(path);
    const handle = await sandbox().files.watchDir(path, (event) => void events.push(event), { timeoutMs: 0, ...options });
    const seen = () => events.map(({ type, name }) => `${type} ${name}`);
    return { events, handle, seen, until: (event: string) => eventually(() => seen().includes(event)) };
  }

  it("streams each kind of change", async () => {
    const { files } = sandbox();
    await files.makeDir("flat/sub");
    const { events, handle, seen, until } = await watch("flat");
    await files.write("flat/sub/unseen", "");
    await files.write("flat/a", "1");
    await sh(sandbox(), "chmod 600 flat/a");
    await files.write("flat/a", "2");
    await files.rename("flat/a", "flat/b");
    await files.remove("flat/b");
    await until("remove b");
    await handle.stop();
    assert.deepEqual(seen(), ["create a", "write a", "chmod a", "write a", "rename a", "create b", "remove b"]);
    assert.ok(events.every(({ entry }) => entry === undefined));
  });

  it("follows new directories, and gives entries", async () => {
    const { events, handle, until } = await watch("deep", { recursive: true, includeEntry: true, allowNetworkMounts: true });
    await sandbox().files.makeDir("deep/new/er");
    await until("create new/er");
    await sandbox().files.write("deep/new/er/f", "four", { metadata: { a: "b" } });
    await until("write new/er/f");
    assertHas(events.at(-1)?.entry, { path: "/home/user/deep/new/er/f", size: 4, owner: "user", metadata: { a: "b" } });
    await sandbox().files.remove("deep/new/er/f");
    await until("remove new/er/f");
    assert.equal(events.at(-1)?.entry, undefined);
    await handle.stop();
  });

  it("refuses what is no directory", async () => {
    await failsWith(sandbox().files.watchDir("nowhere", () => undefined), FileNotFoundError);
    await failsWith(sandbox().files.watchDir("/etc/passwd", () => undefined), InvalidArgumentError, /not a directory/);
    assert.equal(await refusal(post(sandbox(), "CreateWatcher", { path: "nowhere" })), "404 not_found");
    assert.equal(await refusal(post(sandbox(), "CreateWatcher", { path: "/etc/passwd" })), "400 invalid_argument");
  });

  it("ends at its timeout", async () => {
    const ended = new Promise<void>((_, reject) => {
      sandbox().files.watchDir(".", () => undefined, { timeoutMs: 200, onExit: reject }).catch(reject);
    });
    await failsWith(ended, TimeoutError);
  });

  it("gives a poll all that came before it, once", async () => {
    await sandbox().files.makeDir("polled");
    const watcherId = await createWatcher(sandbox(), "polled");
    assert.deepEqual(await poll(sandbox(), watcherId), []);
    await sandbox().files.write("polled/a", "1");
    assert.deepEqual(await poll(sandbox(), watcherId), ["CREATE a", "WRITE a"]);
    assert.deepEqual(await poll(sandbox(), watcherId), []);
    assert.deepEqual(await (await post(sandbox(), "RemoveWatcher", { watcherId })).json(), {});
    for (const method of ["GetWatcherEvents", "RemoveWatcher"]) {
      assert.equal(await refusal(post(sandbox(), method, { watcherId })), "404 not_found");
    }
  });
}
