// The bar at the top: the project, the tabs and the theme.
import { h } from "preact";
import { about } from "#core/about.js";
import { Link, update, useAddress } from "#core/address.js";
import { useTheme } from "#core/theme.js";
import { Freshness } from "#shell/freshness.js";

const TABS = {
  overview: "Overview",
  trials: "Trials",
  parameters: "Parameters",
  compare: "Compare",
};

/** What a link to another project's page, or to the list of them, keeps of the view. */
export function useKeptView() {
  const { theme } = useAddress();
  return theme ? `#${new URLSearchParams({ theme })}` : "";
}

/**
 * @param {{page?: string, slot?: import("preact").Ref<HTMLDivElement>}} props `slot` is given the
 *   place for controls that need the project's trials, which the header does not wait for.
 */
export function Header({ page, slot }) {
  const kept = useKeptView();
  const ticked = useAddress().selected?.split(",") ?? [];
  const folder = about.folder ?? null;
  return h(
    "header",
    { id: "header" },
    h(
      "div",
      { class: "title" },
      h("span", { class: "brand" }, "skelly"),
      folder !== null &&
        h(
          "a",
          { id: "projects-link", href: `../../${kept}`, title: "All projects" },
          folder || "/",
        ),
      h("h1", { title: about.project }, about.project),
      h(Freshness, null),
    ),
    h(
      "nav",
      { "aria-label": "Pages" },
      page &&
        Object.entries(TABS).map(([name, title]) => {
          const [a = null, b = null] = name === "compare" && ticked.length === 2 ? ticked : [];
          const to = name === page ? {} : { page: name, trial: null, a, b };
          return h(
            Link,
            { to, key: name, "aria-current": name === page ? "page" : undefined },
            title,
          );
        }),
    ),
    h("div", { class: "header-slot", ref: slot }),
    h(ThemeButton, null),
  );
}

function ThemeButton() {
  const other = useTheme() === "dark" ? "light" : "dark";
  const title = `Switch to the ${other} theme`;
  return h(
    "button",
    {
      id: "theme",
      type: "button",
      class: "quiet",
      title,
      "aria-label": title,
      onClick: () => update({ theme: other }),
    },
    h(
      "svg",
      { viewBox: "0 0 16 16", width: 16, height: 16, "aria-hidden": "true" },
      h("circle", {
        cx: 8,
        cy: 8,
        r: 6.5,
        fill: "none",
        stroke: "currentColor",
        "stroke-width": 1.5,
      }),
      h("path", { d: "M8 1.5a6.5 6.5 0 0 1 0 13z", fill: "currentColor" }),
    ),
  );
}
