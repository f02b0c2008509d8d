// Building elements. Strings always become text nodes, so users' text is never markup.
(() => {
  "use strict";

  const isAbsent = (value) => value === null || value === undefined || value === false;

  function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes ?? {})) {
      if (isAbsent(value)) continue;
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else node.setAttribute(name, value === true ? "" : value);
    }
    for (const child of children.flat(Infinity)) if (!isAbsent(child)) node.append(child);
    return node;
  }

  Skelly.el = (tag, attributes, ...children) =>
    fill(document.createElement(tag), attributes, children);

  Skelly.svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  Skelly.swatch = (color) => {
    const swatch = Skelly.el("span", { class: "swatch", "aria-hidden": "true" });
    swatch.style.background = color;
    return swatch;
  };

  /** Give a select these [value, text] options. One that has them already stays open. */
  Skelly.setOptions = (select, options, chosen) => {
    const current = [...select.options].map((option) => [option.value, option.textContent]);
    if (JSON.stringify(current) !== JSON.stringify(options)) {
      select.replaceChildren(
        ...options.map(([value, text]) => Skelly.el("option", { value }, text)),
      );
    }
    if (select.value !== chosen) select.value = chosen;
  };

  /** A button that copies an element's text, or selects it where the clipboard is denied. */
  Skelly.copyButton = (source) => {
    const button = Skelly.el("button", { type: "button", "aria-live": "polite" }, "Copy");
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(source.textContent);
        button.textContent = "Copied";
      } catch {
        getSelection().selectAllChildren(source);
        button.textContent = "Selected";
      }
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
    return button;
  };
})();
