// Values and trials as short text, and the order in which they are listed.
import { own } from "#core/json.js";

const DIGITS = 4;
const SETTING_DIGITS = 6;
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

/** The fewest digits, from `least` to `most`, at which values that differ read differently.
 * @param {readonly unknown[]} values */
export function digitsToTellApart(values, most = ALL_DIGITS, least = DIGITS) {
  const numbers = [...new Set(values.filter((value) => typeof value === "number"))];
  let digits = least;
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

/** @type {Intl.DateTimeFormatOptions} */
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
/** @type {Intl.DateTimeFormatOptions} */
const DAY = { ...MINUTE, month: "short", day: "numeric" };
/** @param {Intl.DateTimeFormatOptions} options */
const writer = (options) => new Intl.DateTimeFormat(undefined, options);
const THIS_YEAR = writer(DAY);
const ANY_YEAR = writer({ ...DAY, year: "numeric" });

/** A moment in the reader's time zone, with its year unless that is this one.
 * @param {string | number | null | undefined} at ISO 8601, or seconds since 1970. */
export function moment(at) {
  const date = new Date(typeof at === "number" ? at * 1000 : (at ?? Number.NaN));
  if (Number.isNaN(date.getTime())) return "–";
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  return (isThisYear ? THIS_YEAR : ANY_YEAR).format(date);
}

/** The time to the second if it is of today, and else the `moment`. @param {number} seconds */
export function recentMoment(seconds) {
  const date = new Date(seconds * 1000);
  if (date.toDateString() !== new Date().toDateString()) return moment(seconds);
  return writer({ ...MINUTE, second: "2-digit" }).format(date);
}

/** A moment with its year and its time zone. @param {number} seconds */
export const fullMoment = (seconds) =>
  writer({ ...DAY, year: "numeric", timeZoneName: "short" }).format(seconds * 1000);

/** "1 trial" or "1,200 trials". @param {number} n @param {string} noun */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** The random end of an id, which every command accepts. @param {string} id */
export const shortId = (id) => id.slice(id.lastIndexOf("-") + 1);

/** A trial's name, or else the end of its id. @param {{name?: string | null, trial_id: string}} trial */
export const label = (trial) => trial.name || shortId(trial.trial_id);

const LOOKALIKE = /^(?:|\s.*|.*\s|["'[{].*|none|true|false|nan|-?∞|–|not set)$/is;

/** A parameter's value. Text that could pass for something else is quoted.
 * @param {unknown} value @returns {string} */
export function setting(value, digits = ALL_DIGITS) {
  if (value === null) return "None";
  if (typeof value === "string") {
    return LOOKALIKE.test(value) || !Number.isNaN(Number(value)) ? JSON.stringify(value) : value;
  }
  if (typeof value === "number" && Math.abs(value) >= 1e7 && value.toExponential().length <= 7) {
    return value.toExponential();
  }
  if (typeof value !== "object") return format(value, digits);
  if (Array.isArray(value)) return `[${value.map((item) => setting(item, digits)).join(", ")}]`;
  const pairs = Object.entries(value).map(([key, item]) => `${key}: ${setting(item, digits)}`);
  return `{${pairs.join(", ")}}`;
}

/** @param {unknown} value @returns {unknown[]} */
const leaves = (value) =>
  value !== null && typeof value === "object" ? Object.values(value).flatMap(leaves) : [value];

/** The digits at which a parameter's values read differently. @param {unknown[]} values */
export const settingDigits = (values) =>
  digitsToTellApart(leaves(values), ALL_DIGITS, SETTING_DIGITS);

/** "lr=0.1 layers=[64, 64]".
 * @param {Record<string, unknown>} params @param {(name: string) => number} [digitsOf] */
export const describe = (params, digitsOf) =>
  Object.entries(params)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${setting(value, digitsOf?.(name) ?? SETTING_DIGITS)}`)
    .join(" ");

/** A `describe` with the digits that tell some trials apart. @param {Record<string, unknown>[]} all */
export function describing(all) {
  const known = new Map();
  /** @param {string} name */
  const digitsOf = (name) => {
    if (!known.has(name)) known.set(name, settingDigits(all.map((params) => own(params, name))));
    return known.get(name);
  };
  return (/** @type {Record<string, unknown>} */ params) => describe(params, digitsOf);
}

/** For each of some sorted names, the places at which it parts from one that comes before it.
 * @param {string[][]} names */
function partings(names) {
  /** @type {number[]} */
  let places = [];
  return names.map((letters, i) => {
    const found = letters.findIndex((letter, at) => letter !== names[i - 1]?.[at]);
    const place = found < 0 ? letters.length : found;
    places = [...places.filter((earlier) => earlier < place), place];
    return places;
  });
}

/** Keep as much on each side of some places as fits. @param {string[]} letters
 * @param {number[]} places @param {number} width */
function around(letters, places, width) {
  const distances = letters.map((_, at) => Math.min(...places.map((p) => Math.abs(p - at))));
  /** @param {number} reach */
  const within = (reach) => {
    /** @param {number} at */
    const isFar = (at) => distances[at] > reach;
    return letters.flatMap((letter, at) => {
      if (!isFar(at) || !(isFar(at - 1) || isFar(at + 1))) return letter;
      return isFar(at - 1) ? [] : "…";
    });
  };
  let [fits, tooFar] = [0, width];
  while (tooFar - fits > 1) {
    const reach = (fits + tooFar) >> 1;
    if (within(reach).length <= width) fits = reach;
    else tooFar = reach;
  }
  return within(fits).join("");
}

/** Cut names to about `width` characters. What they share goes first, so that they still differ.
 * @param {readonly string[]} names @param {number} width @returns {string[]} */
export function shorten(names, width) {
  if (names.every((name) => name.length <= width)) return [...names];
  const distinct = [...new Set(names)].sort();
  const spelt = distinct.map((name) => [...name]);
  const [before, after] = [partings(spelt), partings([...spelt].reverse()).reverse()];
  /** @param {string[]} letters @param {number} i */
  const cut = (letters, i) =>
    letters.length <= width ? distinct[i] : around(letters, [...before[i], ...after[i]], width);
  const short = new Map(spelt.map((letters, i) => [distinct[i], cut(letters, i)]));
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
