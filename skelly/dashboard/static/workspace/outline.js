// Sorting charts and panels into sections by the prefixes of their names.
import { naturally } from "#core/format.js";

/** @typedef {{name: string, kind?: import("#media/names.js").Kind}} Item With no kind, a chart. */
/**
 * @typedef {object} Section
 * @property {string} key The prefix, with its last separator.
 * @property {string} title
 * @property {Item[]} items
 * @property {Section[]} sections
 * @property {number} size Its items and those of its sections.
 */

/** So few need no sections at all. */
const HANDFUL = 8;
/** A section with no more items than this is not divided. */
export const SMALL = 24;
const MANY_SECTIONS = 30;
const WORTH_A_SECTION = 3;

/** @param {string} name @param {number} from @param {RegExp} separator */
function prefixOf(name, from, separator) {
  const at = name.slice(from + 1, -1).search(separator);
  return at < 0 ? null : name.slice(0, from + at + 2);
}

/** @param {Item[]} items @param {string} key @param {string} above @returns {Section} */
function divide(items, key, above) {
  const title = key.slice(above.length, -1);
  if (key && items.length <= SMALL) return { key, title, items, sections: [], size: items.length };
  /** @type {Map<string | null, Item[]>} */
  const parts = new Map();
  for (const item of items) {
    // A dot divides only what no slash does, and never a number such as mAP@0.5.
    const prefix =
      prefixOf(item.name, key.length, /\//) ??
      (items.length > SMALL ? prefixOf(item.name, key.length, /(?<!\d)\.|\.(?!\d)/) : null);
    if (!parts.has(prefix)) parts.set(prefix, []);
    parts.get(prefix)?.push(item);
  }
  const [only] = parts.keys();
  if (key && only && parts.size === 1) return divide(items, only, above);
  const keepsAll = !key && parts.size <= MANY_SECTIONS;
  const sections = [...parts].flatMap(([prefix, own]) =>
    prefix && (own.length >= WORTH_A_SECTION || (keepsAll && prefix.endsWith("/")))
      ? [divide(own, prefix, key)]
      : [],
  );
  const placed = new Set(sections.flatMap(itemsOf));
  const rest = items.filter((item) => !placed.has(item));
  return { key, title, items: rest, sections, size: items.length };
}

/** @param {Section} section @returns {Item[]} */
export const itemsOf = ({ items, sections }) => [...items, ...sections.flatMap(itemsOf)];

/**
 * Each item is in one section. Those of the leading metrics come first, and the largest last.
 * @param {Item[]} items @param {readonly string[]} leading @returns {Section[]}
 */
export function outline(items, leading) {
  const places = new Map(leading.map((name, place) => [name, place]));
  /** @param {Item} item */
  const place = (item) => places.get(item.name) ?? leading.length + Number(Boolean(item.kind));
  const natural = [...items].sort((one, other) => naturally(one.name, other.name));
  /** @param {Section} section @returns {Section} */
  const arranged = (section) => ({
    ...section,
    items: [...section.items].sort((one, other) => place(one) - place(other)),
    sections: section.sections.map(arranged),
  });
  const root = items.length > HANDFUL ? divide(natural, "", "") : { items: natural, sections: [] };
  const bare = {
    key: "",
    title: "Charts",
    items: root.items,
    sections: [],
    size: root.items.length,
  };
  const sections = [...(bare.size ? [bare] : []), ...root.sections].map(arranged);
  const weights = new Map(
    sections.map((section) => {
      const first = itemsOf(section).reduce(
        (least, item) => Math.min(least, place(item)),
        leading.length,
      );
      return [section, first + (section.size > SMALL ? leading.length + 1 : 0)];
    }),
  );
  return sections.sort((one, other) => Number(weights.get(one)) - Number(weights.get(other)));
}
