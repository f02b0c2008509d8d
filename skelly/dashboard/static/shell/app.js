// Shows the page that the address names, under the header.
import { createPortal, Fragment, h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { about } from "#core/about.js";
import { useAddress } from "#core/address.js";
import { label } from "#core/format.js";
import { useStudy } from "#core/study.js";
import { ComparePage } from "#judging/compare.js";
import { ParametersPage } from "#parameters/page.js";
import { Boundary } from "#shell/boundary.js";
import { FreshnessNotice } from "#shell/freshness.js";
import { Header } from "#shell/header.js";
import { Notice } from "#shell/notice.js";
import { restorePlace } from "#shell/place.js";
import { TrialPage } from "#trial/page.js";
import { OverviewPage, TrialsPage } from "#workspace/pages.js";
import { StudyProvider } from "#workspace/provider.js";
import { RankBy } from "#workspace/rank-by.js";

/** @type {Record<string, {title: string, Page: import("preact").FunctionComponent}>} */
const PAGES = {
  overview: { title: "", Page: OverviewPage },
  trials: { title: "Trials", Page: TrialsPage },
  parameters: { title: "Parameters", Page: ParametersPage },
  compare: { title: "Compare", Page: ComparePage },
  trial: { title: "Trial", Page: TrialPage },
};

export function App() {
  const { page: asked = "", trial } = useAddress();
  const page = Object.hasOwn(PAGES, asked) ? asked : "overview";
  const [slot, setSlot] = useState(/** @type {HTMLElement | null} */ (null));
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  const fallback = h("p", { class: "empty" }, "Loading…");
  const skip = () => main.current?.focus();
  return h(
    Fragment,
    null,
    h("button", { type: "button", id: "skip", onClick: skip }, "Skip to the page"),
    h(Header, { page, slot: setSlot }),
    h(FreshnessNotice, null),
    h(
      "main",
      { id: "page", class: `page page-${page}`, tabIndex: -1, ref: main },
      h(
        Boundary,
        null,
        h(
          StudyProvider,
          { fallback },
          slot && createPortal(h(Boundary, null, h(RankBy, null)), slot),
          h(OpenPage, { key: page === "trial" ? `trial ${trial}` : page, page, main }),
        ),
      ),
    ),
  );
}

let isFirstPage = true;

/** @param {{page: string, main: {current: HTMLElement | null}}} props */
function OpenPage({ page, main }) {
  const { trial = "" } = useAddress();
  const { byId, error } = useStudy();
  const open = byId.get(page === "trial" ? trial : "");
  const title = open ? label(open) : PAGES[page].title;
  useLayoutEffect(() => {
    document.title = [title, about.project, "skelly"].filter(Boolean).join(" · ");
  }, [title]);
  useLayoutEffect(() => {
    // The link that was followed is gone, and with it the focus, unless it was a tab.
    if (!isFirstPage && document.activeElement === document.body) {
      main.current?.focus({ preventScroll: true });
    }
    isFirstPage = false;
    restorePlace();
  }, [main]);
  return h(
    Fragment,
    null,
    error && h(Notice, { tone: "error", kind: "unreadable" }, `This page is out of date. ${error}`),
    h(Boundary, null, h(PAGES[page].Page, null)),
  );
}
