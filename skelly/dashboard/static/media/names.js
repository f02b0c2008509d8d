// The names under which trials logged media or text.
import { useAnswer } from "#core/source.js";

/** @typedef {"image" | "audio" | "video" | "histogram" | "table" | "text"} Kind */
/** @typedef {{name: string, kind: Kind}} MediaName */

/** @type {MediaName[]} */
const NONE = [];

/** In natural order. @returns {MediaName[]} */
export const useMediaNames = () => useAnswer("media_names", null).value?.names ?? NONE;
