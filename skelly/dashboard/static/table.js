// The table of trials, which is also the charts' legend.
(() => {
  "use strict";

  const ROWS_AT_A_TIME = 100;
  const OTHER_METRICS = 6;

  function columnsOf({ overview, metrics, metric, mode, score }) {
    const { el } = Skelly;
    // Last values: the peak of each other metric, a test score above all, would flatter a trial.
    const stat = ({ name, mode: direction }) => {
      const value = (trial) => Skelly.own(trial.stats, name)?.[0];
      return { key: name, title: name, detail: "last", value, descending: direction !== "min" };
    };
    const leading = { key: metric, title: metric, detail: mode, descending: mode === "max" };
    const others = metrics.slice(1, 1 + OTHER_METRICS);
    const columns = [
      {
        key: "name",
        title: "Trial",
        value: Skelly.label,
        cell: (trial) => [
          Skelly.link(
            { page: "trial", trial: trial.trial_id },
            { title: trial.trial_id },
            Skelly.label(trial),
          ),
          trial.tags.map((tag) => el("span", { class: "tag" }, tag)),
        ],
      },
      ...(metric === null ? [] : [{ ...leading, value: scoreOrNaN, isScore: true }]),
      {
        key: "status",
        title: "Status",
        value: (trial) => trial.status,
        cell: (trial) => el("span", { class: `status status-${trial.status}` }, trial.status),
      },
      ...overview.params.map((name) => ({
        key: name,
        title: name,
        value: (trial) => Skelly.own(trial.params, name),
      })),
      ...others.map(stat),
      {
        key: "duration_s",
        title: "Duration",
        value: (trial) => trial.duration_s,
        cell: (trial) => Skelly.duration(trial.duration_s),
      },
      { key: "started_at", title: "Started", value: (trial) => +started(trial), cell: startText },
    ];

    function scoreOrNaN(trial) {
      return score(trial) ?? (Object.hasOwn(trial.stats, metric) ? NaN : null);
    }

    const keys = new Set();
    for (const column of columns) {
      while (keys.has(column.key)) column.key += "_";
      keys.add(column.key);
      const format = column.detail ? Skelly.measurement : Skelly.format;
      column.cell ??= (trial) => format(column.value(trial));
      const numeric = overview.trials.some((trial) => typeof column.value(trial) === "number");
      column.class = [numeric && "number", column.isScore && "score"].filter(Boolean).join(" ");
    }
    return columns;
  }

  const DATE = new Intl.DateTimeFormat(undefined, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
  const started = ({ started_at: at }) =>
    new Date(typeof at === "number" ? at * 1000 : (at ?? NaN));
  const startText = (trial) => (Number.isNaN(+started(trial)) ? "–" : DATE.format(started(trial)));

  function toggle(id, checked) {
    const rest = Skelly.view.selected.map((trial) => trial.trial_id).filter((each) => each !== id);
    Skelly.update({ selected: checked ? [...rest, id] : rest });
  }

  function heading(column) {
    const { el } = Skelly;
    const onclick = () => {
      const now = cell.getAttribute("aria-sort");
      const descending = now ? now === "ascending" : column.descending;
      Skelly.update({ sort: column.key, order: descending ? "desc" : "asc" });
    };
    const detail = column.detail && el("small", {}, column.detail);
    const button = el(
      "button",
      { type: "button", "data-sort": column.key, onclick },
      column.title,
      detail,
    );
    const cell = el("th", { scope: "col", class: column.class }, button);
    return cell;
  }

  /** A row that is updated in place, so that live data does not take the focus from it. */
  function trialRow(trial, columns) {
    const { el } = Skelly;
    const id = trial.trial_id;
    const box = el("input", { type: "checkbox", "aria-label": `Select ${Skelly.label(trial)}` });
    box.addEventListener("change", () => toggle(id, box.checked));
    const swatch = Skelly.swatch("");
    const cells = columns.map((column) => el("td", { class: column.class }));
    const node = el("tr", { "data-trial": id }, el("td", {}, el("label", {}, box, swatch)), cells);
    const values = [];
    function show(now, { selected, drawn }) {
      box.checked = selected;
      swatch.style.background = drawn ? Skelly.color(id) : "";
      columns.forEach((column, i) => {
        const value = column.value(now);
        if (i in values && Object.is(values[i], value)) return;
        values[i] = value;
        cells[i].replaceChildren(el("span", { class: "cell" }, column.cell(now)));
      });
    }
    return { node, show };
  }

  Skelly.trialTable = (container) => {
    const { el } = Skelly;
    const head = el("tr", {});
    const body = el("tbody", {});
    const table = el(
      "table",
      { id: "trials", class: "data", "aria-label": "Trials" },
      el("thead", {}, head),
      body,
    );
    const showMore = () => ((limit += ROWS_AT_A_TIME), show(Skelly.view));
    const more = el("button", { type: "button", class: "more", onclick: showMore }, "Show more");
    const none = el("p", { class: "empty" }, "No trial matches the filter.");
    const scroller = el("div", { class: "table-scroll" }, table, more, none);
    container.append(scroller);
    scroller.addEventListener("scroll", () => {
      const left = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
      if (left < 400 && !more.hidden) showMore();
    });
    let limit = ROWS_AT_A_TIME;
    let rows = new Map();
    let layout, listing;

    function show(view) {
      const columns = columnsOf(view);
      const nextLayout = JSON.stringify(columns.map((c) => [c.key, c.detail, c.class]));
      if (nextLayout !== layout) {
        layout = nextLayout;
        head.replaceChildren(el("th", { "aria-label": "Selected" }), ...columns.map(heading));
        body.replaceChildren();
        rows = new Map();
      }
      const { sort, order, filter } = Skelly.state;
      const nextListing = JSON.stringify([sort, order, filter]);
      if (nextListing !== listing)
        [listing, limit, scroller.scrollTop] = [nextListing, ROWS_AT_A_TIME, 0];

      const chosen = columns.find((column) => column.key === sort);
      const by = chosen ?? columns.find((column) => column.isScore);
      const descending = chosen ? order === "desc" : view.mode === "max";
      columns.forEach((column, i) => {
        const cell = head.children[i + 1];
        if (column === by) cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
        else cell.removeAttribute("aria-sort");
      });
      const trials = chosen ? Skelly.sorted(view.trials, chosen.value, descending) : view.trials;
      showRows(trials.slice(0, limit), columns, view);
      more.hidden = trials.length <= limit;
      none.hidden = trials.length > 0 || !filter;
    }

    function showRows(trials, columns, view) {
      const focused = document.activeElement;
      const [selected, drawn] = [new Set(view.selected), new Set(view.highlighted.flat())];
      const next = new Map(
        trials.map((t) => [t.trial_id, rows.get(t.trial_id) ?? trialRow(t, columns)]),
      );
      for (const [id, row] of rows) if (!next.has(id)) row.node.remove();
      rows = next;
      let place = body.firstChild;
      for (const trial of trials) {
        const row = rows.get(trial.trial_id);
        row.show(trial, { selected: selected.has(trial), drawn: drawn.has(trial) });
        if (row.node === place) place = place.nextSibling;
        else body.insertBefore(row.node, place);
      }
      if (body.contains(focused)) focused.focus({ preventScroll: true });
    }

    return { show };
  };
})();
