// Shows the terminal of a shell link. The tab keeps the secret, so that it can be loaded again.
import { fill, onFragment } from "../fragment.js";
import { ask } from "../server.js";

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 */
export function mount(element, removed) {
  const item = element.dataset.secret ?? "";
  onFragment(element, removed, async (given) => {
    if (given) sessionStorage.setItem(item, given);
    const body = new URLSearchParams({ secret: sessionStorage.getItem(item) ?? "" });
    await fill(element, await ask(element.dataset.source ?? "", { method: "POST", body }));
  });
}
