// The page of a folder of projects.
import { Fragment, h } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { about } from "#core/about.js";
import { moment } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { FreshnessNotice } from "#shell/freshness.js";
import { Header, useKeptView } from "#shell/header.js";
import { Notice } from "#shell/notice.js";

/** @typedef {{name: string, problem?: string, trials?: number, running?: number, active_at?: number | null}} Listed */

export function ProjectsApp() {
  const { value, error } = useAnswer("projects", {});
  useLayoutEffect(() => {
    document.title = `${about.project} · skelly`;
  }, []);
  return h(
    Fragment,
    null,
    h(Header, { page: undefined }),
    h(FreshnessNotice, null),
    h(
      "main",
      { id: "page", class: "page page-projects" },
      error && h(Notice, { tone: "error" }, error),
      value && h(Projects, { projects: value.projects }),
    ),
  );
}

/** @param {{projects: Listed[]}} props */
function Projects({ projects }) {
  const [search, setSearch] = useState("");
  const found = projects
    .filter(({ name }) => name.toLowerCase().includes(search.trim().toLowerCase()))
    // Running projects would otherwise swap places with each heartbeat.
    .sort((a, b) => recency(b) - recency(a));
  return h(
    "section",
    { class: "card" },
    h(
      "div",
      { class: "toolbar" },
      h("h2", { class: "grow" }, "Projects"),
      h("input", {
        type: "search",
        placeholder: "Search",
        "aria-label": "Search the projects",
        value: search,
        onInput: (/** @type {any} */ event) => setSearch(event.currentTarget.value),
      }),
    ),
    h(
      "table",
      { class: "data", id: "projects" },
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          h("th", null, "Name"),
          ["Trials", "Running", "Last activity"].map((title) =>
            h("th", { class: "number" }, title),
          ),
        ),
      ),
      h(
        "tbody",
        null,
        found.map((project) => h(Row, { key: project.name, project })),
      ),
    ),
    !found.length && h("p", { class: "empty" }, search ? "No project matches." : "No projects."),
  );
}

/** @param {Listed} project */
const recency = ({ running, active_at }) => (running ? Number.MAX_VALUE : (active_at ?? 0));

/** @param {{project: Listed}} props */
function Row({ project: { name, problem, trials, running, active_at } }) {
  const href = `p/${encodeURIComponent(name)}/${useKeptView()}`;
  if (problem) {
    return h(
      "tr",
      null,
      h("td", null, name),
      h("td", { colSpan: 3, class: "number muted" }, problem),
    );
  }
  return h(
    "tr",
    null,
    h("td", null, h("a", { href }, name)),
    h("td", { class: "number" }, trials?.toLocaleString("en")),
    h(
      "td",
      { class: "number" },
      running ? h("span", { class: "status status-running" }, running) : "",
    ),
    h("td", { class: "number muted" }, active_at ? moment(active_at) : ""),
  );
}
