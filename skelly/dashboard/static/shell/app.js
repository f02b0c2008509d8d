import { Fragment, h } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { Link, useAddress } from "#core/address.js";
import { own } from "#core/json.js";
import { Boundary } from "#shell/boundary.js";

const names = [
  "#workspace/provider.js",
  "#workspace/pages.js",
  "#workspace/rank-by.js",
  "#parameters/page.js",
  "#judging/compare.js",
  "#trial/page.js",
];
const loaded = await Promise.all(
  names.map((name) =>
    import(name).catch((error) => {
      if (!/resolve module/.test(error.message)) reportError(error);
    }),
  ),
);
const parts = Object.assign({}, ...loaded);
const PAGES = {
  overview: parts.OverviewPage,
  trials: parts.TrialsPage,
  parameters: parts.ParametersPage,
  compare: parts.ComparePage,
  trial: parts.TrialPage,
};
const TABS = {
  overview: "Overview",
  trials: "Trials",
  parameters: "Parameters",
  compare: "Compare",
};

export function App() {
  const { page = "overview", theme } = useAddress();
  useLayoutEffect(() => {
    document.documentElement.dataset.theme =
      theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  }, [theme]);
  const Page = own(PAGES, page) ?? PAGES.overview;
  return h(
    parts.StudyProvider ?? Fragment,
    null,
    h(
      "header",
      { id: "header" },
      h("div", { class: "title" }, h("span", { class: "brand" }, "skelly")),
      h(
        "nav",
        { "aria-label": "Pages" },
        Object.entries(TABS).map(([name, title]) =>
          h(
            Link,
            {
              to: { page: name, trial: null, a: null, b: null },
              "aria-current": name === page ? "page" : undefined,
            },
            title,
          ),
        ),
      ),
      parts.RankBy && h(parts.RankBy, null),
    ),
    h(
      "main",
      { id: "page", class: `page page-${page}` },
      h(Boundary, { key: page }, Page && h(Page, null)),
    ),
  );
}
