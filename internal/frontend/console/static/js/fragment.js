// The secret of a link is in its fragment, which a browser sends to no server.
import { find, parse } from "./dom.js";
import { settleWidgets } from "./draw.js";
import { describe } from "./notices.js";
import { here } from "./pages.js";
import { isHTML } from "./server.js";
import { writeTimes } from "./times.js";

/**
 * Calls use with the fragment, now and whenever another link is opened in this tab. It
 * takes the fragment out of the address bar and the tab's history first.
 * @param {HTMLElement} element shows a failure
 * @param {AbortSignal} removed
 * @param {(secret: string) => Promise<void>} use
 */
export function onFragment(element, removed, use) {
  const take = () => {
    const secret = /[a-z0-9]*/.exec(location.hash.slice(1))?.[0] ?? ""; // a sentence's full stop may have come along
    history.replaceState(null, "", here());
    use(secret).catch((/** @type {unknown} */ error) => {
      const alert = Object.assign(document.createElement("p"), { className: "callout bad", role: "alert", textContent: describe(error) });
      (element.querySelector(".card") ?? element).append(alert);
    });
  };
  addEventListener("hashchange", take, { signal: removed });
  take();
}

/**
 * Fills an element with the page that the server has answered.
 * @param {HTMLElement} element
 * @param {Response} answer
 * @returns {Promise<void>}
 */
export async function fill(element, answer) {
  const text = await answer.text();
  if (!isHTML(answer)) throw new Error(text.trim() || `The server answered ${answer.status}.`);
  element.replaceChildren(parse(text));
  writeTimes(element);
  document.title = `${find(element, "[data-title]", HTMLElement).dataset.title ?? ""} · roost`;
  const wanted = element.querySelector("[autofocus]");
  if (wanted instanceof HTMLElement) wanted.focus();
  settleWidgets();
}
