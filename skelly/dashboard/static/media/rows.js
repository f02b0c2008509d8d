// Searching and sorting a table's rows in a report file, as answers/media/tables.py does live.

const FILE_KINDS = ["image", "audio", "video", "table"];

/** A number as Python writes it. @param {number} value */
function numberText(value) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  const size = Math.abs(value);
  if (size === 0 || (size >= 1e-4 && size < 1e16)) return String(value);
  return value.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
}

/** The item in a cell, if it holds one. @param {any} value
 * @returns {import("#media/items.js").Item | undefined} */
export function itemIn(value) {
  const item = value?.$media;
  if (!item || Object.keys(value).length > 1) return undefined;
  // A table is read as it stands, so a cell may only look like an item.
  const isSound =
    item.kind === "histogram"
      ? Array.isArray(item.counts) && Array.isArray(item.edges)
      : FILE_KINDS.includes(item.kind) && /^[0-9a-f]+\.\w+$/.test(item.file);
  return isSound && typeof (item.caption ?? "") === "string" ? item : undefined;
}

/** What a search sees of a cell. @param {any} value @returns {string} */
export function textOf(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "number") return numberText(value);
  if (typeof value !== "object") return String(value);
  if (Array.isArray(value)) return value.map(textOf).join("\n");
  if (itemIn(value)) return value.$media.caption ?? "";
  return Object.entries(value)
    .map(([key, part]) => `${key}\n${textOf(part)}`)
    .join("\n");
}

/** Numbers come before text, and gaps and NaN last, in either direction. Ties keep their order.
 * @template T @param {T[]} rows @param {(row: T) => any} key @param {boolean} descending */
export function ordered(rows, key, descending) {
  const keyed = rows.map((row) => {
    const value = key(row) ?? Number.NaN;
    if (Number.isNaN(value)) return { row, rank: 2, value: 0 };
    if (["number", "bigint", "boolean"].includes(typeof value)) return { row, rank: 0, value };
    return { row, rank: 1, value: textOf(value).toLowerCase() };
  });
  const sign = descending ? -1 : 1;
  keyed.sort(
    (a, b) => a.rank - b.rank || sign * (Number(a.value > b.value) - Number(a.value < b.value)),
  );
  return keyed.map(({ row }) => row);
}
