import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { it } from "node:test";
import { AuthenticationError, FileNotFoundError, FileType, InvalidArgumentError, NotEnoughSpaceError, type Sandbox } from "e2b";
import { assertHas, baseURL, eventually, failsWith, sh } from "../../harness.js";
import { headersOf } from "./envd.js";

/** Content that begins, and never ends. */
export function stalled(): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start(stream) {
      stream.enqueue(new Uint8Array(200_000));
    },
  });
}

export function contentCases(sandbox: () => Sandbox): void {
  it("writes a file for the user, and reads it in every format", async () => {
    const { files } = sandbox();
    const text = "héllo, 世界\n";
    assertHas(await files.write("new/dir/a.txt", text), { name: "a.txt", path: "/home/user/new/dir/a.txt", type: FileType.FILE, metadata: undefined });
    assert.equal(await sh(sandbox(), "stat -c '%a %U:%G' new new/dir new/dir/a.txt"), "755 user:user\n755 user:user\n644 user:user");
    assert.equal(await files.read("~/new/dir/a.txt"), text);
    assert.deepEqual(await files.read("new/dir/a.txt", { format: "bytes" }), new TextEncoder().encode(text));
    assert.equal(await (await files.read("new/dir/a.txt", { format: "blob" })).text(), text);
    assert.equal(await new Response(await files.read("new/dir/a.txt", { format: "stream" })).text(), text);
  });

  it("carries bytes and empty files in every way", async () => {
    const { files } = sandbox();
    for (const bytes of [new Uint8Array(randomBytes(300_000)), new Uint8Array()]) {
      for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
        for (const data of [bytes.buffer, new Blob([bytes]).stream()]) {
          await files.write("bytes", "stale");
          await files.write("bytes", data, options);
          assert.deepEqual(await files.read("bytes", { ...options, format: "bytes" }), bytes);
        }
      }
      assert.equal(await sh(sandbox(), "sha256sum <bytes"), `${createHash("sha256").update(bytes).digest("hex")}  -`);
    }
  });

  it("writes batches by whole paths, anywhere", async () => {
    const { files } = sandbox();
    const paths = ["/top/of/root.txt", "batch/a b;c=d.txt", 'batch/"quoted".txt', "batch/ünï/文.txt", "batch/back\\slash", "batch/\\[id]\\", "batch/two\nlines", "batch/100%25"];
    for (const options of [{}, { gzip: true }]) {
      const written = await files.writeFiles(paths.map((path) => ({ path, data: path + JSON.stringify(options) })), options);
      assert.deepEqual(written.map(({ path }) => path), paths.map((path) => (path.startsWith("/") ? path : `/home/user/${path}`)));
      for (const path of paths) assert.equal(await files.read(path), path + JSON.stringify(options));
    }
    assert.equal(await sh(sandbox(), "stat -c %U /top /top/of/root.txt"), "user\nuser");
  });

  it("keeps the mode of a file, and writes through a link", async () => {
    await sh(sandbox(), "echo old >tool; chmod 750 tool; ln -s tool to-tool");
    await sandbox().files.write("to-tool", "new");
    assert.equal(await sh(sandbox(), "stat -c %a tool; readlink to-tool; cat tool"), "750\ntool\nnew");
  });

  it("acts for the user who is named", async () => {
    const { files } = sandbox();
    assert.equal((await files.write("mine/a", "root's", { user: "root" })).path, "/root/mine/a");
    assertHas(await files.getInfo("~/mine", { user: "root" }), { path: "/root/mine", owner: "root" });
    assert.equal(await files.read("mine/a", { user: "root" }), "root's");
    const user = "nobody-here";
    for (const call of [
      () => files.read("a", { user }), () => files.write("a", "", { user }), () => files.list(".", { user }),
      () => files.exists("a", { user }), () => files.remove("a", { user }), () => files.watchDir(".", () => undefined, { user }),
    ]) {
      await failsWith(call(), AuthenticationError, /no user "nobody-here"/);
    }
  });

  it("refuses what is no file", async () => {
    const { files } = sandbox();
    await failsWith(files.read("missing"), FileNotFoundError, /\/home\/user\/missing/);
    await failsWith(files.read("/etc/passwd/below", { format: "stream" }), FileNotFoundError);
    for (const path of ["/etc", "/dev/zero", "nul\0", "x".repeat(300)]) await failsWith(files.read(path), InvalidArgumentError);
    for (const path of ["/etc", "unmade/", "", "/dev/null", "/etc/passwd/below"]) await failsWith(files.write(path, "x"), InvalidArgumentError);
    await failsWith(files.write("a", "x", { metadata: { long: "x".repeat(4096) } }), InvalidArgumentError, /4096/);
    assert.equal(await files.exists("unmade"), false);
  });

  it("serves a range, as an attachment that runs nothing", async () => {
    await sandbox().files.write("page.html", "<script>1</script>");
    const response = await fetch(`${baseURL}/files?path=page.html`, { headers: { ...headersOf(sandbox()), Range: "bytes=-9" } });
    assert.deepEqual([response.status, await response.text()], [206, "</script>"]);
    assertHas(Object.fromEntries(response.headers), {
      "content-range": "bytes 9-17/18",
      "content-type": "application/octet-stream",
      "content-disposition": "attachment; filename=page.html",
      "x-content-type-options": "nosniff",
      "content-security-policy": "sandbox; default-src 'none'",
    });
  });

  it("leaves the old file when an upload breaks off", async () => {
    const { files } = sandbox();
    await files.write("cut/file", "old", { metadata: { age: "old" } });
    const abort = new AbortController();
    const upload = assert.rejects(files.write("cut/file", stalled(), { signal: abort.signal, metadata: { age: "new" } }));
    await eventually(async () => (await sh(sandbox(), "ls -A cut")) !== "file");
    assert.deepEqual((await files.list("cut")).map(({ name }) => name), ["file"]);
    abort.abort();
    await upload;
    await eventually(async () => (await sh(sandbox(), "ls -A cut")) === "file");
    assert.equal(await files.read("cut/file"), "old");
    assert.deepEqual((await files.getInfo("cut/file")).metadata, { age: "old" });
  });

  it("says when the disk is full, and keeps the old file", async () => {
    const { files } = sandbox();
    await sh(sandbox(), "mkdir /small && mount -t tmpfs -o size=1m none /small && echo -n old >/small/file", "root");
    for (const options of [{}, { gzip: true }]) {
      await failsWith(files.write("/small/file", new ArrayBuffer(8 << 20), options), NotEnoughSpaceError, /no space/);
    }
    assert.equal(await sh(sandbox(), "ls -A /small; cat /small/file"), "file\nold");
  });
}
