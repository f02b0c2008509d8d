// The page "compare": two trials side by side.
(() => {
  "use strict";

  const ABSENT = "–";
  const namesIn = (a, b) => [...new Set([...Object.keys(a ?? {}), ...Object.keys(b ?? {})])].sort();

  function picker(key, view) {
    const { el } = Skelly;
    const options = view.overview.trials.map((trial) => el("option", { value: trial.trial_id }, Skelly.label(trial)));
    const onchange = (event) => {
      Skelly.update({ [key]: event.target.value });
      document.getElementById(choice.id)?.focus();
    };
    const choice = el("select", { id: `compare-${key}`, onchange }, el("option", { value: "" }, "Choose a trial"));
    for (const option of options) choice.append(option);
    const trial = Skelly.parts.find(view, Skelly.state[key]);
    choice.value = trial?.trial_id ?? "";
    const label = el("label", { class: "choice" }, el("strong", {}, key.toUpperCase()), choice);
    const side = el("div", { class: "card side" }, label);
    if (trial) {
      side.style.borderLeftColor = Skelly.color(trial.trial_id);
      side.append(Skelly.parts.status(trial.status), Skelly.link({ page: "trial", trial: trial.trial_id }, {}, "Open"));
    }
    return side;
  }

  /** A row per name, those that differ first. */
  function rowsOf(a, b) {
    const { exact } = Skelly.parts;
    const rows = namesIn(a, b).map((name) => {
      const values = [Skelly.own(a, name), Skelly.own(b, name)];
      const texts = values.map((value) => (value === undefined ? ABSENT : exact(value)));
      return { cells: [name, ...texts], differs: texts[0] !== texts[1] || typeof values[0] !== typeof values[1] };
    });
    return rows.sort((first, second) => second.differs - first.differs);
  }

  function marked(head, rows) {
    return Skelly.parts.table(head, rows.map((row) => row.cells), (index) => rows[index].differs);
  }

  function parameters(a, b) {
    const { card, note } = Skelly.parts;
    const rows = rowsOf(a.params, b.params);
    if (!rows.length) return card("Parameters", note("Neither has parameters."));
    const count = rows.filter((row) => row.differs).length;
    return card("Parameters", note(`${count} of ${rows.length} ${count === 1 ? "differs" : "differ"}.`), marked(["Name", "A", "B"], rows));
  }

  function metrics(a, b, view) {
    const { el, format, parts } = Skelly;
    const modes = new Map(view.overview.metrics.map(({ name, mode }) => [name, mode])).set(view.metric, view.mode);
    const rows = namesIn(a.stats, b.stats).map((name) => {
      const mode = modes.get(name);
      const values = [a, b].map((trial) => Skelly.own(trial.stats, name)?.[{ min: 1, max: 2 }[mode] ?? 0]);
      const gap = values.every(Number.isFinite) ? values[1] - values[0] : NaN;
      const judgement = mode && gap ? (gap > 0 === (mode === "max") ? "better" : "worse") : "";
      const change = Number.isNaN(gap) ? ABSENT : `${gap > 0 ? "+" : ""}${format(gap)} ${judgement}`;
      const title = el("span", {}, name, el("span", { class: "aside" }, ` ${mode ?? "last"}`));
      const texts = values.map((value) => (value === undefined ? ABSENT : format(value)));
      return { cells: [title, ...texts, el("span", { class: `gap-${judgement}` }, change)], differs: !Object.is(...values) };
    });
    if (!rows.length) return parts.card("Metrics", parts.note("Neither has logged a number."));
    return parts.card("Metrics", parts.note("A gap between two trials may be noise."), marked(["Name", "A", "B", "B − A"], rows));
  }

  function surroundings(a, b) {
    const { card, note } = Skelly.parts;
    const flat = (provenance) => ({ ...Skelly.records.origin(provenance), ...provenance.environment });
    return [
      ["Packages", a.packages, b.packages],
      ["Environment", flat(a), flat(b)],
    ].map(([title, first, second]) => {
      const rows = rowsOf(first, second).filter((row) => row.differs);
      return card(title, rows.length ? marked(["Name", "A", "B"], rows) : note("Nothing that was recorded differs."));
    });
  }

  function source(diff, a, b) {
    const { el, parts } = Skelly;
    if (diff?.source) {
      const kinds = { "+": "added", "-": "removed", "@": "hunk" };
      const listing = parts.text("Source diff");
      for (const line of diff.source.split("\n")) listing.append(el("span", { class: `diff-${kinds[line[0]] ?? "same"}` }, `${line}\n`));
      return parts.card("Source", listing);
    }
    const files = rowsOf(a.source?.files, b.source?.files);
    const changed = files.filter((row) => row.differs).map((row) => row.cells[0]);
    if (changed.length) return parts.card("Source", parts.note(`Changed: ${changed.join(", ")}. skelly diff shows the lines.`));
    return parts.card("Source", parts.note(files.length ? "Both ran the same code." : "Neither kept a copy of its code."));
  }

  async function origins(ids) {
    const { el, data, parts } = Skelly;
    const [a, b, diff] = await Promise.all([...ids.map((id) => data.detail(id)), data.sourceDiff(...ids)]);
    if (!a || !b) return [parts.note("To stay small, this file leaves out these trials’ packages and code. skelly diff compares them.")];
    const both = [a.provenance ?? {}, b.provenance ?? {}];
    return [el("div", { class: "pair" }, ...surroundings(...both)), source(diff, ...both)];
  }

  Skelly.pages.compare = async (container, view) => {
    const { el, parts } = Skelly;
    const ids = [Skelly.state.a, Skelly.state.b];
    const page = el("div", { class: "stack" }, el("div", { class: "pair" }, picker("a", view), picker("b", view)));
    container.append(page);
    if (!ids.every((id) => parts.find(view, id))) {
      page.append(el("p", { class: "empty" }, "Choose two trials to see how they differ."));
      return { refresh() {} };
    }
    const [pair, curves] = [el("div", { class: "pair" }), el("div", {})];
    page.append(pair, curves);
    Skelly.curves(curves, { trials: ids });
    const refresh = (latest) => {
      const [a, b] = ids.map((id) => parts.find(latest, id));
      if (!a || !b) return;
      pair.replaceChildren(parameters(a, b), metrics(a, b, latest));
    };
    refresh(view);
    page.append(...(await origins(ids)));
    return { refresh };
  };
})();
