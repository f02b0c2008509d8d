// The bar at the top: the project, the tabs and what to rank by.
(() => {
  "use strict";

  const TABS = { overview: "Overview", parameters: "Parameters" };

  Skelly.header = (container) => {
    const { el, svg } = Skelly;
    const project = el("h1", {});
    const live = el("span", { id: "live", class: "status", role: "status" });
    const tabs = Object.entries(TABS).map(([page, title]) =>
      Skelly.link({ page, trial: null, a: null, b: null }, { "data-page": page }, title),
    );
    const metric = el("select", { id: "metric", "aria-label": "Metric to rank by" });
    metric.addEventListener("change", () =>
      Skelly.update({ metric: metric.value, mode: null, sort: null, order: null }),
    );
    const mode = el("select", { id: "mode", "aria-label": "Direction" });
    mode.addEventListener("change", () => Skelly.update({ mode: mode.value }));
    const ranking = el(
      "div",
      { class: "rank-by" },
      el("span", { class: "muted" }, "Rank by"),
      metric,
      mode,
    );
    const theme = el(
      "button",
      {
        id: "theme",
        type: "button",
        onclick: () => Skelly.update({ theme: Skelly.theme() === "dark" ? "light" : "dark" }),
      },
      svg(
        "svg",
        { viewBox: "0 0 16 16", width: 16, height: 16, "aria-hidden": "true" },
        svg("circle", {
          cx: 8,
          cy: 8,
          r: 6.5,
          fill: "none",
          stroke: "currentColor",
          "stroke-width": 1.5,
        }),
        svg("path", { d: "M8 1.5a6.5 6.5 0 0 1 0 13z", fill: "currentColor" }),
      ),
    );
    const title = el(
      "div",
      { class: "title" },
      el("span", { class: "brand" }, "skelly"),
      project,
      live,
    );
    container.append(title, el("nav", { "aria-label": "Pages" }, tabs), ranking, theme);

    function showConnection(connected) {
      const [text, status] = connected ? ["live", "completed"] : ["reconnecting", "failed"];
      if (live.textContent !== text)
        [live.textContent, live.className] = [text, `status status-${status}`];
    }

    function show(view) {
      const name = view.overview.project;
      project.textContent = name;
      document.title = `${name} · skelly`;
      for (const tab of tabs)
        tab.ariaCurrent = tab.dataset.page === Skelly.state.page ? "page" : null;
      ranking.hidden = view.metric === null;
      Skelly.setOptions(
        metric,
        view.overview.metrics.map((each) => [each.name, each.name]),
        view.metric,
      );
      Skelly.setOptions(
        mode,
        [
          ["max", "highest"],
          ["min", "lowest"],
        ],
        view.mode,
      );
      theme.title =
        theme.ariaLabel = `Switch to the ${Skelly.theme() === "dark" ? "light" : "dark"} theme`;
    }

    if (Skelly.data.live) showConnection(true);
    else live.textContent = "snapshot";
    return { show, showConnection };
  };
})();
