// Requests to the server, with the sign-in's key.

/**
 * again is set for the page that is already shown, and machine is the mark of the one that an action is meant for.
 * @typedef {RequestInit & {want?: "page" | "part", again?: boolean, machine?: string}} Options
 */

const keyName = "roost.key";

/** @returns {string} */
function key() {
  return localStorage.getItem(keyName) ?? "";
}

/**
 * Returns the headers that a request needs.
 * @param {"page" | "part"} want
 * @returns {Record<string, string>}
 */
export function headers(want = "part") {
  return { "Roost-Console": want, "Roost-Console-Key": key() };
}

/**
 * Asks the server. It throws only if there is no answer.
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<Response>}
 */
export async function ask(path, { want, again, machine, ...init } = {}) {
  if (new URL(path, location.href).origin !== location.origin) throw new Error("That address is not this server's.");
  const sent = { ...headers(want), ...(again && { "Roost-Again": "true" }), ...(machine && { "Roost-Machine": machine }) };
  const answer = await fetch(path, { ...init, headers: sent, redirect: "error" }).catch((/** @type {unknown} */ error) => {
    throw init.signal?.aborted ? error : new Error("The server cannot be reached.");
  });
  const given = answer.headers.get("Roost-Console-Key");
  if (given) localStorage.setItem(keyName, given);
  else if (given === "") localStorage.removeItem(keyName);
  return answer;
}

/**
 * Is ask, but throws the reason of a refusal too.
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<Response>}
 */
export async function demand(path, options) {
  const answer = await ask(path, options);
  if (!answer.ok) throw new Error((await answer.text()).trim() || `The server answered ${answer.status}.`);
  return answer;
}

/**
 * @param {Response} answer
 * @returns {boolean}
 */
export function isHTML(answer) {
  return answer.headers.has("Roost-Assets") && (answer.headers.get("Content-Type") ?? "").startsWith("text/html");
}

/**
 * Opens a WebSocket, with the sign-in's key unless another is given.
 * @param {string} path
 * @param {string} [secret]
 * @returns {WebSocket}
 */
export function openSocket(path, secret = key()) {
  return new WebSocket(location.origin.replace("http", "ws") + path, ["roost-console", `key.${secret}`]);
}

/**
 * Calls back when another tab signs in or out.
 * @param {() => void} changed
 */
export function onKeyChange(changed) {
  addEventListener("storage", (event) => {
    if (event.key === keyName || event.key === null) changed();
  });
}
