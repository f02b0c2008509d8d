// Artifacts as things to show: a numbered series of images, one image, or a file.

/**
 * @typedef {{name: string, size: number, written: number, address?: string}} Artifact
 * @typedef {{title: string, files: Artifact[]}} Picture One image, or a series in order.
 */

const IMAGE = /\.(png|jpe?g|gif|webp|svg|bmp|avif)$/i;
const SHORTEST_SERIES = 3;

/** A name with each of its numbers in turn replaced by "#". @param {string} name */
const patterns = (name) =>
  [...name.matchAll(/\d+/g)].map(
    ({ 0: digits, index }) => `${name.slice(0, index)}\0${name.slice(index + digits.length)}`,
  );

/**
 * Images whose names differ in one number are a series. Where several numbers vary, as in
 * `epoch3/sample7.png`, the one that gives the longest series counts.
 * @param {Artifact[]} files In natural order. @returns {{pictures: Picture[], others: Artifact[]}}
 */
export function arrange(files) {
  const images = files.filter((file) => IMAGE.test(file.name));
  /** @type {Map<string, number>} */
  const lengths = new Map();
  for (const key of images.flatMap((file) => patterns(file.name))) {
    lengths.set(key, (lengths.get(key) ?? 0) + 1);
  }
  /** @param {string} key */
  const length = (key) => lengths.get(key) ?? 0;
  /** @type {Map<string, Artifact[]>} */
  const series = new Map();
  for (const file of images) {
    const [longest = ""] = patterns(file.name).sort((a, b) => length(b) - length(a));
    const key = length(longest) >= SHORTEST_SERIES ? longest : file.name;
    if (!series.has(key)) series.set(key, []);
    series.get(key)?.push(file);
  }
  const pictures = [...series].map(([key, own]) => ({
    title: own.length > 1 ? key.replace("\0", "#") : own[0].name,
    files: own,
  }));
  return { pictures, others: files.filter((file) => !IMAGE.test(file.name)) };
}
