// Buttons that copy a text.

import { el } from "./elements.js";

const CONFIRMED_MILLISECONDS = 1500;

export function copyButton(what, text, words = "Copy") {
  const button = el("button", { class: "small", "aria-label": `Copy the ${what}` }, words);
  button.onclick = async () => {
    button.textContent = (await copy(text)) ? "Copied" : "Not copied";
    button.focus({ preventScroll: true });
    setTimeout(() => button.replaceChildren(words), CONFIRMED_MILLISECONDS);
  };
  return button;
}

// Browsers offer the clipboard's own interface only on loopback and over HTTPS.
async function copy(text) {
  if (!navigator.clipboard) return copyBySelecting(text);
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}

function copyBySelecting(text) {
  const field = Object.assign(el("textarea", { class: "offstage" }), { value: text });
  document.body.append(field);
  field.select();
  const isCopied = document.execCommand("copy");
  field.remove();
  return isCopied;
}
