// sandbox.files, uploadUrl and downloadUrl, in one sandbox.

import { describe } from "node:test";
import { patience, suiteSandbox } from "../harness.js";
import { contentCases } from "./files/content.js";
import { metadataCases } from "./files/metadata.js";
import { signedCases } from "./files/signed.js";
import { treeCases } from "./files/tree.js";
import { watchCases } from "./files/watch.js";

describe("files", patience, () => {
  const sandbox = suiteSandbox();
  describe("content", () => {
    contentCases(sandbox);
  });
  describe("the tree", () => {
    treeCases(sandbox);
  });
  describe("metadata", () => {
    metadataCases(sandbox);
  });
  describe("watches", () => {
    watchCases(sandbox);
  });
  describe("signed URLs", () => {
    signedCases(sandbox);
  });
});
