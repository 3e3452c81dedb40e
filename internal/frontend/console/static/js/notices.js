// Short messages in the corner.
import { find } from "./dom.js";

/**
 * @param {string} text
 * @param {boolean} [failure] keeps it for longer
 */
export function notify(text, failure = false) {
  const notice = Object.assign(document.createElement("p"), { textContent: text, className: failure ? "bad" : "" });
  const notices = find(document, "#notices", HTMLElement);
  notices.append(notice);
  if (notices.childElementCount > 3) notices.firstElementChild?.remove();
  setTimeout(() => notice.remove(), failure ? 12000 : 4000);
}

/**
 * Gives an error's message a capital, unless its first word may be a name or a path.
 * @param {unknown} error
 * @returns {string}
 */
export function describe(error) {
  return (error instanceof Error ? error.message : String(error)).replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}

/** @param {unknown} error */
export function report(error) {
  if (!(error instanceof DOMException && error.name === "AbortError")) notify(describe(error), true);
}
