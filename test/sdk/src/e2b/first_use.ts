// The interpreter's first use, on a server whose build of the image never ends.

import { it } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { ServiceBusyError } from "e2b";
import { failsWith, patience } from "./harness.js";

it("says that the image is being built", patience, async () => {
  await failsWith(Sandbox.create(), ServiceBusyError, /first use of the template code-interpreter-v1/);
});
