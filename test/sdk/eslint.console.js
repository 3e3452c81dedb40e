// For the console's scripts, Node's kernel and the example for E2B, which have no linter of their own. It runs from the repository's root.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig({
  files: ["**/*.js", "**/*.cjs"],
  extends: [js.configs.recommended, typescript.configs.strictTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    "no-undef": "off", // tsc knows the browser's globals
    "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    "@typescript-eslint/no-require-imports": "off", // tsc refuses it outside .cjs
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
  },
});
