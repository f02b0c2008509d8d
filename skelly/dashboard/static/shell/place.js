// Where the reader was on each page, so that Back and a reload return there. The browser would
// restore it too early, before the page's answers have made it tall enough.

const SAVE_AFTER_MS = 200;
const SETTLED_MS = 400;
const GIVE_UP_MS = 5000;

/** @typedef {Record<string, [number, number]>} Offsets By a scrolled element's id; "" is the window. */

/** @type {Offsets} */
let offsets = {};
/** @type {ReturnType<typeof setTimeout> | undefined} */
let saving;
let frame = 0;

/** @param {string} id */
const scroller = (id) => (id ? document.getElementById(id) : document.scrollingElement);

function save() {
  if (saving === undefined) return;
  forgetUnsaved();
  history.replaceState({ ...history.state, offsets }, "");
}

function forgetUnsaved() {
  clearTimeout(saving);
  saving = undefined;
}

function stopRestoring() {
  cancelAnimationFrame(frame);
  frame = 0;
}

/** @param {Event} event */
function note({ target }) {
  const id = target instanceof Element ? target.id || null : "";
  const element = id === null || frame ? null : scroller(id);
  if (!element) return;
  offsets = { ...offsets, [`${id}`]: [element.scrollLeft, element.scrollTop] };
  forgetUnsaved();
  saving = setTimeout(save, SAVE_AFTER_MS);
}

/** Scroll as far as the page allows yet, and say whether it was all in place. */
function scrollBack() {
  const arePlaced = Object.entries(offsets).map(([id, [left, top]]) => {
    const element = scroller(id);
    if (!element) return false;
    const isPlaced = Math.hypot(element.scrollLeft - left, element.scrollTop - top) < 2;
    if (!isPlaced) element.scrollTo(left, top);
    return isPlaced;
  });
  return arePlaced.every(Boolean);
}

/** Call once a page is drawn in place of another: it opens at its top, or where it was left. */
export function restorePlace() {
  stopRestoring();
  forgetUnsaved();
  offsets = history.state?.offsets ?? {};
  scrollTo(0, 0);
  if (!Object.keys(offsets).length) return;
  const startedAt = performance.now();
  let movedAt = startedAt;
  const step = () => {
    const now = performance.now();
    if (!scrollBack()) movedAt = now;
    const isOver = now - movedAt > SETTLED_MS || now - startedAt > GIVE_UP_MS;
    frame = isOver ? 0 : requestAnimationFrame(step);
  };
  step();
}

export function keepPlaces() {
  history.scrollRestoration = "manual";
  const early = { capture: true, passive: true };
  addEventListener("scroll", note, early);
  addEventListener("popstate", forgetUnsaved);
  // Either may leave the page.
  for (const type of ["click", "keydown"]) addEventListener(type, save, early);
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(type, stopRestoring, early);
  }
}
