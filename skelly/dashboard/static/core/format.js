// Values and trials as short text, and the order in which they are listed.

const DIGITS = 4;
const ALL_DIGITS = 17;

/** Add digits until a fraction no longer reads as a whole number: 0.99996 is not 1.
 * @param {number} value @param {number} digits */
function honestDigits(value, digits) {
  let enough = Math.max(digits, Math.floor(Math.log10(Math.abs(value))) + 2);
  while (enough < ALL_DIGITS && Number.isInteger(Number(value.toPrecision(enough)))) enough++;
  return enough;
}

/** @param {number} value @param {number} digits @param {boolean} keepsZeros */
function numberText(value, digits, keepsZeros) {
  if (Number.isNaN(value)) return "NaN";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  if (Number.isSafeInteger(value)) return String(value);
  const size = Math.abs(value);
  if (digits >= ALL_DIGITS) return size < 1e-4 ? value.toExponential() : String(value);
  if (size < 1e-4 || size >= 1e7) return Number(value.toPrecision(digits)).toExponential();
  const text = value.toPrecision(honestDigits(value, digits));
  return keepsZeros ? text : String(Number(text));
}

/** Any value, with numbers rounded to `digits` significant ones. Integers are never rounded.
 * @param {unknown} value @param {number} [digits] @returns {string} */
export function format(value, digits = DIGITS) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "number") return numberText(value, digits, false);
  if (typeof value !== "object") return String(value);
  /** @param {unknown} item */
  const inner = (item) => (item === null ? "None" : format(item, digits));
  if (Array.isArray(value)) return `[${value.map(inner).join(", ")}]`;
  const pairs = Object.entries(value).map(([key, item]) => `${key}: ${inner(item)}`);
  return `{${pairs.join(", ")}}`;
}

/** A value with all of its digits, as a parameter or a tooltip needs. @param {unknown} value */
export const exact = (value) => format(value, ALL_DIGITS);

/** Like `format`, with trailing zeros, so that a column of measurements lines up.
 * @param {unknown} value @param {number} [digits] */
export const measurement = (value, digits = DIGITS) =>
  typeof value === "number" ? numberText(value, digits, true) : format(value, digits);

/** The fewest digits, from four to `most`, at which values that differ read differently.
 * @param {readonly unknown[]} values */
export function digitsToTellApart(values, most = ALL_DIGITS) {
  const numbers = [...new Set(values.filter((value) => typeof value === "number"))];
  let digits = DIGITS;
  const texts = () => new Set(numbers.map((value) => numberText(value, digits, false)));
  while (digits < most && texts().size < numbers.length) digits++;
  return digits;
}

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (typeof seconds !== "number" || !Number.isFinite(seconds)) return "–";
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes} min ${whole % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** A moment in the reader's time zone, with its year unless that is this one.
 * @param {string | number | null | undefined} at ISO 8601, or seconds since 1970. */
export function moment(at) {
  const date = new Date(typeof at === "number" ? at * 1000 : (at ?? Number.NaN));
  if (Number.isNaN(date.getTime())) return "–";
  return date.toLocaleString(undefined, {
    year: date.getFullYear() === new Date().getFullYear() ? undefined : "numeric",
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}

/** "1 trial" or "1,200 trials". @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** The random end of an id, which every command accepts. @param {string} id */
export const shortId = (id) => id.slice(id.lastIndexOf("-") + 1);

/** A trial's name, or else the end of its id. @param {{name?: string | null, trial_id: string}} trial */
export const label = (trial) => trial.name || shortId(trial.trial_id);

/** "lr=0.1 layers=[64, 64]". @param {Record<string, unknown>} params */
export const describe = (params) =>
  Object.entries(params)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${value === null ? "None" : format(value, 6)}`)
    .join(" ");

/** Cut names to `width` characters. What they share goes first, so that they still differ.
 * @param {readonly string[]} names @param {number} width @returns {string[]} */
export function shorten(names, width) {
  const sorted = [...new Set(names)].sort().map((name) => [...name]);
  /** @param {string[]} one @param {string[] | undefined} other */
  const shared = (one, other) => {
    const at = one.findIndex((letter, i) => letter !== other?.[i]);
    return at < 0 ? one.length : at;
  };
  const cut = sorted.map((letters, i) => {
    const name = letters.join("");
    if (letters.length <= width) return /** @type {const} */ ([name, name]);
    const last = Math.max(shared(letters, sorted[i - 1]), shared(letters, sorted[i + 1]));
    const head = last < width - 4 ? 0 : Math.floor(width / 4);
    const room = width - head - (head ? 1 : 0);
    const from = head ? Math.min(last - Math.floor(room * 0.6), letters.length - room) : 0;
    const start = Math.max(from, head ? head + 1 : 0);
    const isWhole = start + room >= letters.length;
    const rest = letters.slice(start, isWhole ? undefined : start + room - 1).join("");
    const text = `${letters.slice(0, head).join("")}${head ? "…" : ""}${rest}${isWhole ? "" : "…"}`;
    return /** @type {const} */ ([name, text]);
  });
  const short = new Map(cut);
  return names.map((name) => short.get(name) ?? name);
}

/** Compare texts so that layer.2 comes before layer.10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** @param {unknown} value */
const isMissing = (value) => value === null || value === undefined || Number.isNaN(value);

/** @param {unknown} value @returns {value is number | bigint} */
export const isNumber = (value) => typeof value === "number" || typeof value === "bigint";

/** Sort by a key: numbers as numbers and before text, and NaN and gaps last in either direction.
 * @template T @param {readonly T[]} items @param {(item: T) => unknown} key @returns {T[]} */
export function sorted(items, key, descending = false) {
  const keyed = items.map((item) => {
    const value = key(item);
    return { item, value: isMissing(value) ? null : isNumber(value) ? value : exact(value) };
  });
  keyed.sort(({ value: a }, { value: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    if (typeof a !== "string" && typeof b !== "string") {
      return (Number(a > b) - Number(a < b)) * (descending ? -1 : 1);
    }
    if (typeof a !== "string" || typeof b !== "string") return typeof a === "string" ? 1 : -1;
    return descending ? naturally(b, a) : naturally(a, b);
  });
  return keyed.map(({ item }) => item);
}
