// Shows text, and lays it out if it is JSON.
import { h } from "../lib/dom.js";
import { revealed } from "../lib/values.js";

/** Longer text is shown as it is, since each token is an element. */
const mostColouredChars = 32_768;
const deepestIndent = 32;
const tokens = /"(?:[^"\\]|\\.)*"(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s"{}[\],]+/g;

/** @param {string} text */
function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Works on the text, since parsing would round 64-bit numbers. @param {string} json */
function laidOut(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, deepestIndent))}`;
  return Array.from(json.matchAll(tokens), ([token, colon]) => {
    if (token === "{" || token === "[") return depth++, token + newLine();
    if (token === "}" || token === "]") return depth--, newLine() + token;
    if (token === ",") return token + newLine();
    if (colon) return [h("span", { class: "json-key" }, revealed(token.slice(0, -colon.length))), ": "];
    return /^[{[]/.test(token) ? token : h("span", { class: token.startsWith('"') ? "json-string" : "json-literal" }, revealed(token));
  });
}

/** @param {string} label @param {string} text */
export const code = (label, text) => h("pre", { class: "code", tabindex: 0, role: "group", "aria-label": label },
  text.length <= mostColouredChars && isJSON(text) ? laidOut(text) : revealed(text));
