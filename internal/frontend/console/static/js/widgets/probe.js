// Shows a chart's value at the step under the pointer, or at one that the arrow keys choose.
// The element around the widget names the table that has the values, and their column.

/** @type {Record<string, number | undefined>} */
const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

/**
 * @param {HTMLElement} chart
 * @param {string} [which] selects among the rows, of which the latest is the first
 * @returns {HTMLTableRowElement | undefined}
 */
function rowOf(chart, which = "[data-step]") {
  const row = document.getElementById(chart.dataset.table ?? "")?.querySelector(which);
  return row instanceof HTMLTableRowElement ? row : undefined;
}

/**
 * @param {HTMLElement} chart
 * @param {number} step
 * @returns {HTMLElement[]}
 */
function reading(chart, step) {
  const cells = [...(rowOf(chart, `[data-step="${step}"]`)?.cells ?? [])].map((cell) => cell.textContent.trim());
  const texts = cells.length > 0 ? [cells[Number(chart.dataset.column)], cells.at(-1), cells[0]] : ["No data"];
  return texts.filter(Boolean).map((text, i) => Object.assign(document.createElement(i === 0 ? "strong" : "small"), { textContent: text }));
}

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} signal
 */
export function mount(element, signal) {
  const chart = element.parentElement;
  if (!chart) return;
  const [band, tip] = [document.createElement("i"), document.createElement("p")];
  tip.role = "status";
  element.append(band, tip);
  let step = 0;

  /** @param {number} wanted */
  const show = (wanted) => {
    const steps = Number(chart.dataset.steps);
    step = Math.min(Math.max(wanted, 0), steps - 1);
    tip.replaceChildren(...reading(chart, step));
    band.style.left = `${(100 * step) / steps}%`;
    band.style.width = `${100 / steps}%`;
    // The further right the step, the more of the tip is left of it, so it stays within the chart.
    tip.style.left = `${(100 * (step + 0.5)) / steps}%`;
    tip.style.translate = `-${tip.style.left}`;
  };
  /** @param {PointerEvent} event */
  const point = (event) => {
    const box = chart.getBoundingClientRect();
    show(Math.floor(((event.clientX - box.left) / box.width) * Number(chart.dataset.steps)));
  };
  const hide = () => tip.replaceChildren();

  chart.addEventListener("pointermove", point, { signal });
  chart.addEventListener("pointerdown", point, { signal });
  chart.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse" && !chart.matches(":focus-visible")) hide();
  }, { signal });
  chart.addEventListener("focus", () => {
    if (!tip.hasChildNodes()) show(Number(rowOf(chart)?.dataset.step ?? 0));
  }, { signal });
  chart.addEventListener("blur", hide, { signal });
  chart.addEventListener("keydown", (event) => {
    const move = moves[event.key];
    if (event.key === "Escape") hide();
    if (move === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(step + move);
  }, { signal });
}
