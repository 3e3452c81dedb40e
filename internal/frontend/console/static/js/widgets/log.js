// Follows a service's log while the page is in view.
import { find } from "../dom.js";
import { Tether } from "../tether.js";

/** @typedef {{time: number, kind: string, text: string}} Line */
/** @typedef {{type: "lines", first: boolean, lines: Line[]} | {type: "keepalive"}} Message */

const maxLines = 2000;
const maxCharacters = 512 << 10;
const clock = new Intl.DateTimeFormat(undefined, { month: "short", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit", hour12: false });

/**
 * @param {Line} line
 * @returns {HTMLElement}
 */
function row({ time, kind, text }) {
  const element = Object.assign(document.createElement("p"), { className: kind, textContent: text });
  // As an attribute, the time stays out of what is copied.
  element.dataset.time = time && !isNaN(new Date(time).getTime()) ? clock.format(time) : "";
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 */
export function mount(element, removed) {
  const [log, latest] = [find(element, ".log", HTMLElement), find(element, "[data-latest]", HTMLElement)];
  let [characters, following] = [0, true];
  const isAtEnd = () => log.scrollHeight - log.scrollTop - log.clientHeight < 24;

  /** @param {Message | Uint8Array} message */
  function receive(message) {
    if (message instanceof Uint8Array || message.type !== "lines") return;
    const stick = message.first || isAtEnd();
    if (message.first) {
      log.replaceChildren();
      characters = 0;
    }
    log.append(...message.lines.map(row));
    characters += message.lines.reduce((sum, line) => sum + line.text.length, 0);
    while (log.firstChild && (log.childElementCount > maxLines || characters > maxCharacters)) {
      characters -= log.removeChild(log.firstChild).textContent?.length ?? 0;
    }
    if (stick) log.scrollTop = log.scrollHeight;
    log.dataset.empty = "Nothing has been written yet.";
    tether.show("good", "Following");
  }

  /** @type {Tether<Message>} */
  const tether = new Tether(element, removed, {
    query: () => ({}),
    receive,
    parted({ reason, message }) {
      following = false;
      const verb = { deleted: "", destroyed: "", stopped: "Boot it and follow", asleep: "Wake it and follow" }[reason] ?? "Follow again";
      tether.offer(message, verb, () => {
        following = true;
        tether.connect(reason === "stopped" ? "boot" : "wake");
      });
    },
  });
  tether.connect("wake");

  log.addEventListener("scroll", () => (latest.hidden = isAtEnd()));
  latest.addEventListener("click", () => {
    log.scrollTop = log.scrollHeight;
    log.focus();
  });
  document.addEventListener("visibilitychange", () => {
    if (following && document.hidden) tether.close();
    else if (following) tether.connect("");
  }, { signal: removed });
}
