import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { describe, it } from "node:test";
import { assertHas, assertRecent, collect, find, patience, sh, suiteSprite } from "./harness.js";

describe("the filesystem", patience, () => {
  const sprite = suiteSprite("files");
  const fs = sprite.filesystem("/home/sprite");

  it("writes, appends and reads", async () => {
    const bytes = randomBytes(1 << 20);
    await fs.writeFile("new/dir/a b&c.bin", bytes, { mode: 0o600 });
    assert.ok(bytes.equals(await sprite.filesystem().readFile("home/sprite/new/dir/a b&c.bin", null)));
    assert.equal(await sh(sprite, "stat -c '%a %U' new/dir/*"), "600 sprite");
    await fs.appendFile("log", "één\n");
    await fs.appendFile("log", Buffer.from("two\n"));
    assert.equal(await fs.readFile("log", "utf8"), "één\ntwo\n");
    await fs.writeJSON("data.json", { list: [1, null] }, { spaces: 2 });
    assert.deepEqual(await fs.readJSON("data.json"), { list: [1, null] });
  });

  it("makes, lists and removes directories", async () => {
    await fs.mkdir("list");
    assert.deepEqual(await fs.readdir("list"), []);
    await fs.mkdir("list/sub/deep", { recursive: true });
    await sh(sprite, "cd list; echo text >file.go; touch sub/more.go; ln -s sub link");
    const entries = await fs.readdir("list", { withFileTypes: true });
    assert.deepEqual(entries.map((e) => [e.name, e.isFile(), e.isSymbolicLink(), e.isDirectory()]), [
      ["file.go", true, false, false],
      ["link", false, true, false],
      ["sub", false, false, true],
    ]);
    assert.deepEqual(await fs.readdir("list", { recursive: true, pattern: "*.go" }), ["file.go", "more.go"]);
    const stats = await fs.stat("list/file.go");
    assert.deepEqual([stats.size, stats.mode, stats.isFile(), stats.isDirectory(), stats.isSymbolicLink()], [5, 0o644, true, false, false]);
    assertRecent(stats.mtime);

    await assert.rejects(fs.rm("list"), { code: "ENOTEMPTY" });
    assert.equal(await fs.exists("list"), true);
    await fs.rm("list", { recursive: true });
    assert.equal(await fs.exists("list"), false);
    await fs.rm("list", { force: true });
  });

  it("copies, renames, and changes modes and owners", async () => {
    await fs.writeFile("tree/sub/file", "text", { mode: 0o640 });
    await fs.copyFile("tree/sub/file", "tree/second");
    await fs.copyFile("tree", "copy", { recursive: true, preserveAttrs: true });
    await fs.rename("copy", "/opt/moved", { asRoot: true });
    await fs.chmod("/opt/moved/sub", 0o750, { recursive: true });
    await fs.chown("/opt/moved/sub", { uid: 0, gid: "users", recursive: true, asRoot: true });
    const described = await sh(sprite, "test ! -e copy && cd /opt/moved && stat -c '%n %a %U %G' second sub/file && cat second sub/file");
    assert.equal(described, "second 640 sprite sprite\nsub/file 750 root users\ntexttext");
    await fs.rm("/opt/moved", { recursive: true, asRoot: true });
  });

  it("gives errors their codes", async () => {
    await assert.rejects(fs.readFile("none"), { name: "FilesystemError", code: "ENOENT", path: "/home/sprite/none" });
    await assert.rejects(fs.readFile("/etc"), { code: "EISDIR" });
    await assert.rejects(fs.readdir("/etc/passwd/x"), { code: "ENOTDIR" });
    await assert.rejects(fs.writeFile("/etc/mine", ""), { code: "EACCES" });
    await assert.rejects(fs.chmod("/etc/passwd", 0o666), { code: "EPERM" });
    await assert.rejects(fs.copyFile("/etc/passwd", "/etc/passwd", { asRoot: true }), { code: "EINVAL", message: /same file/ });
    await assert.rejects(fs.rename("none", "other"), { code: "ENOENT" });
  });

  it("watches a tree", async () => {
    await fs.mkdir("watched");
    const watcher = await fs.watch("watched", { recursive: true });
    assert.deepEqual(await watcher.next(), { type: "subscribed", paths: ["/home/sprite/watched"] });
    await fs.mkdir("watched/new");
    assertHas(await watcher.next(), { type: "event", event: "create", path: "/home/sprite/watched/new", isDir: true });
    await fs.writeFile("watched/new/file", "four");
    const written = await find(watcher, (e) => e.event === "write" && e.path === "/home/sprite/watched/new/file");
    assertHas(written, { size: 4, isDir: false });
    assertRecent(new Date(written.timestamp ?? ""));
    watcher.close();
    assert.equal(watcher.isClosed(), true);
  });

  it("ends a watch of what is not there with an error", async () => {
    const events = await collect(await fs.watch(["none"]));
    assert.deepEqual(events.map((e) => [e.type, e.message]), [["error", "/home/sprite/none: no such file or directory"]]);
  });
});
