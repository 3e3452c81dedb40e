import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Sandbox, type BarChart } from "@e2b/code-interpreter";
import { decodePNG, run, value, type Picture } from "../code.js";
import { lasting, patience, restartServer, roost } from "../harness.js";

const cities = ["Kraków", "Lima", "Oslo", "São Paulo"];

/** A CSV file of 50 MB, and what each city's units add up to. */
function sales(): { csv: string; rows: number; totals: number[] } {
  const totals = cities.map(() => 0);
  const lines = ["order,city,units,note"];
  for (let bytes = 0, order = 0; bytes < 50_000_000; order++) {
    const city = order % cities.length;
    const units = ((order * 7919) % 97) * (city + 1);
    totals[city] = (totals[city] ?? 0) + units;
    const line = `${order},${String(cities[city])},${units},"order ${order}, which was paid in full and sent by the usual carrier"`;
    bytes += line.length + 1;
    lines.push(line);
  }
  return { csv: lines.join("\n") + "\n", rows: lines.length - 1, totals };
}

/** The heights in pixels of the bars of one colour, from left to right. */
function bars(picture: Picture, colour: string): number[] {
  const heights: number[] = [];
  for (let x = 0, last = 0; x < picture.width; x++) {
    const height = Array.from({ length: picture.height }, (_, y) => picture.at(x, y)).filter((c) => c === colour).length;
    if (height > 0) heights.push(Math.max(height, last > 0 ? (heights.pop() ?? 0) : 0));
    last = height;
  }
  return heights;
}

describe("the analyst's job", patience, () => {
  it("loads once, and goes on after a pause, a restart of the server and a fork", async () => {
    const { csv, rows, totals } = sales();
    const first = await Sandbox.create(lasting);
    await first.files.write("sales.csv", csv, lasting);
    const table = await run(first, "import pandas as pd\ndf = pd.read_csv('sales.csv')\ntable = df.groupby('city', as_index=False).units.sum()\ntable");
    assert.deepEqual(table.results[0]?.data, { city: cities, units: totals });
    assert.match(table.results[0].html ?? "", /<td>São Paulo<\/td>/);
    await first.files.remove("sales.csv"); // so only the memory has it

    assert.equal(await first.pause(lasting), true);
    await restartServer();
    const sandbox = await Sandbox.connect(first.sandboxId, lasting);

    const drawn = await run(
      sandbox,
      `import matplotlib.pyplot as plt
plt.bar(table.city, table.units, color="#ff0000", label="sold")
plt.title("Units by city"); plt.xlabel("City"); plt.ylabel("Sold (units)")
plt.show()`,
    );
    assert.deepEqual([drawn.error, drawn.executionCount, drawn.results.length], [undefined, 2, 1]);
    const chart = drawn.results[0]?.chart as BarChart;
    assert.deepEqual([chart.type, chart.title, chart.x_label, chart.y_label, chart.y_unit], ["bar", "Units by city", "City", "Sold (units)", "units"]);
    assert.deepEqual(chart.elements, cities.map((label, i) => ({ label, group: "sold", value: totals[i] })));
    const heights = bars(decodePNG(drawn.results[0]?.png), "ff0000");
    assert.equal(heights.length, cities.length);
    heights.forEach((height, i) => {
      const share = height / Math.max(...heights);
      assert.ok(Math.abs(share - (totals[i] ?? 0) / Math.max(...totals)) < 0.02, `the bars are ${heights.join(", ")} pixels high`);
    });

    const [copy] = await sandbox.fork(lasting);
    assert.ok(copy instanceof Sandbox, JSON.stringify(copy));
    assert.equal(await value(copy, "df = df.head(3); len(df)"), "3");
    assert.equal(await value(sandbox, "len(df)"), String(rows));
    assert.equal(await roost("run", copy.sandboxId, "len(df)"), "3");
  });
});
