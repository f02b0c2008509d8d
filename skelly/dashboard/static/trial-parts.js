// Small pieces from which the pages about trials are made.
(() => {
  "use strict";

  const el = (...args) => Skelly.el(...args);

  Skelly.parts = {
    /** A value as text, unrounded, so that two that differ never look the same. */
    exact: (value) => (typeof value === "object" && value !== null ? JSON.stringify(value) : String(value)),

    card: (title, ...children) => el("section", { class: "card part" }, el("h2", {}, title), ...children),
    note: (words) => el("p", { class: "aside" }, words),
    status: (name) => el("span", { class: `status status-${name}` }, name),
    text: (label, ...lines) => el("pre", { class: "listing", tabindex: 0, "aria-label": label }, ...lines),
    time: (moment) => new Date(typeof moment === "number" ? moment * 1000 : moment).toLocaleString(),
    find: (view, id) => view.overview.trials.find((trial) => trial.trial_id === id),

    trialLink: (trial) => Skelly.link({ page: "trial", trial: trial.trial_id }, {}, Skelly.label(trial)),

    /** A shape that leads to its trial. The table below the plot does that for the keyboard. */
    markLink({ trial, color, description }, shape) {
      const renew = () => link.setAttribute("href", Skelly.href({ page: "trial", trial: trial.trial_id }));
      const title = Skelly.svg("title", {}, description);
      const link = Skelly.svg("a", { class: "trial-mark", tabindex: -1, onpointerover: renew }, shape, title);
      link.style.color = color;
      return link;
    },

    /** The first cell of a row is its heading. `head` may be null. */
    table(head, rows, isMarked = () => false) {
      const headings = (head ?? []).map((name) => el("th", { scope: "col" }, name));
      const body = rows.map(([name, ...cells], index) =>
        el(
          "tr",
          { class: isMarked(index) ? "differs" : "" },
          el("th", { scope: "row" }, name),
          ...cells.map((cell) => el("td", {}, cell)),
        ),
      );
      const top = head ? [el("thead", {}, el("tr", {}, ...headings))] : [];
      return el("div", { class: "sideways" }, el("table", { class: "facts" }, ...top, el("tbody", {}, ...body)));
    },
  };
})();
