import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  // The page's files are joined into one script. Their `global` and `exported` comments say what they share.
  { files: ["src/page/web/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
