// Light and dark, and the colours of lines.
import { address } from "#core/address.js";
import { Store, useStore } from "#core/store.js";

/** @typedef {"light" | "dark"} Theme */

// After Okabe and Ito's palette for colour-blind readers, adjusted for contrast on each panel.
const PALETTES = {
  light: ["#0072b2", "#d55e00", "#009e73", "#b8569a", "#bd8600", "#3a9fd8", "#5b3fb0", "#6b4f2a"],
  dark: ["#56b4e9", "#f5854a", "#2fc79b", "#e394c3", "#ecd34f", "#4a86e8", "#b5a1ff", "#c9b18c"],
};
const GOLDEN_ANGLE = 137.508;

const systemIsDark = globalThis.matchMedia?.("(prefers-color-scheme: dark)");

export const theme = new Store(/** @type {Theme} */ ("light"));

function follow() {
  const asked = address.value.theme;
  const usual = systemIsDark?.matches ? "dark" : "light";
  const chosen = asked === "light" || asked === "dark" ? asked : usual;
  globalThis.document?.documentElement.setAttribute("data-theme", chosen);
  theme.set(chosen);
}
follow();
address.subscribe(follow);
systemIsDark?.addEventListener("change", follow);

/** The address's theme, or else the system's. The root element always has it as `data-theme`. */
export const useTheme = () => useStore(theme);

/** The present value of a variable of base.css, for a canvas. @param {string} name As "--muted". */
export const cssColor = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

/** The colour, as #rrggbb, with this number. No two numbers in use share one.
 * @param {number} slot @param {Theme} shade */
export function colorOf(slot, shade) {
  const palette = PALETTES[shade];
  if (slot < palette.length) return palette[slot];
  const hue = ((slot - palette.length) * GOLDEN_ANGLE + 350) % 360;
  const light = (shade === "dark" ? 0.56 : 0.34) + (slot % 3) * 0.07;
  const channels = [0, 8, 4].map((offset) => {
    const k = (offset + hue / 30) % 12;
    const level =
      light - 0.65 * Math.min(light, 1 - light) * Math.max(-1, Math.min(k - 3, 9 - k, 1));
    return Math.round(level * 255)
      .toString(16)
      .padStart(2, "0");
  });
  return `#${channels.join("")}`;
}

/** Hands out colours' numbers: distinct for the lines drawn together, and kept while they are. */
export class ColorSlots {
  /** @type {Map<string, number>} */
  #slots = new Map();
  /** @type {Set<string>} */
  #drawn = new Set();

  /** @param {readonly string[]} keys @returns {number[]} */
  assign(keys) {
    const taken = new Set();
    const staying = keys.filter((key) => this.#drawn.has(key));
    const returning = keys.filter((key) => !this.#drawn.has(key));
    const lacking = [...staying, ...returning].filter((key) => {
      const slot = this.#slots.get(key);
      return slot === undefined || taken.has(slot) || !taken.add(slot);
    });
    let free = 0;
    for (const key of lacking) {
      while (taken.has(free)) free++;
      this.#slots.set(key, free++);
    }
    this.#drawn = new Set(keys);
    return keys.map((key) => this.#slots.get(key) ?? 0);
  }
}
