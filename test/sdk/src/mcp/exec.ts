import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { client, patience, sprite } from "./harness.js";
import { call, refusal, sh, type Arguments, type Command, type Content } from "./tools.js";

const exec = (args: Arguments): Promise<Command> => call(client, "exec", { sprite, wait: "4m", ...args });
const poll = ({ session_id, cursor }: Command, wait: string): Promise<Command> => call(client, "exec_output", { sprite, session_id, cursor, wait });
const numbers = (last: number): string => Array.from({ length: last }, (_, i) => `${i + 1}\n`).join("");
const waitFor = (file: string): string => `until [ -e ${file} ]; do sleep 0.01; done`;

/** Does what a result says to get the whole of a stream. */
async function whole(result: Command, stream: "stdout" | "stderr"): Promise<string> {
  const gap = result.omitted?.find((o) => o.stream === stream) ?? assert.fail(`all of ${stream} is shown`);
  assert.equal(gap.dropped, undefined);
  assert.ok(result[stream].length < 20_000);
  assert.ok(result[stream].includes(`file_read, path "${gap.file}", offset ${gap.offset}`));
  let middle = "";
  for (let offset = gap.offset; offset < gap.offset + gap.length; offset = gap.offset + middle.length) {
    const length = gap.offset + gap.length - offset;
    middle += (await call<Content>(client, "file_read", { sprite, path: gap.file, offset, length })).content;
  }
  return result[stream].replace(/\[roost: .*\]\n/, middle);
}

export function execSuite(): void {
  describe("exec", patience, () => {
    it("takes a line, an argv, and the forms of Sprites", async () => {
      const cases: [Arguments, number, string, string][] = [
        [{ cmd: "echo $((6*7)) | rev" }, 0, "24\n", ""],
        [{ argv: ["echo", "$HOME", "a  b"] }, 0, "$HOME a  b\n", ""],
        [{ cmd: ["printenv", "A"], env: "A=1", stdin: false, dir: null }, 0, "1\n", ""],
        [{ cmd: "echo $A$B; pwd", env: { A: "x", B: 2 }, dir: "/tmp" }, 0, "x2\n/tmp\n", ""],
        [{ cmd: ["name", "-c", "echo $0"], path: "/bin/sh" }, 0, "name\n", ""],
        [{ cmd: "cat" }, 0, "", ""],
        [{ cmd: "tr a-z A-Z", input: "text" }, 0, "TEXT", ""],
        [{ cmd: String.raw`printf 'a\377b\342\202'` }, 0, "a\uFFFDb\uFFFD", ""],
        [{ argv: ["absent"] }, 127, "", "absent: command not found\n"],
        [{ cmd: "kill -9 $$" }, 137, "", ""],
      ];
      for (const [args, ...wanted] of cases) {
        const { exit_code, stdout, stderr } = await exec(args);
        assert.deepEqual([exit_code, stdout, stderr], wanted, JSON.stringify(args));
      }
      const late = await exec({ cmd: "sleep 1000", timeout: 0.05 });
      assert.deepEqual([late.exit_code, late.timed_out], [137, true]);
      assert.match(await refusal(client, "exec", { sprite, cmd: "true", dir: "/absent" }), /working directory \/absent/);
    });

    it("shows the ends of long output, and the way to the rest works", async () => {
      const result = await exec({ cmd: "seq 200000; echo warning >&2; exit 2" });
      assert.deepEqual([result.exit_code, result.stderr], [2, "warning\n"]);
      assert.ok((await whole(result, "stdout")) === numbers(200000));
    });

    it("loses nothing of what was written, beyond the machine's memory, with nobody attached", async () => {
      const first = await exec({ cmd: `${waitFor("flood")}; echo early >&2; seq 900000; touch flooded; exit 4`, wait: 0 });
      assert.deepEqual([first.status, first.exit_code], ["running", undefined]);
      await sh(client, sprite, `touch flood; ${waitFor("flooded")}`);
      const last = await poll(first, "4m");
      assert.deepEqual([last.exit_code, last.stderr], [4, "early\n"]);
      assert.ok((await whole(last, "stdout")) === numbers(900000));
      assert.deepEqual(await poll(first, "0s"), last);
    });

    it("says what is gone when the log is", async () => {
      const result = await exec({ cmd: "seq 50000" });
      await call(client, "file_delete", { sprite, path: result.omitted?.[0]?.file, as_root: true });
      const again = await call<Command>(client, "exec_output", { sprite, session_id: result.session_id });
      assert.equal(again.omitted?.[0]?.dropped, result.omitted?.[0]?.length);
      assert.match(again.stdout, /They are gone/);
    });

    it("polls without a gap or a repeat, even within a character", async () => {
      const script = String.raw`printf 'a\342\202'; touch half; read; printf '\254b'; echo c >&2; exit 5`;
      const started = await exec({ cmd: script, stdin: true, wait: "0s" });
      assert.ok(started.note?.includes(`session_id "${started.session_id}" and cursor "${started.cursor}"`));
      await sh(client, sprite, waitFor("half"));
      let [last, stdout] = [started, started.stdout];
      while (stdout === "") ({ stdout } = last = await poll(last, "10ms"));
      assert.deepEqual([last.status, stdout], ["running", "a"]);
      const { session_id, cursor } = last;
      const end = await call<Command>(client, "exec_input", { sprite, session_id, cursor, input: "\n", wait: "4m" });
      assert.deepEqual([end.exit_code, end.stdout, end.stderr], [5, "€b", "c\n"]);
      assert.deepEqual([(await poll(end, "0s")).stdout, (await poll(end, "0s")).exit_code], ["", 5]);
      assert.match(await refusal(client, "exec_output", { sprite, session_id, cursor: "900:0" }), /cursor must come from/);
    });

    it("delivers input that nobody waits for", async () => {
      const block = "x".repeat(200_000);
      const started = await exec({ cmd: "wc -c", stdin: true, input: block, wait: 0 });
      await call(client, "exec_input", { sprite, session_id: started.session_id, input: block, close: true, wait: 0 });
      assert.equal((await poll(started, "4m")).stdout, "400000\n");
    });

    it("lists and kills", async () => {
      const { session_id } = await exec({ argv: ["sleep", "1000"], wait: "10ms" });
      const listed = await call<{ sessions: Arguments[] }>(client, "exec_list", { sprite });
      assert.deepEqual(listed.sessions.map((s) => [s.session_id, s.command]), [[session_id, "sleep 1000"]]);
      assert.match(await refusal(client, "exec_input", { sprite, session_id, input: "x" }), /input is closed/);
      const plain = Number(session_id.split("-")[0]);
      assert.equal((await call(client, "exec_kill", { sprite, session_id: plain, signal: "SIGHUP", timeout: "4m" })).exit_code, 129);
      assert.equal((await call(client, "exec_kill", { sprite, session_id })).exit_code, 129);
    });

    it("never gives a lost command a status, not even that of a later one with its number", async () => {
      await call(client, "restart_sprite", { sprite });
      const lost = await exec({ cmd: "sleep 1000", wait: 0 });
      await call(client, "restart_sprite", { sprite });
      const later = await exec({ cmd: "true" });
      assert.equal(later.session_id.split("-")[0], lost.session_id.split("-")[0]);
      for (const tool of ["exec_output", "exec_kill"]) {
        assert.match(await refusal(client, tool, { sprite, session_id: lost.session_id }), /status is unknown/);
      }
    });
  });
}
