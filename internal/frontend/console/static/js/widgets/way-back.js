// Remembers the page that a single sign-on began at. The server does too, unless its
// address is too long for a cookie.
import { here } from "../pages.js";

const name = "roost.way-back";

export function mount() {
  sessionStorage.setItem(name, here());
}

/**
 * Returns where a sign-in leads, given where the server says.
 * @param {string} next
 * @returns {string}
 */
export function wayBack(next) {
  const remembered = sessionStorage.getItem(name);
  sessionStorage.removeItem(name);
  return next === "/console" ? (remembered ?? next) : next;
}
