// A shell in a machine. The browser's tab remembers it, and so comes back to it. A new tab
// takes up a shell that another has left.
import { openDialog } from "../dialogs.js";
import { around, find } from "../dom.js";
import { report } from "../notices.js";
import { openScreen } from "../terminal/screen.js";
import { nameOf, Stream } from "../terminal/stream.js";
import { Tether } from "../tether.js";

/** @typedef {import("../terminal/stream.js").Shell} Shell */
/** @typedef {import("../tether.js").Rousing} Rousing */
/**
 * @typedef {import("../terminal/stream.js").SessionInfo | {type: "input_ack", offset: number} |
 *   {type: "exit", exit_code: number} | {type: "keepalive"}} Message
 */

/** A program that asks its terminal questions, and reads no answer, must not fill the browser. */
const maxWaitingAnswers = 1 << 20;
const maxSpares = 8;
const encoder = new TextEncoder();

class Session {
  #element;
  #terminal;
  /** @type {Tether<Message>} */
  #tether;
  #stream = new Stream(undefined, [], () => undefined);
  /** @type {Rousing} */
  #rouse = "";
  /** @type {"on" | "resting" | "exited" | "over"} any key comes back to a resting shell, and Enter replaces one that has exited */
  #state = "on";
  #status = 0;

  /**
   * @param {HTMLElement} element
   * @param {AbortSignal} removed
   */
  constructor(element, removed) {
    const { secret } = element.dataset;
    this.#element = element;
    this.#terminal = openScreen(element, removed, (data) => this.#typed(data));
    this.#terminal.onBinary((data) => this.#stream.type(Uint8Array.from(data, (byte) => byte.charCodeAt(0))));
    this.#terminal.onResize(() => this.#sendSize());
    this.#tether = new Tether(element, removed, {
      secret: secret === "#" ? location.hash.slice(1) : secret ? sessionStorage.getItem(secret) ?? "" : undefined,
      query: () => ({ ...this.#stream.resume(), rows: String(this.#terminal.rows), cols: String(this.#terminal.cols) }),
      receive: (/** @type {Message | Uint8Array} */ message) => this.#receive(message),
      parted: (parting) => this.#parted(parting),
    });
  }

  /** @returns {Shell | undefined} */
  get remembered() {
    const [session, started] = sessionStorage.getItem(this.#element.id)?.split(" ") ?? [];
    return session && started ? { session, started } : undefined;
  }

  /** @returns {string[]} the shells that this browser has started here, the latest to be used first */
  get spares() {
    return localStorage.getItem(this.#element.id)?.split(",") ?? [];
  }

  /** @param {string} name */
  #remember(name) {
    sessionStorage.setItem(this.#element.id, name);
    const others = this.spares.filter((spare) => spare !== name);
    // A link leaves nothing in its holder's browser, and a session that was only attached to may be another's.
    if (this.#element.dataset.secret || (this.#stream.shell && others.length === this.spares.length)) return;
    localStorage.setItem(this.#element.id, [name, ...others].slice(0, maxSpares).join());
  }

  /**
   * Clears the screen, and attaches to a shell, or to a free one of the spares, or else starts one.
   * @param {Shell | undefined} shell
   * @param {Rousing} rouse
   * @param {string[]} [spares]
   */
  open(shell, rouse, spares = []) {
    this.#terminal.write("\x1bc"); // in turn, after what has yet to be drawn
    const stream = new Stream(shell, spares, (message) => {
      if (stream === this.#stream) this.#tether.send(message);
    });
    this.#stream = stream;
    this.#connect(rouse);
  }

  /** @param {Rousing} rouse */
  #connect(rouse) {
    [this.#state, this.#rouse] = ["on", rouse];
    this.#tether.connect(rouse);
    if (!document.activeElement?.matches(".tabs a:focus-visible")) this.#terminal.focus(); // Tab still goes along the tabs
  }

  /** @param {string} text */
  #remark(text) {
    this.#terminal.write(`\x1b[0;2m${text}\x1b[0m\r\n`);
  }

  #sendSize() {
    this.#tether.send({ type: "resize", rows: this.#terminal.rows, cols: this.#terminal.cols });
  }

  /** @param {string} data */
  #typed(data) {
    // Old output holds questions that were answered long ago. All answers start like this.
    const mayBeAnswer = data.startsWith("\x1b") && !data.startsWith("\x1b[200~");
    if (mayBeAnswer && (this.#stream.replaying || this.#stream.waiting > maxWaitingAnswers || this.#state !== "on")) return;
    if (this.#state === "on") this.#stream.type(encoder.encode(data));
    else if (this.#state === "resting" || (this.#state === "exited" && data === "\r")) find(this.#element, ".banner button", HTMLElement).click();
  }

  /** @param {Message | Uint8Array} message */
  #receive(message) {
    if (message instanceof Uint8Array) {
      this.#terminal.write(message, this.#stream.output(message.length));
    } else if (message.type === "session_info") {
      if (message.dropped && !this.#stream.fresh) this.#remark("\r\n[The machine no longer has some of the output.]");
      this.#remember(nameOf(message));
      this.#stream.greeted(message);
      this.#sendSize();
      this.#tether.show("good", `Session ${message.session_id}`);
    } else if (message.type === "input_ack") {
      this.#stream.taken(message.offset);
    } else if (message.type === "exit") {
      this.#status = message.exit_code;
    }
  }

  /** @param {import("../tether.js").Parting} parting */
  #parted({ reason, message }) {
    const { fresh, shell } = this.#stream;
    this.#state = reason === "asleep" || reason === "unattended" ? "resting" : reason === "exited" ? reason : "over";
    if (this.#state === "resting" || reason === "refused") {
      this.#tether.offer(message, { asleep: "Wake it", refused: "Try again" }[reason] ?? "Reconnect", () => this.#connect("wake"));
    } else if (reason === "destroyed") {
      localStorage.removeItem(this.#element.id);
      this.#tether.offer(message, "", () => undefined);
    } else if (reason === "exited") {
      sessionStorage.removeItem(this.#element.id);
      this.#tether.offer(`The shell has ended with status ${this.#status}.`, "New shell", () => this.open(undefined, "wake"));
    } else if (reason === "stopped") {
      this.#tether.offer(fresh ? message : `${message} Its shell has ended.`, "Boot it and open a shell", () => this.open(undefined, "boot"));
    } else if (fresh && shell) {
      this.open(undefined, this.#rouse);
      this.#remark("The earlier shell is no longer there. This is a new one.");
    } else {
      // A checkpoint with memory may have brought the shell back.
      this.#tether.offer(message, "Open a shell", () => this.open(shell, "boot"));
    }
  }
}

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 * @returns {Promise<void>}
 */
export async function mount(element, removed) {
  const styles = find(element, "link", HTMLLinkElement);
  if (!styles.sheet) await new Promise((loaded) => (styles.onload = styles.onerror = loaded));
  if (removed.aborted) return;
  const session = new Session(element, removed);
  session.open(session.remembered, "wake", session.spares);
  document.addEventListener("click", (event) => {
    const [list, chosen] = [around(event, "[data-sessions]")?.dataset.sessions, around(event, "[data-session]")?.dataset];
    if (list) openDialog(`${list}?current=${encodeURIComponent(session.remembered?.session ?? "")}`).catch(report);
    if (chosen) session.open({ session: chosen.session ?? "", started: chosen.started ?? "" }, "wake");
    if (around(event, "[data-new-shell]")) session.open(undefined, "wake");
  }, { signal: removed });
}
