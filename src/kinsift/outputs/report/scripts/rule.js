// A draft rule, or why there is none.

import { copyButton } from "./copying.js";
import { el } from "./elements.js";

// `check` is what the rule was tested on, or else the reason.
export function ruleContents(lines, check) {
  if (!lines) return check && el("p", { class: "rule text" }, `No rule: ${check}.`);
  const source = `${lines.join("\n")}\n`;
  const summary = el("summary", {}, `Draft YARA rule: ${check}`);
  return [
    el("details", { class: "rule" }, summary, el("pre", { tabindex: 0 }, source)),
    el("p", {}, copyButton("rule", source, "Copy the rule")),
  ];
}
