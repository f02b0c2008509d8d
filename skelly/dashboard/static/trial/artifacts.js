// A trial's artifacts: every one, paged and searchable.
import { Fragment, h } from "preact";
import { useMemo, useState } from "preact/hooks";
import { count } from "#core/format.js";
import { isLive, useAnswer } from "#core/source.js";
import { Picture } from "#media/items.js";
import { Pager, pageOf, SearchBox } from "#media/pager.js";
import { Dialog } from "#shell/dialog.js";
import { Notice } from "#shell/notice.js";
import { Absence, Card, Facts, sizeText } from "#trial/parts.js";
import { arrange } from "#trial/series.js";

/** @typedef {import("#trial/series.js").Artifact} Artifact */

const PICTURES_PER_PAGE = 12;
const FILES_PER_PAGE = 25;

/** @param {string} id @param {Artifact} file */
function addressOf(id, file) {
  if (!isLive()) return file.address ?? null;
  const path = [id, ...file.name.split("/")].map(encodeURIComponent).join("/");
  return `files/${path}?v=${file.written}`;
}

/** @param {string} id @param {Artifact} file */
const download = (id, file) =>
  isLive() ? h("a", { href: addressOf(id, file) ?? "", download: "" }, file.name) : file.name;

/** @param {{id: string, title: string, files: Artifact[], onEnlarge: (file: Artifact) => void}} props */
function Series({ id, title, files, onEnlarge }) {
  const [chosen, setChosen] = useState(/** @type {string | null} */ (null));
  const found = files.findIndex((file) => file.name === chosen);
  const at = found < 0 ? files.length - 1 : found;
  const file = files[at];
  return h(
    "figure",
    { class: "artifact" },
    h(Picture, { address: addressOf(id, file), alt: file.name, onEnlarge: () => onEnlarge(file) }),
    h("figcaption", null, download(id, file)),
    files.length > 1 &&
      h(
        "div",
        { class: "step-slider" },
        h("input", {
          type: "range",
          max: files.length - 1,
          value: at,
          "aria-label": title,
          "aria-valuetext": file.name,
          // At the end it follows the newest.
          onInput: (/** @type {any} */ { target: { valueAsNumber: to } }) =>
            setChosen(to === files.length - 1 ? null : files[to].name),
        }),
        h("span", { class: "muted" }, `${at + 1} of ${files.length}`),
      ),
  );
}

/** @param {{id: string, files: Artifact[], name: string, onShow: (name: string | null) => void}} props */
function Enlarged({ id, files, name, onShow }) {
  const page = files.findIndex((file) => file.name === name);
  if (page < 0) return null;
  /** @param {number} to */
  const onPage = (to) => onShow((files[to] ?? files[page]).name);
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    const to = { ArrowLeft: page - 1, ArrowRight: page + 1, Home: 0, End: files.length - 1 }[
      event.key
    ];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    onPage(to);
  };
  const actions = h(Pager, { page, total: files.length, size: 1, noun: "images", onPage });
  return h(
    Dialog,
    { title: name, class: "enlarged", onClose: () => onShow(null), onKeyDown, actions },
    h(Picture, { address: addressOf(id, files[page]), alt: name }),
  );
}

/** @param {{id: string, stamp: string}} props */
export function Artifacts({ id, stamp }) {
  const answer = useAnswer("trial_artifacts", { trial: id }, stamp);
  const [view, setView] = useState({ search: "", pictures: 0, others: 0 });
  const [enlarged, setEnlarged] = useState(/** @type {string | null} */ (null));
  /** @type {{files: Artifact[], total: number} | undefined} */
  const found = answer.value;
  const { pictures, others } = useMemo(() => {
    const search = view.search.toLowerCase();
    return arrange((found?.files ?? []).filter((file) => file.name.toLowerCase().includes(search)));
  }, [found, view.search]);
  if (!found) return h(Absence, { answer, what: "artifacts" });
  if (!found.total) return null;

  const images = pictures.flatMap((picture) => picture.files);
  const lacking = [
    found.total > found.files.length &&
      `the names of the first ${count(found.total - found.files.length, "artifact")}`,
    images.some((file) => !file.address) &&
      `${images.filter((file) => !file.address).length} of ${count(images.length, "image")}`,
    others.length > 0 && "the contents of the files that are only listed",
  ].filter(Boolean);
  const actions = h(
    Fragment,
    null,
    h("span", { class: "muted" }, count(found.total, "file")),
    found.total > 6 &&
      h(SearchBox, {
        label: "Search artifacts",
        value: view.search,
        onSearch: (search) => setView({ search, pictures: 0, others: 0 }),
      }),
  );
  const rows = pageOf(others, view.others, FILES_PER_PAGE).map((file) => [
    download(id, file),
    sizeText(file.size),
  ]);
  return h(
    Card,
    { title: "Artifacts", part: "artifacts", actions },
    !isLive() &&
      lacking.length > 0 &&
      h(Notice, { kind: "left-out" }, `This file leaves out ${lacking.join(", and ")}.`),
    !pictures.length && !others.length && h("p", { class: "muted" }, "No artifact matches."),
    pictures.length > 0 &&
      h(
        "div",
        { class: "artifact-gallery" },
        pageOf(pictures, view.pictures, PICTURES_PER_PAGE).map((picture) =>
          h(Series, {
            key: picture.title,
            id,
            ...picture,
            onEnlarge: (file) => setEnlarged(file.name),
          }),
        ),
      ),
    h(Pager, {
      page: view.pictures,
      total: pictures.length,
      size: PICTURES_PER_PAGE,
      noun: "pictures",
      onPage: (page) => setView({ ...view, pictures: page }),
    }),
    rows.length > 0 && h(Facts, { head: ["File", "Size"], rows, numbersFrom: 1 }),
    h(Pager, {
      page: view.others,
      total: others.length,
      size: FILES_PER_PAGE,
      noun: "files",
      onPage: (page) => setView({ ...view, others: page }),
    }),
    enlarged !== null && h(Enlarged, { id, files: images, name: enlarged, onShow: setEnlarged }),
  );
}
