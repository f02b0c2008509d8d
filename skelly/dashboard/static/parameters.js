// The page "parameters": how the score depends on what was varied.
(() => {
  "use strict";

  const LISTED = 5;
  const RETRY_MS = 500;

  // The URL is edited by hand and cut short by mail programs, so what does not parse is no brush.
  function readBrushes() {
    try {
      const entries = JSON.parse(Skelly.state.brush || "[]");
      return new Map(entries.filter(([, range]) => range.length === 2 && range.every(Number.isFinite)));
    } catch {
      return new Map();
    }
  }

  // Colour follows rank, so that one diverged trial does not make the rest look alike.
  function marksOf({ trials, score }, axes) {
    const scored = trials.filter((trial) => Number.isFinite(score(trial)));
    const ranks = new Map(scored.map((trial, rank) => [trial, rank / Math.max(1, scored.length - 1)]));
    return trials.map((trial) => ({
      trial,
      color: ranks.has(trial)
        ? `color-mix(in oklab, var(--worst) ${Math.round(100 * Math.sqrt(ranks.get(trial)))}%, var(--best))`
        : "var(--muted)",
      description: [Skelly.label(trial), ...axes.map((axis) => `${axis.name}: ${axis.text(trial)}`)].join("\n"),
    }));
  }

  function parallelCard() {
    const { el, parts } = Skelly;
    const brushes = readBrushes();
    const plot = el("div", { class: "plot sideways" });
    const count = el("span", { id: "brushed", role: "status" });
    const list = el("div", {});
    const commit = () => Skelly.remember({ brush: brushes.size ? JSON.stringify([...brushes]) : null });
    const clear = el("button", { type: "button", onclick: () => Skelly.update({ brush: null }) }, "Clear ranges");
    const legend = el("span", { class: "ramp-key" }, "worse", el("span", { class: "ramp" }), "better");
    const hint = parts.note("A line is a trial. Drag along an axis, or use the arrow keys on it, to keep a range.");
    const node = parts.card(
      `Parameters and ${Skelly.view.metric}`,
      el("div", { class: "spread" }, hint, legend),
      plot,
      el("div", { class: "spread" }, count, clear),
      list,
    );

    function show(axes, marks) {
      const onBrush = (inside) => {
        const more = inside.size > LISTED ? `, of which the best ${LISTED} are listed` : "";
        count.textContent = `${inside.size.toLocaleString("en")} of ${Skelly.count(marks.length, "trial")}${more}`;
        clear.hidden = !brushes.size;
        const row = (trial) => [parts.trialLink(trial), ...axes.map((axis) => axis.text(trial))];
        const head = ["Trial", ...axes.map((axis) => axis.name)];
        list.replaceChildren(parts.table(head, [...inside].slice(0, LISTED).map(row)));
      };
      const stops = () => [...node.querySelectorAll(".handle, table a")];
      const focused = stops().indexOf(document.activeElement);
      plot.replaceChildren(Skelly.parallelCoordinates(plot.clientWidth, { axes, marks, brushes, onBrush, commit }));
      stops()[focused]?.focus({ preventScroll: true });
    }
    return { node, show };
  }

  function scatterCard() {
    const { el, parts } = Skelly;
    let shown;
    const onchange = () => {
      Skelly.remember({ param: choice.value });
      show(...shown);
    };
    const choice = el("select", { id: "parameter", onchange });
    const plot = el("div", { class: "plot" });

    function show(axes, marks) {
      shown = [axes, marks];
      const parameters = axes.slice(0, -1);
      const across = parameters.find((axis) => axis.name === Skelly.state.param) ?? parameters[0];
      Skelly.setOptions(choice, parameters.map(({ name }) => [name, name]), across.name);
      plot.replaceChildren(Skelly.scatter(plot.clientWidth, { across, up: axes.at(-1), marks }));
    }
    return { node: parts.card("One parameter", el("label", { class: "choice" }, "Parameter", choice), plot), show };
  }

  function shareRow({ name, share }) {
    const { el } = Skelly;
    const bar = el("span", { class: "share-bar" });
    bar.style.width = `${100 * share}%`;
    const track = el("span", { class: "share-track" }, bar);
    return el("li", {}, Skelly.link({ param: name }, {}, name), track, el("span", {}, `${Math.round(100 * share)}%`));
  }

  function importanceCard() {
    const note = Skelly.parts.note("Estimating…");
    const list = Skelly.el("ul", { class: "shares" });
    let isLoading = false;

    async function show({ metric, mode }) {
      if (isLoading) return;
      isLoading = true;
      try {
        const verdict = await Skelly.data.verdict(metric, mode);
        list.replaceChildren(...(verdict?.importance ?? []).map(shareRow));
        if (!verdict) note.textContent = "This file has no estimate for this ranking. Run skelly ui to see one.";
        else if (!list.children.length) note.textContent = "An estimate needs more finished trials that differ.";
        else note.textContent = "How much of the variation in score each explains alone, whatever the filter. Parameters that vary together share credit.";
      } catch (error) {
        note.textContent = `Could not estimate: ${error.message}`;
      }
      isLoading = false;
    }
    return { node: Skelly.parts.card("Which parameters matter", note, list), show };
  }

  // The seed is noise, not a choice, and its axis would hide which lines lead to which score.
  function variedIn({ params, seeds }) {
    const choices = params.filter((name) => !seeds.includes(name));
    return choices.length ? choices : params;
  }

  function obstacle({ overview, trials, metric }) {
    if (!overview.params.length) return "No parameter varies yet. Run trials with different values, or try skelly sweep.";
    if (metric === null) return "No numeric metric has been logged. Call skelly.metric(loss=…) in a trial.";
    return trials.length ? null : "No trial matches the overview’s filter.";
  }

  Skelly.pages.parameters = (container, view) => {
    const { el, parts } = Skelly;
    if (obstacle(view)) {
      container.append(el("p", { class: "card empty" }, obstacle(view)));
      return undefined;
    }
    const [parallel, scatter, importance] = [parallelCard(), scatterCard(), importanceCard()];
    const filter = Skelly.state.filter && parts.note(`Only trials that match the overview’s filter: ${Skelly.state.filter}`);
    const page = el("div", { class: "stack" }, filter, parallel.node, el("div", { class: "pair" }, scatter.node, importance.node));
    container.append(page);
    let drawn;

    function draw(latest) {
      const scores = latest.trials.map((trial) => [trial.trial_id, latest.score(trial)]);
      const content = JSON.stringify([page.clientWidth, latest.overview.params, scores]);
      if (content === drawn || !page.isConnected || obstacle(latest)) return;
      drawn = content;
      const parameters = variedIn(latest.overview).map((name) => Skelly.axes.parameter(name, latest.trials));
      const axes = [...parameters, Skelly.axes.score(latest)];
      const marks = marksOf(latest, axes);
      page.style.setProperty("--mark-opacity", Math.max(0.35, Math.min(0.85, 7 / Math.sqrt(marks.length))));
      parallel.show(axes, marks);
      scatter.show(axes, marks);
    }

    function refresh(latest) {
      // Drawing now would take the plot from under a drag.
      if (page.querySelector(".plot:active")) setTimeout(() => refresh(Skelly.view), RETRY_MS);
      else draw(latest);
      if (!importance.node.contains(document.activeElement)) importance.show(latest);
    }

    refresh(view);
    new ResizeObserver(() => requestAnimationFrame(() => draw(Skelly.view))).observe(page);
    return { refresh };
  };
})();
