// Writes <time> elements in the browser's zone.

const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
/**
 * The short forms that data-format names, for the axes of charts.
 * @type {Record<string, Intl.DateTimeFormat | undefined>}
 */
const formats = {
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "short" }),
  weekday: new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric" }),
};
const relative = new Intl.RelativeTimeFormat("en", { style: "long" });

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const units = [["year", 365 * 86400], ["month", 30 * 86400], ["day", 86400], ["hour", 3600], ["minute", 60]];

/**
 * @param {Date} date
 * @returns {string}
 */
function fromNow(date) {
  const seconds = (date.getTime() - Date.now()) / 1000;
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length * 0.98) ?? [];
  if (unit && length) return relative.format(Math.round(seconds / length), unit);
  return seconds > 5 ? "in under a minute" : "just now";
}

/** @param {ParentNode} within */
export function writeTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = absolute.format(date);
    const text = "relative" in time.dataset ? fromNow(date) : (formats[time.dataset.format ?? ""]?.format(date) ?? time.title);
    if (time.textContent !== text) time.textContent = text;
  }
}
