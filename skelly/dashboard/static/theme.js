// Light and dark, and the colour of each trial.
(() => {
  "use strict";

  // After Okabe and Ito's palette for colour-blind readers, adjusted for contrast on each panel.
  const PALETTES = {
    light: ["#0072b2", "#d55e00", "#009e73", "#b8569a", "#bd8600", "#3a9fd8", "#5b3fb0", "#6b4f2a"],
    dark: ["#56b4e9", "#f5854a", "#2fc79b", "#e394c3", "#ecd34f", "#4a86e8", "#b5a1ff", "#c9b18c"],
  };
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  let slots = new Map();

  Skelly.theme = () => {
    if (Object.hasOwn(PALETTES, Skelly.state.theme)) return Skelly.state.theme;
    return systemIsDark.matches ? "dark" : "light";
  };

  Skelly.onSystemTheme = (listener) => systemIsDark.addEventListener("change", listener);

  Skelly.cssColor = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

  /** Give each group of trials its own colour. A group that has one keeps it. */
  Skelly.assignColors = (groups) => {
    const taken = new Set();
    const kept = groups.map(([first]) => {
      const slot = slots.get(first.trial_id);
      if (slot === undefined || taken.has(slot)) return undefined;
      taken.add(slot);
      return slot;
    });
    slots = new Map();
    let free = 0;
    groups.forEach((group, index) => {
      while (taken.has(free)) free++;
      const slot = kept[index] ?? free++;
      for (const trial of group) slots.set(trial.trial_id, slot);
    });
  };

  const hash = (text) => [...text].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) >>> 0, 0);

  Skelly.color = (trialId) => {
    const palette = PALETTES[Skelly.theme()];
    return palette[(slots.get(trialId) ?? hash(trialId)) % palette.length];
  };
})();
