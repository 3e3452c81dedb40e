// A widget's socket to something in a machine. It connects again after a break, but wakes
// the machine only when the visitor asks. tether.go is its other end.
import { find } from "./dom.js";
import { openSocket } from "./server.js";

/** @typedef {"" | "wake" | "boot"} Rousing */
/** @typedef {{type: "parting", reason: string, message: string}} Parting */

/** The server sends something at least every 25 seconds. */
const silenceLimit = 65000;
const attentionInterval = 60000;

/** @template {{type: string}} Message */
export class Tether {
  /** @type {WebSocket | undefined} */
  #socket;
  #timer = 0;
  #failures = 0;
  #attendedAt = 0;
  #owner;
  #badge;
  #banner;

  /**
   * @param {HTMLElement} element has the status and the banner
   * @param {AbortSignal} removed
   * @param {object} owner
   * @param {() => Record<string, string>} owner.query
   * @param {(message: Message | Uint8Array) => void} owner.receive
   * @param {(parting: Parting) => void} owner.parted may be called again, with a better reason
   * @param {string} [owner.secret]
   */
  constructor(element, removed, owner) {
    this.#owner = { ...owner, source: element.dataset.source ?? "" };
    this.#badge = find(element, "[data-status]", HTMLElement);
    this.#banner = find(element, ".banner", HTMLElement);
    removed.addEventListener("abort", () => this.close());
    for (const type of ["keydown", "pointerdown", "pointermove", "wheel", "visibilitychange"]) {
      document.addEventListener(type, () => this.#attend(), { signal: removed, capture: true, passive: true });
    }
  }

  /** @param {Rousing} rouse */
  connect(rouse) {
    this.close();
    this.#banner.hidden = true;
    if (rouse) this.show("", "Connecting");
    const socket = openSocket(`${this.#owner.source}?${String(new URLSearchParams({ ...this.#owner.query(), rouse }))}`, this.#owner.secret);
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onclose = () => this.#retry();
    socket.onmessage = (/** @type {MessageEvent<string | ArrayBuffer>} */ { data }) => this.#receive(socket, data);
    this.#expect();
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
    this.#socket = undefined;
  }

  /** @param {Uint8Array<ArrayBuffer> | {type: string} & Record<string, string | number>} message is dropped during a break */
  send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
  }

  /**
   * @param {string} tone
   * @param {string} status
   */
  show(tone, status) {
    this.#badge.className = `badge ${tone}`;
    if (this.#badge.textContent !== status) this.#badge.textContent = status;
  }

  /**
   * Says why nothing comes any more.
   * @param {string} text
   * @param {string} verb of the way on, or "" if there is none
   * @param {() => void} act
   */
  offer(text, verb, act) {
    this.show("", "Disconnected");
    find(this.#banner, "p", HTMLElement).textContent = text;
    Object.assign(find(this.#banner, "button", HTMLElement), { textContent: verb, hidden: !verb, onclick: act });
    this.#banner.hidden = false;
  }

  /**
   * @param {WebSocket} socket
   * @param {string | ArrayBuffer} data
   */
  #receive(socket, data) {
    this.#failures = 0;
    /** @type {unknown} */
    const parsed = typeof data === "string" ? JSON.parse(data) : new Uint8Array(data);
    const message = /** @type {Message | Uint8Array} */ (parsed);
    if (socket.onclose) this.#expect();
    if (message instanceof Uint8Array || message.type !== "parting") {
      this.#owner.receive(message);
      return;
    }
    clearTimeout(this.#timer);
    socket.onclose = null;
    this.#owner.parted(/** @type {Parting} */ (parsed));
  }

  /** A connection that the network has lost does not close by itself. */
  #expect() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry(), silenceLimit);
  }

  #retry() {
    this.close();
    this.show("warn", "Reconnecting");
    this.#timer = setTimeout(() => this.connect(""), Math.min(100 * 2 ** this.#failures++, 4000));
  }

  /** The server lets go of a page that nobody touches. */
  #attend() {
    if (document.hidden || Date.now() - this.#attendedAt < attentionInterval) return;
    this.#attendedAt = Date.now();
    this.send({ type: "attended" });
  }
}
