// One parameter against the score, a dot per trial.
(() => {
  "use strict";

  const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM, INSET] = [300, 60, 12, 24, 44, 26];

  Skelly.scatter = (width, { across, up, marks }) => {
    const { svg, axes } = Skelly;
    const xOf = (position) => LEFT + INSET + position * (width - LEFT - RIGHT - 2 * INSET);
    const yOf = (position) => HEIGHT - BOTTOM - 10 - position * (HEIGHT - TOP - BOTTOM - 20);
    const room = Math.max(48, (width - LEFT - RIGHT) / across.ticks.length - 4);
    const rows = up.ticks.flatMap(({ label, position }) => [
      svg("line", { class: "rule", x1: LEFT, x2: width - RIGHT, y1: yOf(position), y2: yOf(position) }),
      axes.text(label, LEFT, { class: "tick end", x: LEFT - 6, y: yOf(position) + 4 }),
    ]);
    const columns = across.ticks.flatMap(({ label, position }) => [
      svg("line", { class: "rule", x1: xOf(position), x2: xOf(position), y1: TOP, y2: HEIGHT - BOTTOM }),
      axes.text(label, room, { class: "tick", x: xOf(position), y: HEIGHT - BOTTOM + 16 }),
    ]);
    const dots = svg("g", { "aria-hidden": "true" });
    for (const mark of marks) {
      const [cx, cy] = [xOf(across.position(mark.trial)), yOf(up.position(mark.trial))];
      const dot = svg("circle", { cx, cy, r: marks.length > 300 ? 2.5 : 4.5 });
      dots.prepend(Skelly.parts.markLink(mark, dot));
    }
    return svg(
      "svg",
      { class: "scatter", width, height: HEIGHT, role: "img", "aria-label": `${up.name} against ${across.name}` },
      ...rows,
      ...columns,
      axes.text(up.title, width, { class: "name start", x: 0, y: 12 }),
      axes.text(across.title, width - LEFT, { class: "name", x: xOf(0.5), y: HEIGHT - 6 }),
      dots,
    );
  };
})();
