// The page "trial": everything that one trial recorded.
(() => {
  "use strict";

  function heading(trial, view) {
    const { el, parts } = Skelly;
    const facts = [trial.trial_id, `started ${parts.time(trial.started_at)}`];
    if (Number.isFinite(trial.duration_s)) facts.push(Skelly.duration(trial.duration_s));
    facts.push(Skelly.count(trial.rows, "row"), ...trial.tags);
    const title = el("div", { class: "title" }, el("h1", {}, Skelly.label(trial)), parts.status(trial.status));
    const best = view.trials[0];
    if (best && best.trial_id !== trial.trial_id && Number.isFinite(view.score(best))) {
      const href = Skelly.href({ page: "compare", a: trial.trial_id, b: best.trial_id });
      title.append(el("a", { href }, "Compare with the best"));
    }
    return [title, parts.note(facts.join(" · "))];
  }

  function tables(trial) {
    const { card, exact, note, table } = Skelly.parts;
    const params = Object.entries(trial.params).map(([name, value]) => [name, exact(value)]);
    const metrics = Object.entries(trial.stats).map(([name, stats]) => [name, ...stats.map((value) => Skelly.format(value))]);
    return [
      card("Parameters", params.length ? table(null, params) : note("It has no parameters.")),
      card("Metrics", metrics.length ? table(["Metric", "Last", "Min", "Max"], metrics) : note("It has logged no number.")),
    ];
  }

  Skelly.pages.trial = async (container, view) => {
    const { el, parts } = Skelly;
    const id = Skelly.state.trial;
    if (!parts.find(view, id)) {
      const back = el("a", { href: Skelly.href({ page: "overview" }) }, "Choose one from the table.");
      container.append(el("p", { class: "card empty" }, "This project has no such trial. ", back));
      return undefined;
    }
    const [head, pair, curves] = [el("div", {}), el("div", { class: "pair" }), el("div", {})];
    const slots = Object.fromEntries(Object.keys(Skelly.records.cards).map((name) => [name, el("div", { "data-part": name })]));
    const { error, alerts, notes, ...rest } = slots;
    container.append(el("div", { class: "stack" }, head, error, alerts, notes, pair, curves, ...Object.values(rest)));

    // Only a card whose data changed is drawn again, and not while it is being read.
    const shown = {};
    const showRecords = (detail) => {
      for (const [name, slot] of Object.entries(slots)) {
        const data = JSON.stringify(detail[name]);
        const listing = slot.querySelector(".listing");
        const isScrolledBack = listing && listing.scrollHeight - listing.scrollTop > listing.clientHeight + 4;
        if (data === shown[name] || isScrolledBack) continue;
        shown[name] = data;
        slot.replaceChildren();
        Skelly.records.cards[name](slot, detail);
      }
    };
    Skelly.curves(curves, { trials: [id] });
    const refresh = async (latest) => {
      const trial = parts.find(latest, id);
      if (!trial) return;
      if (!head.contains(document.activeElement)) head.replaceChildren(...heading(trial, latest));
      pair.replaceChildren(...tables(trial));
      curves.hidden = !Object.keys(trial.stats).length;
      const detail = await Skelly.data.detail(id);
      if (detail) showRecords(detail);
      else slots.log.replaceChildren(parts.note("To stay small, this file leaves out this trial’s log, artifacts and provenance. skelly ui shows them."));
    };
    await refresh(view);
    return { refresh };
  };
})();
