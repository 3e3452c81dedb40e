import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { it } from "node:test";
import type { Result, Sandbox } from "@e2b/code-interpreter";
import { decodePNG, run } from "../../code.js";

export function results(sandbox: () => Sandbox): void {
  async function only(code: string): Promise<Result> {
    const { results, error } = await run(sandbox(), code);
    assert.equal(error, undefined);
    assert.equal(results.length, 1);
    return results[0] ?? assert.fail();
  }

  it("has a field for every form", async () => {
    const result = await only(`
      class Rich:
          def __repr__(self): return "rich"
          def _repr_html_(self): return "<b>ü</b>"
          def _repr_markdown_(self): return "*m*"
          def _repr_latex_(self): return "$x$"
          def _repr_svg_(self): return "<svg/>"
          def _repr_javascript_(self): return "f()"
          def _repr_png_(self): return b"png" * 40
          def _repr_jpeg_(self): return b"jpeg"
          def _repr_pdf_(self): return b"pdf"
          def _repr_json_(self): return {"a": [1]}
          def _repr_mimebundle_(self, **_): return {"text/csv": "a,b"}
      Rich()`);
    const forms = {
      text: "rich", html: "<b>ü</b>", markdown: "*m*", latex: "$x$", svg: "<svg/>", javascript: "f()",
      png: btoa("png".repeat(40)), jpeg: btoa("jpeg"), pdf: btoa("pdf"), json: { a: [1] },
    };
    assert.deepEqual(result.toJSON(), forms);
    assert.deepEqual(result.raw.extra, { "text/csv": "a,b" }); // the SDK does not copy it to result.extra
    assert.ok(result.isMainResult && ["html", "png", "json"].every((form) => result.formats().includes(form)));
    assert.equal((await only("display(Rich())")).isMainResult, false);
  });

  it("gives lists and dicts as JSON where they have such a form", async () => {
    const mixed = "{'n': np.int64(1), 2: (np.float32(0.5), float('nan')), 'a': np.eye(1), 'd': datetime.date(2024, 2, 29), 'b': [np.True_, None]}";
    assert.deepEqual((await only(`import datetime, numpy as np; ${mixed}`)).json, { n: 1, 2: [0.5, null], a: [[1]], d: "2024-02-29", b: [true, null] });
    for (const code of ["[object()]", "loop = []; loop.append(loop); loop", "[0] * 300_000"]) {
      const result = await only(code);
      assert.deepEqual([result.json, result.text?.[0]], [undefined, "["]);
    }
  });

  it("gives a data frame by its columns", async () => {
    const frame = await only(`
      import pandas as pd
      pd.DataFrame({"n": [1.5, np.nan], "when": pd.to_datetime(["2024-01-02 03:04:05", None]), 3: pd.array([1, None], dtype="Int64"),
                    "kind": pd.Categorical(["ż", "b"]), "other": [{1}, range(2)]}).rename(columns={"other": "n"})`);
    assert.deepEqual(frame.data, { n: [1.5, null], when: ["2024-01-02T03:04:05", null], 3: [1, null], kind: ["ż", "b"], "n.1": [[1], "range(0, 2)"] });
    assert.match(frame.html ?? "", /<table/);
    const large = await only("pd.DataFrame(np.zeros((100_000, 10), dtype=int))");
    assert.equal((large.data?.["9"] as number[]).length, 24_999);
    assert.deepEqual(large.raw.extra, { "roost/truncated": { rows: 24_999, total_rows: 100_000 } });
  });

  it("shows Pillow's pictures, also when they are saved", async () => {
    for (const use of ["picture", "picture.show()", "picture.save('/tmp/picture.png')"]) {
      const { png } = await only(`from PIL import Image; picture = Image.new("RGBA", (3, 2), "#123456"); ${use}`);
      const shown = decodePNG(png);
      assert.deepEqual([shown.width, shown.height, shown.at(2, 1)], [3, 2, "123456"]);
    }
  });

  it("carries an image of 20 MB, and says so when a result is too large", async () => {
    const large = await run(sandbox(), "import hashlib, os; blob = os.urandom(20_000_000); print(hashlib.md5(blob).hexdigest()); display({'image/png': blob}, raw=True)");
    assert.equal(createHash("md5").update(large.results[0]?.png ?? "", "base64").digest("hex") + "\n", large.logs.stdout.join(""));
    const larger = await run(sandbox(), "del blob; display({'text/html': 'x' * (65 << 20)}, raw=True); 'next'");
    assert.deepEqual([larger.error?.name, larger.text], ["ResultTooLarge", "next"]);
  });
}
