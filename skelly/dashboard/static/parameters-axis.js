// Places the values of one parameter, or the scores, between 0 and 1, and chooses the ticks.
(() => {
  "use strict";

  const LOG_RATIO = 50;
  const MOST_CATEGORY_TICKS = 12;
  // Where a numeric axis begins if its foot is kept for trials that have no number.
  const FOOT = 0.12;

  const nameOf = (value) => (value === undefined ? "not set" : Skelly.parts.exact(value));
  const spread = (index, count) => (count > 1 ? index / (count - 1) : 0.5);

  function categories(values) {
    const names = [...new Set(values.map(nameOf))];
    names.sort(new Intl.Collator(undefined, { numeric: true }).compare);
    const positions = new Map(names.map((name, index) => [name, spread(index, names.length)]));
    const stride = Math.ceil(names.length / MOST_CATEGORY_TICKS);
    return {
      isLog: false,
      position: (value) => positions.get(nameOf(value)),
      ticks: names
        .filter((_, index) => index % stride === 0)
        .map((label) => ({ label, position: positions.get(label) })),
    };
  }

  function evenTicks(low, high) {
    const rough = (high - low) / 5;
    const unit = 10 ** Math.floor(Math.log10(rough));
    const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
    const first = Math.ceil(low / step);
    const ticks = Array.from({ length: 7 }, (_, index) => (first + index) * step);
    return ticks.filter((tick) => tick <= high).map((tick) => Number(tick.toPrecision(12)));
  }

  function decadeTicks(low, high) {
    const first = Math.ceil(Math.log10(low));
    const count = Math.floor(Math.log10(high)) - first + 1;
    const stride = Math.ceil(count / 6);
    const powers = Array.from({ length: count }, (_, index) => Number(`1e${first + index}`));
    return powers.filter((_, index) => index % stride === 0);
  }

  // Uniform draws from near zero span decades too, but a log axis would crowd them at its top.
  function spansDecades(sorted) {
    const [low, high] = [sorted[0], sorted.at(-1)];
    const median = sorted[(sorted.length - 1) >> 1];
    return low > 0 && high / low >= LOG_RATIO && median < high / 4;
  }

  function numeric(numbers, footLabel) {
    const sorted = [...new Set(numbers)].sort((a, b) => a - b);
    const [low, high] = [sorted[0], sorted.at(-1)];
    const isLog = spansDecades(sorted);
    const scale = isLog ? Math.log10 : Number;
    const start = footLabel === null ? 0 : FOOT;
    const position = (value) => {
      if (!Number.isFinite(value)) return 0;
      const share = low === high ? 0.5 : (scale(value) - scale(low)) / (scale(high) - scale(low));
      return start + (1 - start) * share;
    };
    const isRoomy = (value, index) => !index || position(value) - position(sorted[index - 1]) > 0.06;
    let marks = sorted;
    if (sorted.length > 8 || !sorted.every(isRoomy)) {
      marks = isLog ? decadeTicks(low, high) : evenTicks(low, high);
    }
    const ticks = marks.map((value) => ({ label: Skelly.format(value), position: position(value) }));
    if (footLabel !== null) ticks.push({ label: footLabel, position: 0 });
    return { isLog, position, ticks };
  }

  function axis(name, trials, read) {
    const values = trials.map(read);
    const numbers = values.filter(Number.isFinite);
    const others = [...new Set(values.filter((value) => !Number.isFinite(value)).map(nameOf))];
    const isNumeric = numbers.length > 0 && others.length <= 1;
    const scale = isNumeric ? numeric(numbers, others[0] ?? null) : categories(values);
    return {
      name,
      title: scale.isLog ? `${name} (log)` : name,
      ticks: scale.ticks,
      position: (trial) => scale.position(read(trial)),
      text: (trial) => (Number.isFinite(read(trial)) ? Skelly.format : nameOf)(read(trial)),
    };
  }

  Skelly.axes = {
    parameter: (name, trials) => axis(name, trials, (trial) => Skelly.own(trial.params, name)),
    score: ({ metric, trials, score }) =>
      axis(metric, trials, (trial) => (Number.isFinite(score(trial)) ? score(trial) : "no score")),

    /** SVG text cut to fit about `width` pixels, whole in its tooltip. */
    text(words, width, attributes) {
      const room = Math.max(4, Math.floor(width / 6.8));
      const shown = words.length > room ? `${words.slice(0, room - 1)}…` : words;
      return Skelly.svg("text", attributes, shown, Skelly.svg("title", {}, words));
    },
  };
})();
