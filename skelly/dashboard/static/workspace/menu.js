// A button that opens a list of options, with a search for when there are thousands.
import { h } from "preact";
import { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { compileSearch } from "#workspace/search.js";

const SHOWN = 100;
const WIDTH = 340;
const MARGIN = 8;

/** @typedef {{value: string, text: string, detail?: string}} Option */
/**
 * @typedef {object} MenuProps
 * @property {string} label
 * @property {string} text What the button says.
 * @property {Option[] | (() => Option[])} options
 * @property {readonly string[]} chosen
 * @property {(value: string) => void} onPick
 * @property {boolean} [isMultiple] Whether it stays open, and a pick may also take away.
 * @property {string} [id]
 * @property {import("preact").ComponentChildren} [footer]
 */

/** @param {MenuProps & {anchor: DOMRect, onClose: () => void}} props */
function Options({ label, options, chosen, onPick, isMultiple, footer, anchor, onClose }) {
  const [search, setSearch] = useState("");
  const [active, setActive] = useState(0);
  const [limit, setLimit] = useState(SHOWN);
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const list = useId();
  const { matches, error } = useMemo(() => compileSearch(search), [search]);
  const all = useMemo(() => (Array.isArray(options) ? options : options()), [options]);
  const found = useMemo(() => {
    const kept = all.filter(
      ({ text, detail }) => matches(text) || matches(`${text} ${detail ?? ""}`),
    );
    const whole = search.trim();
    return [...kept.filter((o) => o.text === whole), ...kept.filter((o) => o.text !== whole)];
  }, [all, matches, search]);
  useLayoutEffect(() => input.current?.focus({ preventScroll: true }), []);
  useEffect(() => {
    document.getElementById(`${list}-${active}`)?.scrollIntoView({ block: "nearest" });
  }, [list, active]);
  /** @param {Option} option */
  const pick = ({ value }) => {
    onPick(value);
    if (!isMultiple) onClose();
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) setActive(Math.max(0, Math.min(found.length - 1, active + step)));
    else if (event.key === "Enter" && found[active]) pick(found[active]);
    else return;
    event.preventDefault();
  };
  const width = Math.min(WIDTH, innerWidth - 2 * MARGIN);
  const top = Math.max(MARGIN, Math.min(anchor.bottom + 4, innerHeight - 280));
  const style = {
    top: `${top}px`,
    left: `${Math.max(MARGIN, Math.min(anchor.left, innerWidth - width - MARGIN))}px`,
    width: `${width}px`,
    maxHeight: `${Math.min(440, innerHeight - top - MARGIN)}px`,
  };
  return h(
    "div",
    { class: "menu-options", style, tabIndex: -1 },
    h("input", {
      ref: input,
      type: "search",
      role: "combobox",
      placeholder: "Search",
      "aria-label": `Search: ${label}`,
      "aria-expanded": true,
      "aria-controls": list,
      "aria-activedescendant": `${list}-${active}`,
      spellcheck: false,
      value: search,
      onKeyDown,
      onInput: (/** @type {Event} */ event) => {
        setSearch(/** @type {HTMLInputElement} */ (event.target).value);
        setActive(0);
      },
    }),
    h(
      "div",
      {
        id: list,
        role: "listbox",
        tabIndex: -1,
        "aria-label": label,
        "aria-multiselectable": isMultiple,
        onScroll: (/** @type {Event} */ event) => {
          const box = /** @type {HTMLElement} */ (event.target);
          if (box.scrollHeight - box.scrollTop < 2 * box.clientHeight) setLimit(limit + SHOWN);
        },
      },
      found.slice(0, Math.max(limit, active + 1)).map((option, i) =>
        h(
          "div",
          {
            key: option.value,
            id: `${list}-${i}`,
            role: "option",
            class: i === active ? "active" : undefined,
            "aria-selected": chosen.includes(option.value),
            "data-value": option.value,
            onMouseDown: (/** @type {Event} */ event) => event.preventDefault(),
            onClick: () => pick(option),
          },
          h("span", null, option.text),
          option.detail && h("small", null, option.detail),
        ),
      ),
    ),
    !found.length && h("p", { class: "muted", role: "status" }, error ?? "Nothing matches."),
    footer,
  );
}

/** @param {MenuProps} props */
export function Menu(props) {
  const [anchor, setAnchor] = useState(/** @type {DOMRect | null} */ (null));
  const button = useRef(/** @type {HTMLButtonElement | null} */ (null));
  const onClose = () => {
    setAnchor(null);
    button.current?.focus();
  };
  return h(
    "div",
    {
      class: "menu",
      onFocusOut: (/** @type {FocusEvent} */ { currentTarget, relatedTarget }) => {
        const box = /** @type {HTMLElement} */ (currentTarget);
        if (!box.contains(/** @type {Node | null} */ (relatedTarget))) setAnchor(null);
      },
      onKeyDown: (/** @type {KeyboardEvent} */ event) => {
        if (anchor) event.stopPropagation();
        if (anchor && event.key === "Escape") {
          event.preventDefault();
          onClose();
        }
      },
    },
    h(
      "button",
      {
        ref: button,
        id: props.id,
        type: "button",
        title: `${props.label}: ${props.text}`,
        "aria-label": `${props.label}: ${props.text}`,
        "aria-haspopup": "listbox",
        "aria-expanded": anchor !== null,
        // Safari gives a pressed button no focus, which would close the list and then reopen it.
        onMouseDown: (/** @type {Event} */ event) => event.preventDefault(),
        onClick: () =>
          anchor ? onClose() : setAnchor(button.current?.getBoundingClientRect() ?? null),
      },
      h("span", null, props.text),
    ),
    anchor && h(Options, { ...props, anchor, onClose }),
  );
}
