import assert from "node:assert/strict";
import { get } from "node:http";
import { describe, it } from "node:test";
import { baseURL, client, patience, sprite } from "./harness.js";
import { call, refusal, sh, type Arguments, type Content } from "./tools.js";

const use = <T = Arguments>(tool: string, args: Arguments = {}): Promise<T> => call(client, tool, { sprite, ...args });

/** The status that a stranger gets from a machine's URL. */
function statusOf(address: string): Promise<number | undefined> {
  const { host, pathname, search } = new URL(address);
  return new Promise((resolve, reject) => {
    get(baseURL + pathname + search, { headers: { host }, agent: false }, (response) => {
      resolve(response.resume().statusCode);
    }).on("error", reject);
  });
}

export function otherSuites(): void {
  describe("files", patience, () => {
    it("keeps binary data, and reads it in parts", async () => {
      const data = Buffer.from(Array.from({ length: 100_000 }, (_, i) => (i * 7) % 256));
      await use("file_write", { path: "data/blob", content: data.toString("base64"), encoding: "base64", mode: "0600" });
      const parts: Buffer[] = [];
      for (let offset: number | undefined = 0; offset !== undefined; ) {
        const part: Content = await use("file_read", { path: "data/blob", offset });
        assert.deepEqual([part.encoding, part.size], ["base64", data.length]);
        parts.push(Buffer.from(part.content, "base64"));
        offset = part.next_offset;
      }
      assert.deepEqual([parts.length, Buffer.concat(parts).equals(data)], [4, true]);
    });

    it("applies edits that come together, and keeps the mode", async () => {
      const words = ["a", "b", "c", "d", "e", "f"];
      await use("file_write", { path: "data/run", content: words.join("\n"), mode: "755" });
      await Promise.all(words.map((word) => use("file_edit", { path: "data/run", old_text: word, new_text: word.toUpperCase() })));
      assert.equal((await use<Content>("file_read", { path: "data/run", start_line: 2, lines: 4 })).content, "B\nC\nD\nE\n");
      assert.equal(await sh(client, sprite, "cat data/run; stat -c %a data/run"), "A\nB\nC\nD\nE\nF755\n");
    });

    it("lists in pages, and deletes", async () => {
      await sh(client, sprite, "mkdir many; cd many; touch {100..349}");
      type List = { entries: { name: string }[]; total: number; next_offset?: number };
      const first = await use<List>("file_list", { path: "many" });
      const second = await use<List>("file_list", { path: "many", offset: first.next_offset });
      assert.deepEqual([first.total, first.entries.length, second.entries[0]?.name, second.next_offset], [250, 200, "300", undefined]);
      assert.match(await refusal(client, "file_delete", { sprite, path: "many" }), /set recursive/);
      await use("file_delete", { path: "many", recursive: true });
      assert.match(await refusal(client, "file_list", { sprite, path: "many" }), /no such file/);
    });

    it("is root only when asked", async () => {
      assert.match(await refusal(client, "file_write", { sprite, path: "/etc/note", content: "" }), /permission denied/);
      await use("file_write", { path: "/etc/note", content: "", as_root: true });
      assert.equal((await use<Content>("file_read", { path: "/etc/note" })).size, 0);
    });
  });

  describe("the rest", patience, () => {
    it("describes a machine and its checkpoints", async () => {
      assert.equal((await use("get_sprite_info")).memory_mb, 512);
      const taken = await use("checkpoint_create", { comment: "kept" });
      assert.deepEqual(await use("checkpoint_get", { checkpoint_id: taken.id }), taken);
      assert.deepEqual((await use<{ checkpoints: unknown[] }>("checkpoint_list")).checkpoints[0], taken);
      await use("file_write", { path: "later", content: "x" });
      await use("fork_sprite", { names: ["earlier"], checkpoint_id: taken.id });
      assert.match(await refusal(client, "file_read", { sprite: "earlier", path: "later" }), /no such file/);
      await call(client, "destroy_sprite", { name: "earlier" });
      assert.match(await refusal(client, "checkpoint_restore", { sprite, checkpoint_id: "v99" }), /; call checkpoint_list$/);
    });

    it("runs a service behind a URL", async () => {
      const service_name = "web";
      const args = ["-u", "-m", "http.server", 3000];
      await use("service_create", { service_name, cmd: "python3", args, http_port: 3000, duration: "0s" });
      const { url } = await use<{ url: string }>("url_get");
      assert.deepEqual([(await use("url_get")).public, await statusOf(url)], [false, 401]);
      assert.equal(await statusOf((await use<{ link: string }>("url_share", { duration: "5m" })).link), 200);
      assert.deepEqual([(await use("url_update", { public: true })).public, await statusOf(url)], [true, 200]);
      assert.equal((await use("url_get", { port: 3000 })).public, false);
      assert.deepEqual([(await use("url_update", { public: false })).public, await statusOf(url)], [false, 401]);

      assert.equal((await use("service_stop", { service_name, timeout: "10s" })).status, "stopped");
      assert.match((await use<{ output: string }>("service_logs", { service_name, lines: 10, duration: "1ms" })).output, /"GET \/ HTTP/);
      assert.notEqual((await use("service_start", { service_name, duration: 0 })).status, "stopped");
      assert.deepEqual((await use("service_get", { service_name })).args, args.map(String));
      await use("service_delete", { service_name });
      assert.deepEqual(await use("service_list"), { services: [] });
    });

    it("tells why a service failed", async () => {
      const broken = { sprite, service_name: "broken", cmd: "sh", args: ["-c", "echo no config >&2; exit 9"], duration: "4m" };
      assert.match(await refusal(client, "service_create", broken), /status 9[^]*service_delete[^]*no config/);
      await use("service_delete", { service_name: "broken" });
    });

    it("replaces the network policy", async () => {
      const rules = [{ domain: "example.com", ports: ["443", "8000-8100"], action: "allow" }, { include: "defaults" }];
      await use("policy_network_update", { rules });
      assert.deepEqual(await use("policy_network_get"), { rules });
      await use("policy_network_update", { rules: [] });
      assert.deepEqual(await use("policy_network_get"), { rules: [] });
    });
  });
}
