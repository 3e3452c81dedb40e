// Uploads files one after another. Its panel is outside the page, so they go on while the
// visitor looks elsewhere.
import { find, parse } from "./dom.js";
import { describe, notify, report } from "./notices.js";
import { refresh } from "./pages.js";
import { headers } from "./server.js";

/** @typedef {{name: string, file: Blob}} Item a name that ends in a slash is an empty folder's */

/** A larger file is asked about first, so that it is not sent only to be refused. */
const smallFile = 64 << 10;
const maxFailuresShown = 20;

const panel = find(parse(`<section class="card uploads" aria-label="Uploads">
  <div class="row"><strong role="status"></strong><button class="button quiet small" data-end></button></div>
  <small class="clip"></small><progress aria-label="Progress"></progress>
  <div class="question" hidden><p role="alert"></p><div class="row">
    <button class="button small" value="skip">Skip</button><button class="button small" value="skip all">Skip all</button>
    <button class="button small danger" value="replace">Replace</button><button class="button small danger" value="replace all">Replace all</button>
  </div></div>
  <ul role="alert"></ul></section>`), "section", HTMLElement);
const [title, current, failures] = [find(panel, "strong", HTMLElement), find(panel, "small", HTMLElement), find(panel, "ul", HTMLElement)];
const [progress, question, end] = [find(panel, "progress", HTMLProgressElement), find(panel, ".question", HTMLElement), find(panel, "[data-end]", HTMLElement)];

/** @type {(Item & {target: string})[]} */
let queue = [];
let total = 0;

/**
 * Sends a file, which fetch cannot do with progress.
 * @param {string} path
 * @param {Blob | null} file
 * @param {AbortSignal} cancelled
 * @param {(bytes: number) => void} [sent]
 * @returns {Promise<boolean>} false if a file is in the way
 */
function post(path, file, cancelled, sent) {
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  /** @type {Promise<boolean>} */
  const answer = new Promise((answered, failed) => {
    cancelled.throwIfAborted();
    request.open("POST", path);
    for (const [name, value] of Object.entries({ ...headers(), "Content-Type": "application/octet-stream" })) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded }) => sent?.(loaded);
    request.onloadend = () => {
      if (request.status === 204 || request.getResponseHeader("Roost-Taken")) answered(request.status === 204);
      else if (request.getResponseHeader("Roost-Assets")) failed(new Error(request.responseText.trim()));
      else failed(new Error(request.status ? `The server answered ${request.status}.` : "The connection broke, or the file cannot be read."));
    };
    cancelled.addEventListener("abort", abort);
    request.send(file);
  });
  return answer.finally(() => cancelled.removeEventListener("abort", abort));
}

/**
 * @param {string} name
 * @param {boolean} more whether other files follow
 * @param {AbortSignal} cancelled
 * @returns {Promise<string>} the value of a button
 */
function askAbout(name, more, cancelled) {
  find(question, "p", HTMLElement).textContent = `${name} is there already.`;
  question.hidden = false;
  /** @type {Promise<string>} */
  const choice = new Promise((chosen) => {
    for (const button of question.querySelectorAll("button")) {
      button.hidden = button.value.endsWith("all") && !more;
      button.onclick = () => chosen(button.value);
    }
    cancelled.onabort = () => chosen("skip");
  });
  // Not a button, which a key meant for the page would press.
  Object.assign(question, { tabIndex: -1 }).focus();
  return choice.finally(() => (question.hidden = true));
}

/** @param {BeforeUnloadEvent} event */
function warn(event) {
  event.preventDefault();
}

/**
 * @param {AbortSignal} cancelled
 * @returns {Promise<{uploaded: number, failed: number}>}
 */
async function drain(cancelled) {
  let [uploaded, failed, bytes, choice] = [0, 0, 0, ""];
  for (const [index, { target, name, file }] of queue.entries()) { // which may grow meanwhile
    const path = `${target}&name=${encodeURIComponent(name)}`;
    /** @type {(sent: number) => void} */
    const show = (sent) => void (progress.value = (bytes + sent) / (total || 1));
    /** @type {(suffix: string) => Promise<boolean>} */
    const send = async (suffix) =>
      (file.size <= smallFile || await post(`${path}${suffix}&check`, null, cancelled)) && await post(path + suffix, file, cancelled, show);
    title.textContent = queue.length > 1 ? `Uploading ${index + 1} of ${queue.length}` : "Uploading";
    current.textContent = name;
    show(0);
    try {
      let sent = await send(choice === "replace all" ? "&replace" : "");
      if (!sent && !choice.endsWith("all")) choice = await askAbout(name, index + 1 < queue.length, cancelled);
      if (!sent && choice.startsWith("replace")) sent = await send("&replace");
      if (sent) uploaded++;
    } catch (error) {
      if (cancelled.aborted) break;
      if (++failed <= maxFailuresShown) failures.append(Object.assign(document.createElement("li"), { textContent: `${name}: ${describe(error)}` }));
    }
    bytes += file.size;
  }
  return { uploaded, failed };
}

/** @returns {Promise<void>} */
async function run() {
  const cancel = new AbortController();
  Object.assign(end, { textContent: "Cancel", onclick: () => cancel.abort() });
  failures.replaceChildren();
  progress.hidden = current.hidden = false;
  document.body.append(panel);
  addEventListener("beforeunload", warn);
  const { uploaded, failed } = await drain(cancel.signal);
  removeEventListener("beforeunload", warn);
  [queue, total] = [[], 0];
  const outcome = `Uploaded ${uploaded} ${uploaded === 1 ? "file" : "files"}`;
  if (failed) {
    title.textContent = `${outcome}; ${failed} failed`;
    progress.hidden = current.hidden = true;
    Object.assign(end, { textContent: "Close", onclick: () => panel.remove() });
  } else {
    panel.remove();
    notify(`${cancel.signal.aborted ? "Cancelled. " : ""}${outcome}.`);
  }
  if (document.querySelector("[data-upload]")) await refresh();
}

/**
 * @param {string} target is the path that takes a folder's uploads
 * @param {Item[]} items
 */
export function upload(target, items) {
  const idle = queue.length === 0;
  for (const item of items) {
    queue.push({ ...item, target });
    total += item.file.size;
  }
  if (idle && queue.length) run().catch(report);
}
