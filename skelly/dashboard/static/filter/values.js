// How a filter compares two values, which is as Python does in postprocess/where.py.

const DATE =
  /^(\d{4})-?(\d\d)-?(\d\d)(?:.(\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?(?:(Z)|([-+])(\d\d)(?::?(\d\d))?)?)?$/;

/** Text that equals the same letters in any case. */
export class Unquoted {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** A time, to the microsecond, which a Date would round away. */
class Moment {
  /** @param {number} microseconds */
  constructor(microseconds) {
    this.microseconds = microseconds;
  }
}

/** @param {unknown} value */
const textOf = (value) =>
  value instanceof Unquoted ? value.text : typeof value === "string" ? value : null;

/** @param {unknown} value */
const isNumeric = (value) => ["number", "bigint", "boolean"].includes(typeof value);

/** Read an ISO date or time. Without an offset it is local. @param {unknown} value */
export function moment(value) {
  if (value instanceof Moment) return value;
  const isMonth = value instanceof Unquoted && /^\d{4}-\d\d$/.test(value.text);
  const match = DATE.exec(`${textOf(value)}${isMonth ? "-01" : ""}`);
  if (!match) return null;
  const [year, month, day, hour, minute, second] = match.slice(1, 7).map((part) => +(part ?? 0));
  const [fraction = "", utc, sign, hours, minutes = 0] = match.slice(7);
  const plain = new Date(Date.UTC(year, month - 1, day, hour, minute, second));
  if (plain.getUTCMonth() !== month - 1 || hour > 23 || minute > 59 || second > 59) return null;
  const offset = sign ? +`${sign}1` * (60 * +hours + +minutes) * 60_000 : 0;
  const time =
    utc || sign ? +plain - offset : +new Date(year, month - 1, day, hour, minute, second);
  return new Moment(1000 * time + +fraction.padEnd(6, "0").slice(0, 6));
}

/** By code points, where `<` goes by halves of them. @param {string} a @param {string} b */
function textOrder(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

/** Below, at or above zero, or NaN if there is no order. @param {any} a @param {any} b */
export function order(a, b) {
  if (isNumeric(a) && isNumeric(b)) return a < b ? -1 : a > b ? 1 : a <= b ? 0 : Number.NaN;
  const [first, second] = [textOf(a), textOf(b)];
  if (first !== null && second !== null) return textOrder(first, second);
  if (!(a instanceof Moment || b instanceof Moment)) return Number.NaN;
  return (moment(a)?.microseconds ?? Number.NaN) - (moment(b)?.microseconds ?? Number.NaN);
}

/** Both as text, if both are. @param {unknown} a @param {unknown} b */
function folded(a, b) {
  const [first, second] = [textOf(a), textOf(b)];
  if (first === null || second === null) return null;
  const isLoose = a instanceof Unquoted || b instanceof Unquoted;
  return isLoose ? [first.toLowerCase(), second.toLowerCase()] : [first, second];
}

/** @param {any} value */
const isMapping = (value) => value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Inside a list, None and mappings are values too. @param {any} a @param {any} b @returns {boolean} */
function itemsEqual(a, b) {
  if (!isMapping(a) || !isMapping(b)) return a === b || equal(a, b);
  const keys = Object.keys(a);
  const hasEach = keys.every((key) => Object.hasOwn(b, key) && itemsEqual(a[key], b[key]));
  return hasEach && keys.length === Object.keys(b).length;
}

/** @param {unknown} a @param {unknown} b @returns {boolean} */
export function equal(a, b) {
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, at) => itemsEqual(item, b[at]));
  }
  const texts = folded(a, b);
  if (texts) return texts[0] === texts[1];
  return order(a, b) === 0 || (Number.isNaN(a) && Number.isNaN(b));
}

/** @param {unknown} part @param {unknown} whole */
export function isIn(part, whole) {
  const texts = folded(part, whole);
  if (texts) return texts[1].includes(texts[0]);
  if (!Array.isArray(whole)) return false;
  return part === null ? whole.includes(null) : whole.some((item) => equal(part, item));
}

/** @param {any} value */
export function isTrue(value) {
  if (value !== null && typeof value === "object") return Object.keys(value).length > 0;
  return Number.isNaN(value) || Boolean(value);
}
