import assert from "node:assert/strict";
import type { Client } from "@modelcontextprotocol/client";
import { call, refusal, sh, type Command, type Content, type Sprites } from "./tools.js";

/** An agent's usual work. It makes two machines whose names start with prefix, and destroys them. */
export async function scenario(client: Client, prefix: string): Promise<void> {
  const [one, two] = [`${prefix}one`, `${prefix}two`];
  const names = async (): Promise<string[]> => (await call<Sprites>(client, "list_sprites", { prefix })).sprites.map((s) => s.name);
  const read = async (sprite: string): Promise<string> => (await call<Content>(client, "file_read", { sprite, path: "app/note" })).content;
  await client.listTools();

  await call(client, "create_sprite", { name: one });
  await call(client, "file_write", { sprite: one, path: "app/note", content: "first ✓\n" });
  const failed = await call<Command>(client, "exec", { sprite: one, cmd: "cat note; echo broken >&2; exit 3", dir: "app", wait: "4m" });
  assert.deepEqual([failed.status, failed.exit_code, failed.stdout, failed.stderr], ["exited", 3, "first ✓\n", "broken\n"]);

  const { id } = await call<{ id: string }>(client, "checkpoint_create", { sprite: one, comment: "before" });
  await call(client, "file_edit", { sprite: one, path: "app/note", old_text: "first", new_text: "second" });
  const forked = await call<Sprites>(client, "fork_sprite", { sprite: one, names: [two] });
  assert.deepEqual(forked.sprites.map((s) => [s.name, s.parent]), [[two, one]]);
  assert.equal(await sh(client, two, "hostname"), `${two}\n`);

  await call(client, "checkpoint_restore", { sprite: one, checkpoint_id: id });
  assert.deepEqual([await read(one), await read(two)], ["first ✓\n", "second ✓\n"]);

  assert.deepEqual(await names(), [one, two]);
  for (const name of [one, two]) await call(client, "destroy_sprite", { name });
  assert.deepEqual(await names(), []);
  assert.equal(await refusal(client, "exec", { sprite: one, cmd: "true" }), `there is no machine "${one}"; call list_sprites`);
}
