// What the pages show: the overview as seen through the state's metric, filter and selection.
(() => {
  "use strict";

  const BEST_FEW = 5;
  const collator = new Intl.Collator("en", { numeric: true });
  const isMissing = (value) => value === null || value === undefined || Number.isNaN(value);

  /** Sort by a key: numbers as numbers, and NaN and gaps last in either direction. */
  Skelly.sorted = (items, key, descending) => {
    const compare = ([a], [b]) => {
      if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
      const numeric = typeof a === "number" && typeof b === "number";
      const order = numeric
        ? (a > b) - (a < b)
        : collator.compare(Skelly.format(a), Skelly.format(b));
      return descending ? -order : order;
    };
    return items
      .map((item) => [key(item), item])
      .sort(compare)
      .map(([, item]) => item);
  };

  /** The ranking metric, then those of its split (val_loss for val_acc), then counters last. */
  function byInterest(metrics, metric) {
    const ranking = metrics.find(({ name }) => name === metric);
    return Skelly.sorted(metrics, ({ name, mode, split }) => {
      if (name === metric) return 0;
      if (!mode) return 4;
      if (split === ranking.split) return 1;
      return split === "test" ? 3 : 2;
    });
  }

  function byConfiguration(trials) {
    const groups = new Map();
    for (const trial of trials) {
      if (!groups.has(trial.config)) groups.set(trial.config, []);
      groups.get(trial.config).push(trial);
    }
    return [...groups.values()];
  }

  /** The groups of trials that get a line each: the selection, or else the best few. */
  function highlighted({ overview, trials, selected, metric, mode }) {
    const { page, trial, a, b, seeds } = Skelly.state;
    const alone = (ids) => overview.trials.filter((t) => ids.includes(t.trial_id)).map((t) => [t]);
    if (page === "trial") return alone([trial]);
    if (page === "compare") return alone([a, b]);
    if (seeds === "mean") {
      const configs = new Set(selected.map((t) => t.config));
      if (configs.size)
        return byConfiguration(overview.trials.filter((t) => configs.has(t.config)));
      const last = (t) => Skelly.own(t.stats, metric)?.[0];
      const mean = (group) => Skelly.series.mean(group.map(last).filter(Number.isFinite));
      return Skelly.sorted(byConfiguration(trials), mean, mode === "max").slice(0, BEST_FEW);
    }
    if (selected.length) return selected.map((t) => [t]);
    // A running trial is rarely among the best yet, and is what one has come to watch.
    const running = trials.slice(BEST_FEW).filter((t) => t.status === "running");
    return [...trials.slice(0, BEST_FEW), ...running.slice(0, 3)].map((t) => [t]);
  }

  Skelly.buildView = (overview) => {
    const { state } = Skelly;
    const named = (name) => overview.metrics.find((known) => known.name === name);
    const chosen = named(state.metric) ?? named(overview.metric) ?? overview.metrics[0];
    const metric = chosen?.name ?? null;
    const usual = (metric === overview.metric ? overview.mode : null) ?? chosen?.mode ?? "max";
    const mode = ["min", "max"].includes(state.mode) ? state.mode : usual;
    const score = (trial) => {
      const value = Skelly.own(trial.stats, metric)?.[mode === "min" ? 1 : 2];
      return isMissing(value) ? null : value;
    };
    const metrics = byInterest(overview.metrics, metric);
    const view = { overview, metrics, metric, mode, score, filterError: null };

    let matching = overview.trials;
    try {
      matching = matching.filter(Skelly.compileFilter(state.filter ?? "", view));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      view.filterError = error.message;
    }
    view.trials = Skelly.sorted(matching, score, mode === "max");
    const byId = new Map(overview.trials.map((trial) => [trial.trial_id, trial]));
    view.selected = [...new Set(state.selected?.split(","))].flatMap((id) => byId.get(id) ?? []);
    view.highlighted = highlighted(view);
    return view;
  };
})();
