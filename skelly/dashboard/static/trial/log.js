// The end of a trial's log, which follows a running trial until the reader scrolls back.
import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isLive, useAnswer } from "#core/source.js";
import { Notice } from "#shell/notice.js";
import { Absence, Card, sizeText } from "#trial/parts.js";

const FIRST_BYTES = 100_000;
const MOST_BYTES = 10_000_000;

/** @param {{id: string, stamp: string}} props */
export function Log({ id, stamp }) {
  const listing = useRef(/** @type {HTMLPreElement | null} */ (null));
  const fromEnd = useRef(0);
  const [asked, setAsked] = useState({ name: "", bytes: FIRST_BYTES });
  // New lines push old ones out of the top, so the text is held while it is being read.
  const [heldAt, setHeldAt] = useState(/** @type {string | null} */ (null));
  const query = { trial: id, ...asked };
  const answer = useAnswer("trial_log", query, heldAt ?? stamp);
  const log = answer.value;
  useLayoutEffect(() => {
    const pre = listing.current;
    if (log) pre?.scrollTo(pre.scrollLeft, pre.scrollHeight - pre.clientHeight - fromEnd.current);
  }, [log]);
  if (!log) return h(Absence, { answer, what: "log" });
  if (!log.size && log.names.length < 2) return null;

  const onScroll = () => {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = listing.current ?? {};
    const distance = scrollHeight - scrollTop - clientHeight;
    fromEnd.current = distance > 8 ? distance : 0;
    setHeldAt((held) => (fromEnd.current ? (held ?? stamp) : null));
  };
  /** @param {string} text @param {() => void} onClick */
  const button = (text, onClick) => h("button", { type: "button", class: "small", onClick }, text);
  const hasOthers = log.names.length > 1;
  const actions = [
    heldAt !== null &&
      button(heldAt === stamp ? "Go to the end" : "Show new lines", () =>
        listing.current?.scrollTo(0, listing.current.scrollHeight),
      ),
    hasOthers &&
      isLive() &&
      h(
        "select",
        {
          "aria-label": "Log file",
          value: asked.name || log.names[0],
          onChange: (/** @type {any} */ event) => {
            fromEnd.current = 0;
            setAsked({ name: event.target.value, bytes: FIRST_BYTES });
          },
        },
        log.names.map((/** @type {string} */ name) => h("option", null, name)),
      ),
  ];
  return h(
    Card,
    { title: "Log", part: "log", actions },
    log.is_cut &&
      h(
        Notice,
        { kind: "log-cut" },
        `This is the end of a log of ${sizeText(log.size)}. All of it is in `,
        h("code", null, log.path),
        ". ",
        isLive() &&
          asked.bytes < MOST_BYTES &&
          button("Show more", () => setAsked({ ...asked, bytes: asked.bytes * 10 })),
      ),
    hasOthers &&
      !isLive() &&
      h(Notice, { kind: "left-out" }, `This file leaves out ${log.names.slice(1).join(", ")}.`),
    h(
      "pre",
      { ref: listing, class: "trial-listing", tabIndex: 0, "aria-label": "Log", onScroll },
      log.text,
    ),
  );
}
