// Trades the secret of a one-time link for a sign-in.
import { fill, onFragment } from "../fragment.js";
import { visit } from "../pages.js";
import { ask } from "../server.js";
import { wayBack } from "./way-back.js";

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 */
export function mount(element, removed) {
  onFragment(element, removed, async (secret) => {
    if (!secret) return visit("/console", "replace");
    const answer = await ask(element.dataset.source ?? "", { method: "POST", body: new URLSearchParams({ secret }) });
    const next = answer.headers.get("Roost-Location");
    return next ? visit(wayBack(next), "replace") : fill(element, answer);
  });
}
