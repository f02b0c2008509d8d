// Says how true the page is: live, stale since some time, or a snapshot of some of the trials.
import { h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { about } from "#core/about.js";
import { connection } from "#core/connection.js";
import { fullMoment, recentMoment } from "#core/format.js";
import { useStore } from "#core/store.js";
import { Notice } from "#shell/notice.js";

const OVERDUE_MS = 6000;
const STATES = {
  connecting: ["connecting", ""],
  live: ["live", "status-completed"],
  updating: ["updating", "status-interrupted"],
  lost: ["not live", "status-failed"],
  replaced: ["not live", "status-failed"],
};

/** @param {number} seconds @param {(seconds: number) => string} text */
const time = (seconds, text) =>
  h("time", { dateTime: new Date(seconds * 1000).toISOString() }, text(seconds));

/** @param {number} ms */
const since = (ms) => time(ms / 1000, recentMoment);

/** The word in the header. */
export function Freshness() {
  const { state, trueAt } = useStore(connection);
  const [word, tone] = about.snapshot ? ["snapshot", ""] : STATES[state];
  return h(
    "span",
    {
      id: "live",
      class: `status ${tone}`,
      role: "status",
      "data-state": about.snapshot ? "snapshot" : state,
      title: state === "updating" ? `As of ${recentMoment(trueAt / 1000)}` : undefined,
    },
    word,
  );
}

/** The line under the header, unless the page is live. */
export function FreshnessNotice() {
  const { state, trueAt, reason } = useStore(connection);
  const [isOverdue, setIsOverdue] = useState(false);
  useEffect(() => {
    setIsOverdue(false);
    const timer = state === "updating" ? setTimeout(setIsOverdue, OVERDUE_MS, true) : undefined;
    return () => clearTimeout(timer);
  }, [state]);
  if (about.snapshot) return h(SnapshotNotice, about.snapshot);
  if (state === "updating" && isOverdue) {
    const words = ["Some of this page is as of ", since(trueAt), ". Waiting for skelly ui…"];
    return h(Notice, { tone: "warn", kind: state, id: "stale" }, words);
  }
  if (state !== "lost" && state !== "replaced") return null;
  return h(
    Notice,
    { tone: "error", kind: state, id: "stale" },
    h("strong", null, "Nothing here has been updated since ", since(trueAt), ". "),
    reason || "skelly ui does not answer.",
    " ",
    state === "replaced"
      ? h("button", { type: "button", class: "small", onClick: () => location.reload() }, "Reload")
      : "Trying again…",
  );
}

/** @param {import("#core/about.js").Snapshot} snapshot */
function SnapshotNotice({ taken_at, where, trials, of_trials, left_out }) {
  const count = `${trials.toLocaleString("en")} of ${of_trials.toLocaleString("en")} trials`;
  return h(
    Notice,
    { kind: "snapshot", id: "snapshot" },
    "A snapshot from ",
    time(taken_at, fullMoment),
    ". ",
    where &&
      h(
        "span",
        { "data-kind": "subset" },
        h("strong", null, `It holds ${count}`),
        ": those where ",
        h("code", null, where),
        ". ",
      ),
    left_out.length > 0 &&
      h(
        "span",
        { "data-kind": "left_out" },
        `To stay small, it leaves out ${new Intl.ListFormat("en").format(left_out)}. `,
        h("code", null, "skelly ui"),
        " shows everything.",
      ),
  );
}
