// Loads a table once, pauses, and then draws a chart from the same variables.

import { writeFile } from "node:fs/promises";
import { Sandbox } from "@e2b/code-interpreter";

// Without these, the SDK would send your key to E2B's own hosts.
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_API_KEY"]) {
  if (!process.env[name]) throw new Error(`${name} is not set; see README.md`);
}

/**
 * Runs Python, and throws what it raised.
 * @param {Sandbox} sandbox
 * @param {string} code
 * @returns {Promise<import("@e2b/code-interpreter").Execution>}
 */
async function python(sandbox, code) {
  const execution = await sandbox.runCode(code, { onStdout: ({ line }) => process.stdout.write(line) });
  if (execution.error) throw new Error(execution.error.traceback);
  return execution;
}

// A server's first sandbox may wait some minutes for its image to be built.
const sandbox = await Sandbox.create({ requestTimeoutMs: 30 * 60_000 });
try {
  await sandbox.files.write("sales.csv", "city,units\nOslo,3\nLima,5\nOslo,4\nPune,9\nLima,1\n");
  await python(sandbox, "import pandas as pd\ntotals = pd.read_csv('sales.csv').groupby('city').units.sum()\nprint(totals.to_dict())");

  await sandbox.pause();
  console.log("Paused, with its memory on disk");
  await sandbox.connect();

  const { results } = await python(sandbox, "totals.plot.bar(title='Units by city');");
  const figure = results.find((result) => result.png);
  if (!figure?.png) throw new Error("the code drew nothing");
  await writeFile("chart.png", Buffer.from(figure.png, "base64"));
  console.log(`Saved chart.png: a ${String(figure.chart?.type)} chart, "${String(figure.chart?.title)}"`);
} finally {
  await sandbox.kill();
}
