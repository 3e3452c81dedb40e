import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { client, connect, http, makeToken, patience, sprite } from "./harness.js";
import { call, refusal, type Arguments, type Sprites } from "./tools.js";

/** Valid arguments for any tool, by name. */
const samples: Arguments = {
  sprite, name: sprite, names: ["in-copy"], cmd: "true", code: "1", session_id: "1", input: "x", path: "note", content: "x", old_text: "x", new_text: "y",
  checkpoint_id: "v1", service_name: "web", rules: [], public: true,
};

async function everyTool(): Promise<{ name: string; readOnly: boolean; args: Arguments }[]> {
  const also: Record<string, string[]> = { exec: ["cmd"], exec_input: ["input"] };
  return (await client.listTools()).tools.map(({ name, inputSchema, annotations }) => ({
    name,
    readOnly: annotations?.readOnlyHint === true,
    args: Object.fromEntries([...(inputSchema.required ?? []), ...(also[name] ?? [])].map((key) => [key, samples[key]])),
  }));
}

export function limitsSuite(): void {
  describe("a limited token", patience, () => {
    it("cannot leave its prefix by any tool", async () => {
      const limited = await connect(http(await makeToken("inside", { prefix: "in-", max_machines: 2 })));
      const outside = /limited to names that start with "in-"/;
      for (const { name, args } of await everyTool()) {
        if (name === "list_sprites") continue;
        const wanted = name === "create_sprite" ? outside : /^there is no machine "shared"/;
        assert.match(await refusal(limited, name, args), wanted, name);
      }
      await call(limited, "create_sprite", { name: "in-a" });
      assert.match(await refusal(limited, "fork_sprite", { sprite: "in-a", names: ["out"] }), outside);
      assert.match(await refusal(limited, "fork_sprite", { sprite: "in-a", names: ["in-b", "out"] }), outside);
      assert.match(await refusal(limited, "fork_sprite", { sprite: "in-a", names: ["in-b", "in-c"] }), /2 machines/);
      for (const name of [`in-a/../${sprite}`, `../${sprite}`]) {
        assert.match(await refusal(limited, "get_sprite_info", { sprite: name }), /there is no machine/);
      }
      const seen = await call<Sprites>(limited, "list_sprites", {});
      assert.deepEqual([seen.sprites.map((s) => s.name), seen.name_prefix], [["in-a"], "in-"]);

      const first = await call<Sprites>(client, "list_sprites", { max_results: 1 });
      const rest = await call<Sprites>(client, "list_sprites", { continuation_token: first.next_continuation_token });
      assert.deepEqual([first, rest].map((page) => page.sprites.map((s) => s.name)), [["in-a"], [sprite]]);
      await call(limited, "destroy_sprite", { name: "in-a" });
      await limited.close();
    });

    it("can neither change a machine nor look inside it, if it may only read", async () => {
      const reader = await connect(http(await makeToken("reader", { actions: ["read"] })));
      for (const { name, readOnly, args } of await everyTool()) {
        if (!readOnly || /^(exec|file|service)_/.test(name)) assert.match(await refusal(reader, name, args), /does not have; ask the user for a token/, name);
      }
      assert.equal((await call(reader, "url_get", { sprite })).public, false);
      await reader.close();
    });
  });
}
