// The first page: the verdict, the table and the curves.
(() => {
  "use strict";

  const EXAMPLE = `with skelly.trial("proj", params={"lr": 0.1}):
    skelly.metric(iteration=0, loss=0.9)`;

  function noTrials() {
    const { el } = Skelly;
    const next = Skelly.data.live
      ? "It will appear here as it runs."
      : "Then write this report again.";
    return el(
      "section",
      { class: "card empty" },
      el("h2", {}, "No trials yet"),
      el("p", {}, `Log one to this project's folder. ${next}`),
      el("pre", {}, EXAMPLE),
    );
  }

  function tableToolbar(container) {
    const { el } = Skelly;
    const filter = el("input", {
      id: "filter",
      type: "search",
      "aria-label": "Filter trials",
      "aria-describedby": "filter-error",
      placeholder: "Filter: a word, or lr < 0.1 and …",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      oninput: () => Skelly.update({ filter: filter.value }),
    });
    const count = el("span", { class: "muted grow", role: "status" });
    const clear = el(
      "button",
      { type: "button", onclick: () => Skelly.update({ selected: null }) },
      "Clear selection",
    );
    const pair = { page: "compare" };
    const compare = Skelly.link(pair, { id: "compare", class: "button primary" }, "Compare");
    const hint = el("span", { class: "muted" }, "Select two to compare");
    const error = el("p", { id: "filter-error", role: "status" });
    container.append(
      el("div", { class: "toolbar" }, el("h2", {}, "Trials"), filter, count, hint, clear, compare),
      error,
    );

    return ({ overview, trials, selected, filterError }) => {
      const text = Skelly.state.filter ?? "";
      if (filter.value !== text) filter.value = text;
      filter.setAttribute("aria-invalid", String(filterError !== null));
      error.textContent = filterError ?? "";
      const total = Skelly.count(overview.trials.length, "trial");
      count.textContent =
        trials.length < overview.trials.length ? `${trials.length} of ${total}` : total;
      [pair.a, pair.b] = selected.map((trial) => trial.trial_id);
      compare.setAttribute("href", Skelly.href(pair));
      compare.hidden = selected.length !== 2;
      hint.hidden = selected.length > 1 || overview.trials.length < 2;
      clear.hidden = !selected.length;
    };
  }

  function curvesSection(container) {
    const { el } = Skelly;
    const section = el("section", { "aria-label": "Curves" });
    container.append(section);
    const curves = Skelly.curves(section, { trials: [] });
    const seeds = el("input", { id: "seeds", type: "checkbox" });
    seeds.addEventListener("change", () => Skelly.update({ seeds: seeds.checked ? "mean" : null }));
    const seedsLabel = el("label", {}, seeds, "Mean over seeds");
    const key = el("span", { class: "muted key" });
    const none = el(
      "p",
      { class: "empty" },
      "No numeric metric has been logged. Call skelly.metric(loss=…) in a trial.",
    );
    curves.toolbar.append(seedsLabel, key);
    section.append(none);

    return ({ overview, trials, selected, highlighted }) => {
      const drawn = new Set(highlighted.flat());
      const others = trials.filter((trial) => !drawn.has(trial));
      seeds.checked = Skelly.state.seeds === "mean";
      const configs = new Set(overview.trials.map((trial) => trial.config));
      seedsLabel.hidden = !seeds.checked && configs.size === overview.trials.length;
      const lines = seeds.checked
        ? "mean ± deviation"
        : selected.length
          ? "selected"
          : "leading trials";
      const grey = others.length
        ? ` Grey: middle half of ${Skelly.count(others.length, "other")}.`
        : "";
      key.textContent = `Colour: ${lines}.${grey} Drag to zoom.`;
      none.hidden = overview.metrics.length > 0;
      curves.toolbar.hidden = !none.hidden || !drawn.size;
      curves.refresh({ trials: highlighted, others });
    };
  }

  Skelly.pages.overview = (container, view) => {
    if (!view.overview.trials.length) {
      container.append(noTrials());
      return undefined;
    }
    const verdict = Skelly.verdictCard(container);
    const card = Skelly.el("section", { class: "card trials" });
    container.append(card);
    const parts = [tableToolbar(card), Skelly.trialTable(card).show];
    parts.push(curvesSection(container), verdict.show);
    const refresh = (next) => parts.forEach((show) => show(next));
    refresh(view);
    return { refresh, followsState: true };
  };
})();
