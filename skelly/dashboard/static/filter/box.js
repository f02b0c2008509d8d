// The filter box: it completes names, and points at what is wrong or doubtful.
import { h } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { update, useAddress } from "#core/address.js";
import { isLive, useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { completions } from "#filter/completing.js";
import { useScope } from "#judging/scope.js";

const PAUSE_MS = 200;
const CONTEXT = 14;
const HELP =
  "Words or conditions, as in: adam lr < 0.1 and val_acc.max > 0.9. It is the language of --where.";

/** @param {{filter: string, remark: import("#filter/evaluate.js").Note, isError?: boolean}} props */
function Remark({ filter, remark: { kind, text, start, end }, isError }) {
  // Python counts characters, and a browser counts halves of some.
  const letters = isLive() ? [...filter] : filter.split("");
  const cut = (/** @type {number} */ from, /** @type {number} */ to) =>
    letters.slice(Math.max(0, from), to).join("");
  const place = h(
    "code",
    null,
    `${start > CONTEXT ? "…" : ""}${cut(start - CONTEXT, start)}`,
    h("mark", null, cut(start, Math.min(end, start + 4 * CONTEXT)) || " "),
    `${cut(end, end + CONTEXT)}${end + CONTEXT < letters.length ? "…" : ""}`,
  );
  return h(
    "p",
    {
      id: isError ? "filter-error" : undefined,
      role: isError ? "alert" : "note",
      "data-kind": kind,
    },
    kind !== "statistic" && place,
    text,
  );
}

/** Let `/` jump to an input, unless something else is being typed into. @param {{current: HTMLInputElement | null}} input */
function useSlash(input) {
  useEffect(() => {
    /** @param {KeyboardEvent} event */
    const jump = (event) => {
      const busy = "input:not([type=checkbox], [type=range]), textarea, select, dialog, .menu";
      const isBusy = event.target instanceof Element && event.target.closest(busy);
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey || isBusy) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", jump);
    return () => removeEventListener("keydown", jump);
  }, [input]);
}

/** @param {{error?: string | null}} props Why the page could not apply the filter. */
export function FilterBox({ error }) {
  const { filter: applied = "" } = useAddress();
  const { filter, metric, mode } = useScope();
  const study = useStudy();
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const timer = useRef(0);
  const [offer, setOffer] = useState({ start: 0, options: /** @type {string[]} */ ([]) });
  const [active, setActive] = useState(-1);
  const list = useId();
  const { value, isStale } = useAnswer("remarks", filter ? { filter, metric, mode } : null);
  useSlash(input);
  useEffect(() => () => clearTimeout(timer.current), []);
  useLayoutEffect(() => {
    if (input.current && input.current.value !== applied) input.current.value = applied;
  }, [applied]);

  const close = () => setOffer({ start: 0, options: [] });
  const apply = () => {
    clearTimeout(timer.current);
    if (input.current) update({ filter: input.current.value });
  };
  const onInput = () => {
    const box = /** @type {HTMLInputElement} */ (input.current);
    setOffer(completions(box.value.slice(0, box.selectionStart ?? undefined), study));
    setActive(-1);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(apply, PAUSE_MS);
  };
  /** @param {string} option */
  const accept = (option) => {
    const box = /** @type {HTMLInputElement} */ (input.current);
    box.setRangeText(`${option} `, offer.start, box.selectionStart ?? box.value.length, "end");
    close();
    apply();
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    const { length } = offer.options;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && offer.options[active]) accept(offer.options[active]);
    else if (event.key === "Enter") {
      close();
      apply();
    } else if (length && step)
      setActive((Math.max(active, step < 0 ? 0 : -1) + step + length) % length);
    else if (length && event.key === "Escape") close();
    else return;
    event.preventDefault();
  };
  /** @param {string} option @param {number} place */
  const item = (option, place) =>
    h(
      "div",
      {
        ...{ id: `${list}-${place}`, role: "option", "aria-selected": place === active },
        onMouseDown: (/** @type {Event} */ event) => event.preventDefault(),
        onClick: () => accept(option),
      },
      option,
    );

  const isOffering = offer.options.length > 0;
  const remarks = filter && !isStale ? value : undefined;
  const unplaced = filter && error && !isStale && !remarks?.error && !study.isStale;
  const kept = study.filter
    ? `The filter in force is still: ${study.filter}`
    : "No filter is in force.";
  return h(
    "div",
    { class: "filter-box" },
    h("input", {
      ...{ ref: input, id: "filter", type: "search", role: "combobox", title: HELP },
      ...{ placeholder: "Filter: lr < 0.1 adam", spellcheck: false, autocomplete: "off" },
      "aria-label": "Filter trials",
      "aria-invalid": Boolean(remarks?.error),
      "aria-expanded": isOffering,
      "aria-controls": list,
      "aria-activedescendant": isOffering && active >= 0 ? `${list}-${active}` : undefined,
      onInput,
      onKeyDown,
      onBlur: () => {
        close();
        if (input.current?.value !== applied) apply();
      },
    }),
    isOffering &&
      h("div", { id: list, role: "listbox", "aria-label": "Completions" }, offer.options.map(item)),
    unplaced && h("p", { id: "filter-error", role: "alert" }, error),
    remarks?.error && h(Remark, { filter: filter ?? "", remark: remarks.error, isError: true }),
    remarks?.error && h("p", null, kept),
    remarks?.notes.map((/** @type {any} */ remark) => h(Remark, { filter: filter ?? "", remark })),
  );
}
