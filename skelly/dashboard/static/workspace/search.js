// Finding names among thousands: by words, by a shell pattern, or by /a regular expression/.

/** @param {string} word */
function patternOf(word) {
  const escaped = word.replace(/[.+^${}()|[\]\\]/g, "\\$&");
  if (!/[*?]/.test(word)) return new RegExp(escaped, "i");
  return new RegExp(`^${escaped.replace(/\*+/g, ".*").replaceAll("?", ".")}$`, "is");
}

/**
 * A name must have every word, and none of those that begin with a minus.
 * @param {string} text
 * @returns {{matches: (name: string) => boolean, error: string | null}}
 */
export function compileSearch(text) {
  const source = /^\/(.+)\/$/s.exec(text.trim())?.[1];
  if (source) {
    // `/attn/` may as well be meant as a part of a path, which the expression also finds.
    try {
      const pattern = new RegExp(source, "i");
      return { matches: (name) => pattern.test(name), error: null };
    } catch (error) {
      return { matches: () => false, error: /** @type {Error} */ (error).message };
    }
  }
  const tests = text
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => {
      const isWanted = !/^-./.test(word);
      const pattern = patternOf(isWanted ? word : word.slice(1));
      return (/** @type {string} */ name) => pattern.test(name) === isWanted;
    });
  const whole = text.trim();
  return { matches: (name) => name === whole || tests.every((test) => test(name)), error: null };
}
