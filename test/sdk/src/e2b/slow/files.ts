// What files keep through a sandbox's life.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setTimeout } from "node:timers/promises";
import { AuthenticationError, Sandbox, TimeoutError, Volume } from "e2b";
import { stalled } from "../fast/files/content.js";
import { createWatcher, poll, post, refusal } from "../fast/files/envd.js";
import { eventually, failsWith, lasting, makeKey, patience, restartServer, sh, suiteSandbox } from "../harness.js";

const metadata = { kept: "yes" };

async function pauseDuringUpload(sandbox: Sandbox, keepMemory: boolean): Promise<void> {
  await sandbox.files.write("cut/file", "old");
  const upload = failsWith(sandbox.files.write("cut/file", stalled()), TimeoutError, /paused/);
  await eventually(async () => (await sh(sandbox, "ls -A cut")) !== "file");
  await sandbox.pause({ ...lasting, keepMemory });
  await upload;
}

function uploadLeftNothing(sandbox: Sandbox): Promise<void> {
  return eventually(async () => (await sh(sandbox, "ls -A cut; cat cut/file")) === "file\nold");
}

describe("files", patience, () => {
  const sandbox = suiteSandbox();

  it("keep their metadata, watchers and signed URLs through a fork, a pause and a restart", async () => {
    const source = sandbox();
    await source.files.write("life/0", "", { metadata });
    const watcherId = await createWatcher(source, "life");
    const url = await source.downloadUrl("/etc/hostname");
    /** Reads, edits and moves the file, which has been through so many steps. */
    const goesOn = async (within: Sandbox, step: number) => {
      assert.deepEqual((await within.files.getInfo(`life/${step}`)).metadata, metadata);
      await sh(within, `cd life; cat ${step}; echo more >>${step}; cat ${step}; mv ${step} ${step + 1}; touch ${step}`);
      assert.deepEqual((await within.files.list("life")).filter((entry) => entry.metadata).map(({ name }) => name), [String(step + 1)]);
    };
    const goesOnWatched = async (within: Sandbox, step: number) => {
      await goesOn(within, step);
      assert.ok((await poll(within, watcherId)).includes(`RENAME ${step}`));
    };
    await goesOnWatched(source, 0);

    const [copy] = await source.fork(lasting);
    assert.ok(copy instanceof Sandbox);
    await goesOnWatched(copy, 1);
    await copy.kill();

    await pauseDuringUpload(source, true);
    assert.equal(await refusal(fetch(url)), "502 502");
    await restartServer();
    await source.connect(lasting);
    await goesOnWatched(source, 1);
    await uploadLeftNothing(source);

    await pauseDuringUpload(source, false);
    await source.connect(lasting);
    await uploadLeftNothing(source);
    await goesOn(source, 2);
    assert.equal(await refusal(post(source, "GetWatcherEvents", { watcherId })), "404 not_found");
    assert.equal(await (await fetch(url)).text(), await source.files.read("/etc/hostname"));

    const { snapshotId } = await source.createSnapshot(lasting);
    const heir = await Sandbox.create(snapshotId, lasting);
    await goesOn(heir, 3);
    await heir.kill();
    await Sandbox.deleteSnapshot(snapshotId);
  });

  it("tell an upload that is still sending why it is cut off", async () => {
    const key = await makeKey();
    const borrowed = await Sandbox.connect(sandbox().sandboxId, { ...lasting, apiKey: key.apiKey });
    await borrowed.files.write("cut/file", "old");
    const endless = new ReadableStream<Uint8Array>({
      async pull(stream) {
        await setTimeout(10); // or it would fill the disk
        stream.enqueue(new Uint8Array(64 << 10));
      },
    });
    const upload = failsWith(borrowed.files.write("cut/file", endless), AuthenticationError);
    await eventually(async () => (await sh(sandbox(), "ls -A cut")) !== "file");
    await key.revoke();
    await upload;
    await uploadLeftNothing(sandbox());
  });

  it("keep their metadata in a volume", async () => {
    const { name } = await Volume.create("metadata");
    const mounting = await Sandbox.create({ ...lasting, volumeMounts: { "/mnt/kept": name } });
    await mounting.files.write("/mnt/kept/file", "a", { metadata });
    await sh(mounting, "cat /mnt/kept/file; echo more >>/mnt/kept/file");
    assert.deepEqual((await mounting.files.getInfo("/mnt/kept/file")).metadata, metadata);
    await mounting.kill();
  });
});
