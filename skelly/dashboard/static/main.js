// Shows the page that the state names, and keeps it up to date.
(async () => {
  "use strict";

  const { el } = Skelly;
  const main = document.getElementById("page");
  const problem = (error) =>
    el("p", { class: "card empty", role: "alert" }, `Could not show this page: ${error.message}`);
  let overview;
  let current = {};

  try {
    overview = await Skelly.data.overview();
  } catch (error) {
    main.replaceChildren(problem(error));
    return;
  }
  const header = Skelly.header(document.getElementById("header"));

  async function rebuild(name, place, theme) {
    const moved = current.place !== undefined && current.place !== place;
    const focusedId = main.contains(document.activeElement) && document.activeElement.id;
    const container = el("div", { class: `page page-${name}` });
    const mine = (current = { place, theme, building: true });
    // Holding the height keeps the scroll position while the page is empty.
    main.style.minHeight = moved ? "" : `${main.offsetHeight}px`;
    main.replaceChildren(container);
    if (moved) {
      scrollTo(0, 0);
      main.focus({ preventScroll: true });
    }
    try {
      mine.page = await Skelly.pages[name](container, Skelly.view);
    } catch (error) {
      container.replaceChildren(problem(error));
      reportError(error);
    }
    mine.building = false;
    if (current !== mine) return;
    main.style.minHeight = "";
    if (focusedId && !moved) document.getElementById(focusedId)?.focus({ preventScroll: true });
    if (mine.stale) render({ dataOnly: true });
  }

  function render({ dataOnly = false } = {}) {
    const { page, trial, a, b } = Skelly.state;
    const name = Object.hasOwn(Skelly.pages, page) ? page : "overview";
    const place = JSON.stringify([name, trial, a, b]);
    const theme = Skelly.theme();
    document.documentElement.dataset.theme = theme;
    Skelly.view = Skelly.buildView(overview);
    Skelly.assignColors(Skelly.view.highlighted);
    header.show(Skelly.view);

    const samePage = current.place === place && current.theme === theme;
    if (dataOnly && current.building) current.stale = true;
    else if (samePage && current.page?.refresh && (dataOnly || current.page.followsState)) {
      current.page.refresh(Skelly.view);
    } else rebuild(name, place, theme);
    if (!current.page?.followsState) Skelly.refreshCurves();
    Skelly.releaseCharts();
  }

  Skelly.onState(render);
  Skelly.onSystemTheme(() => render());
  addEventListener("keydown", (event) => {
    const filter = document.getElementById("filter");
    if (event.key !== "/" || !filter || event.target === filter) return;
    event.preventDefault();
    filter.focus();
  });
  render();
  Skelly.data.watch?.((changed) => {
    overview = changed;
    render({ dataOnly: true });
  }, header.showConnection);
})();
