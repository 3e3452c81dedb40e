import assert from "node:assert/strict";
import { it } from "node:test";
import type { Sandbox } from "@e2b/code-interpreter";
import { run } from "../../code.js";

type Chart = Record<string, unknown> & { elements: Chart[] };

const plain = { title: null, x_label: null, y_label: null, x_unit: null, y_unit: null };
const bar = (label: string, group: string, value: number): object => ({ label, group, value });

export function charts(sandbox: () => Sandbox): void {
  async function chartOf(code: string): Promise<Chart | undefined> {
    const setUp = "import datetime, matplotlib.pyplot as plt, numpy as np, pandas as pd; plt.rc('figure', figsize=(3, 2), dpi=40)";
    const { results, error } = await run(sandbox(), `${setUp}\n${code}\nplt.show()`);
    assert.equal(error, undefined);
    assert.ok(results.length === 1 && results[0]?.png);
    return results[0].chart;
  }

  /** Checks the fields that are given. */
  async function want(code: string, fields: Record<string, unknown>): Promise<void> {
    const chart = (await chartOf(code)) ?? assert.fail(`${code} gave no chart`);
    assert.deepEqual(Object.fromEntries(Object.keys(fields).map((key) => [key, chart[key]])), fields);
  }

  it("line", async () => {
    const chart = await chartOf(`plt.plot([1, 2, 3], [4, np.nan, 6], label="a"); plt.plot([1, 3], [5, 5]); plt.axhline(4.5); plt.grid(); plt.text(1, 4, "t")
plt.title("T"); plt.xlabel("Time (s)"); plt.ylabel("f(x) [m/s]"); plt.xticks([1, 3]); plt.yticks([4, 6], ["low", "high"]); plt.legend()`);
    assert.deepEqual(chart, {
      type: "line", title: "T", x_label: "Time (s)", x_unit: "s", y_label: "f(x) [m/s]", y_unit: "m/s",
      x_scale: "linear", x_ticks: [1, 3], x_tick_labels: ["1", "3"], y_scale: "linear", y_ticks: [4, 6], y_tick_labels: ["low", "high"],
      elements: [{ label: "a", points: [[1, 4], [3, 6]] }, { label: "Line 1", points: [[1, 5], [3, 5]] }],
    });
  });

  it("scales", async () => {
    const days = ["2024-01-01T00:00:00+00:00", "2024-02-01T00:00:00+00:00", "2024-03-01T00:00:00+00:00"];
    await want(`days = [datetime.date(2024, m, 1) for m in (1, 2)]; plt.plot(days, ["b", "a"]); plt.xticks(days)`, {
      x_scale: "datetime", x_ticks: days.slice(0, 2), y_scale: "categorical", y_tick_labels: ["b", "a"],
      elements: [{ label: "Line 0", points: [[days[0], "b"], [days[1], "a"]] }],
    });
    await want(`pd.Series([1, 2, 3], pd.date_range("2024", periods=3, freq="MS"), name="s").plot()`, {
      x_scale: "datetime", elements: [{ label: "s", points: days.map((day, i) => [day, i + 1]) }],
    });
    const chart = await chartOf(`pairs = [("log", "symlog"), ("logit", "asinh"), ("function", "functionlog")]
for axes, pair in zip(plt.subplots(1, 3)[1], pairs):
    axes.plot([0.1, 0.5], [0.2, 0.4]); same = {"functions": (np.positive, np.positive)} if "function" in pair else {}
    axes.set_xscale(pair[0], **same); axes.set_yscale(pair[1], **same)`);
    assert.deepEqual(chart?.elements.flatMap((c) => [c.x_scale, c.y_scale]), ["log", "symlog", "logit", "asinh", "function", "functionlog"]);
  });

  it("scatter", async () => {
    await want(`plt.scatter([1, 2], [3, np.nan]); plt.scatter([5], [6]); plt.legend(["p", "q"]); plt.plot([0, 9], [1, 1])`, {
      type: "scatter", ...plain, x_scale: "linear", elements: [{ label: "p", points: [[1, 3]] }, { label: "q", points: [[5, 6]] }],
    });
  });

  it("bar", async () => {
    assert.deepEqual(await chartOf(`plt.bar(["a", "b"], [2, 2], yerr=1, capsize=2); plt.axhline(1)`), {
      type: "bar", ...plain, elements: [bar("a", "Group 0", 2), bar("b", "Group 0", 2)],
    });
    const grouped = [bar("x", "p", 1), bar("y", "p", -2), bar("x", "q", 3), bar("y", "q", 0.1)];
    const frame = `pd.DataFrame({"p": [1, -2], "q": [3, 0.1]}, ["x", "y"])`;
    await want(`${frame}.plot.bar()`, { elements: grouped });
    await want(`${frame}.plot.barh(stacked=True); plt.xlabel("Mass (kg)")`, { type: "bar", x_label: null, y_unit: "kg", elements: grouped });
    await want(`plt.hist([1, 1, 3], bins=[0, 2, 4], label="n")`, { elements: [bar("1", "n", 2), bar("3", "n", 1)] });
  });

  it("pie", async () => {
    assert.deepEqual(await chartOf(`plt.pie([9, 1], labels=["most", "rest"], autopct="%d", startangle=90, shadow=True); plt.suptitle("P")`), {
      type: "pie", title: "P", elements: [{ label: "most", angle: 324, radius: 1 }, { label: "rest", angle: 36, radius: 1 }],
    });
  });

  it("box and whisker", async () => {
    const elements = [
      { label: "a", min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4, outliers: [50] },
      { label: "b", min: 7, first_quartile: 7, median: 7, third_quartile: 7, max: 7, outliers: [] },
    ];
    for (const style of ["patch_artist=True", "showmeans=True", "orientation='horizontal', notch=True, showcaps=False"]) {
      const chart = await chartOf(`plt.boxplot([[1, 2, 3, 4, 50], [7, 7], []], tick_labels=["a", "b", "none"], ${style})`);
      assert.deepEqual(chart, { type: "box_and_whisker", ...plain, elements }, style);
    }
    await want(`plt.boxplot([1, 2, 3, 4, 50], tick_labels=["a"], showmeans=True, showfliers=False)`, { elements: [{ ...elements[0], outliers: [] }] });
    await want("plt.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])", { type: "line" });
  });

  it("superchart and unknown", async () => {
    const chart = await chartOf(`figure, (a, b, c) = plt.subplots(3, sharex=True); figure.suptitle("S")
a.plot([1, 2]); a.set_xticks([0, 1]); b.imshow([[1]]); b.set_title("I"); c.plot([1, 2, 4]); c.scatter([1], [1])`);
    assert.deepEqual([chart?.type, chart?.title, chart?.elements[0]?.x_tick_labels], ["superchart", "S", ["0", "1"]]);
    assert.deepEqual(chart?.elements.slice(1), [{ type: "unknown", title: "I", elements: [] }, { type: "unknown", title: null, elements: [] }]);
  });

  it("keeps the picture of a figure whose data cannot be given", async () => {
    assert.equal(await chartOf("plt.plot(np.zeros(300_000))"), undefined);
    assert.equal(await chartOf("plt.plot([1, 2]); plt.gca().get_title = lambda *_: 1 / 0"), undefined);
    const blank = await run(sandbox(), "plt.figure(); plt.show()");
    assert.deepEqual([blank.error, blank.results.map((r) => r.chart)], [undefined, [undefined]]);
  });
}
