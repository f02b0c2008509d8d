// A button that puts text on the clipboard.
import { h } from "preact";
import { useEffect, useState } from "preact/hooks";

const SHOWN_MS = 1500;

/** Over plain HTTP to another machine, there is no `navigator.clipboard`. @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!isCopied) throw new Error("The browser refused to copy.");
}

/** @param {{text: string, label?: string}} props */
export function CopyButton({ text, label = "Copy" }) {
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    if (!outcome) return;
    const timer = setTimeout(() => setOutcome(""), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [outcome]);
  const onClick = () =>
    copy(text).then(
      () => setOutcome("Copied"),
      () => setOutcome("Not copied"),
    );
  return h(
    "button",
    { type: "button", class: "copy small", title: text, "aria-live": "polite", onClick },
    outcome || label,
  );
}
