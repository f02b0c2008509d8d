// The card that says which trial won, and whether its lead is more than noise.
(() => {
  "use strict";

  const TOP = 5;
  const LIVE_INTERVAL_MS = 2000;

  function winner({ metric, mode, best, sentence, left_out: leftOut }, overview) {
    const { el, format } = Skelly;
    const trial = best && overview.trials.find((each) => each.trial_id === best.trial_id);
    const path =
      best?.checkpoint && el("code", { title: best.checkpoint }, el("bdi", {}, best.checkpoint));
    return el(
      "div",
      { class: "winner" },
      el("h2", {}, `${mode === "min" ? "Lowest" : "Highest"} ${metric}`),
      best
        ? el(
            "p",
            { class: "headline" },
            el("strong", {}, Skelly.measurement(best.value)),
            " ",
            el(
              "span",
              { class: "muted" },
              Skelly.link({ page: "trial", trial: best.trial_id }, {}, Skelly.label(trial ?? best)),
              best.iteration !== null && ` at iteration ${format(best.iteration)}`,
            ),
          )
        : el("p", { class: "muted" }, "No trial has a value to rank yet."),
      sentence && el("p", { class: "sentence" }, sentence),
      leftOut && el("p", { class: "left-out" }, leftOut),
      path &&
        el(
          "div",
          { class: "checkpoint" },
          el("span", { class: "muted" }, "Checkpoint"),
          path,
          Skelly.copyButton(path),
        ),
      best && !path && el("p", { class: "muted" }, "No checkpoint was saved at that iteration."),
    );
  }

  function intervalBar({ mean, ci_low: low, ci_high: high }, [from, to]) {
    const { svg, format } = Skelly;
    const at = (value) => `${to > from ? 3 + (94 * (value - from)) / (to - from) : 50}%`;
    const known = Number.isFinite(low) && Number.isFinite(high);
    const text = known
      ? `95% interval: ${format(low)} to ${format(high)}`
      : "No interval from one trial";
    return svg(
      "svg",
      { class: "interval", role: "img", "aria-label": text },
      svg("title", {}, text),
      svg("line", { class: "track", x1: 0, x2: "100%", y1: 8, y2: 8 }),
      known && svg("line", { class: "span", x1: at(low), x2: at(high), y1: 8, y2: 8 }),
      Number.isFinite(mean) && svg("circle", { cx: at(mean), cy: 8, r: 4 }),
    );
  }

  function ranking({ configurations, by }) {
    const { el, format } = Skelly;
    const top = configurations.slice(0, TOP);
    const ends = top
      .flatMap((each) => [each.mean, each.ci_low, each.ci_high])
      .filter(Number.isFinite);
    const range = [Math.min(...ends), Math.max(...ends)];
    const title =
      configurations.length > TOP
        ? `Top ${TOP} of ${configurations.length.toLocaleString("en")}`
        : "Ranked";
    const hasSeeds = top.some((each) => each.n > 1);
    const row = (each) => {
      const labels = by.filter((key) => !(key in each.params) && key in each);
      const columns = { ...each.params, ...Object.fromEntries(labels.map((k) => [k, each[k]])) };
      const name = Skelly.describe(columns) || "all trials";
      const spread = Number.isFinite(each.std) && ` ± ${format(Number(each.std.toPrecision(2)))}`;
      return el(
        "li",
        {},
        el("span", { class: "name", title: name }, name),
        intervalBar(each, range),
        el(
          "span",
          { class: "mean" },
          Skelly.measurement(each.mean),
          el("span", { class: "muted" }, spread),
        ),
        el("span", { class: "muted" }, `n=${each.n}`),
      );
    };
    return el(
      "div",
      { class: "ranking" },
      el("h2", {}, `${title} configurations`),
      el("ol", {}, top.map(row)),
      hasSeeds &&
        el(
          "p",
          { class: "muted" },
          "Last values: mean ± standard deviation over seeds. Bars are 95% intervals.",
        ),
    );
  }

  Skelly.verdictCard = (container) => {
    const { el } = Skelly;
    const card = el(
      "section",
      { id: "verdict", class: "card", "aria-label": "Verdict" },
      el("p", { class: "muted" }, "Ranking…"),
    );
    container.append(card);
    let asked, shown, timer;

    async function load() {
      const { overview, metric, mode } = Skelly.view;
      let verdict;
      let problem = `This file has no verdict on the ${mode === "min" ? "lowest" : "highest"} ${metric}. Run skelly ui to see one.`;
      try {
        verdict = await Skelly.data.verdict(metric, mode);
      } catch (error) {
        problem = `Could not rank the trials: ${error.message}`;
      }
      const next = JSON.stringify(verdict ?? problem);
      if (metric !== asked.metric || mode !== asked.mode || next === shown) return;
      shown = next;
      const focused = [...card.querySelectorAll("a, button")].indexOf(document.activeElement);
      if (!verdict) card.replaceChildren(el("p", { class: "muted" }, problem));
      else card.replaceChildren(winner(verdict, overview));
      if (verdict?.configurations.length) card.append(ranking(verdict));
      card.querySelectorAll("a, button")[focused]?.focus({ preventScroll: true });
    }

    function show({ overview, metric, mode }) {
      card.hidden = metric === null;
      if (card.hidden) return;
      const before = asked;
      asked = { overview, metric, mode };
      if (before?.metric !== metric || before.mode !== mode) load();
      else if (before.overview !== overview) {
        timer ??= setTimeout(() => load().finally(() => (timer = null)), LIVE_INTERVAL_MS);
      }
    }

    return { show };
  };
})();
