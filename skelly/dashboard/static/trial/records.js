// The cards that show what a trial's record holds.
import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { exact, format, moment, naturally, setting } from "#core/format.js";
import { quoted } from "#judging/command.js";
import { Pager, pageOf } from "#media/pager.js";
import { CopyButton } from "#shell/copy-button.js";
import { Notice } from "#shell/notice.js";
import { Absence, Card, Facts } from "#trial/parts.js";

/**
 * @typedef {{value: number, iteration: number, checkpoint: string | null}} Score
 * @typedef {object} TrialRecord
 * @property {string} status
 * @property {string | null} error
 * @property {string} dir
 * @property {{written_at: string, title: string, text: string, level: string,
 *   iteration: number | null, attempt: number}[]} alerts
 * @property {{written_at: string, text: string}[]} notes
 * @property {Record<string, any>[]} attempts
 * @property {Record<string, any> | null} provenance Null where a report file left it out.
 * @property {string | null} code
 * @property {string | null} code_title
 * @property {boolean} was_resumed_on_other_code
 * @property {{path: string, iteration: number, monitor: string | null,
 *   value: number | null}[]} checkpoints
 * @property {Score & {metric: string, saved: Score | null} | null} best
 */

const PER_PAGE = 10;

/** The line that names the exception: the first that is not indented after the last frame.
 * @param {string} traceback */
export function errorLine(traceback) {
  const lines = traceback.trimEnd().split("\n");
  const frame = lines.findLastIndex((line) => /^ {2}File "/.test(line));
  const named = lines.find((line, i) => i > frame && /^\S/.test(line));
  return (frame < 0 ? lines.at(-1) : named) ?? lines.at(-1) ?? "";
}

/** @param {{error: string}} props */
export function Traceback({ error }) {
  const listing = useRef(/** @type {HTMLPreElement | null} */ (null));
  useLayoutEffect(() => {
    if (error) listing.current?.scrollTo(0, listing.current.scrollHeight);
  }, [error]);
  const line = errorLine(error);
  return h(
    Card,
    { title: "What ended it", part: "error", actions: h(CopyButton, { text: error }) },
    h("p", { class: "trial-error-line" }, line),
    error.trim() !== line &&
      h(
        "pre",
        { ref: listing, class: "trial-listing", tabIndex: 0, "aria-label": "Traceback" },
        error.trimEnd(),
      ),
  );
}

/** @param {{record: TrialRecord}} props */
export function Alerts({ record: { alerts, attempts } }) {
  const [page, setPage] = useState(0);
  if (!alerts.length) return null;
  const items = pageOf(alerts.toReversed(), page, PER_PAGE).map((alert) => {
    const when = [
      moment(alert.written_at),
      alert.iteration !== null && `iteration ${alert.iteration}`,
      attempts.length > 1 && `attempt ${alert.attempt} of ${attempts.length}`,
    ];
    const tone = alert.level === "info" || alert.level === "warn" ? alert.level : "error";
    return h(
      Notice,
      { tone, kind: "alert" },
      h("strong", null, alert.title),
      h("span", { class: "muted" }, ` ${[alert.level, ...when].filter(Boolean).join(" · ")}`),
      alert.text && h("div", { class: "trial-prose" }, alert.text),
    );
  });
  const paging = { page, total: alerts.length, size: PER_PAGE, noun: "alerts", onPage: setPage };
  return h(Card, { title: "Alerts", part: "alerts", actions: h(Pager, paging) }, items);
}

/** @param {{record: TrialRecord}} props */
export function Notes({ record: { notes } }) {
  if (!notes.length) return null;
  const items = notes.map(({ written_at, text }) =>
    h(
      "div",
      null,
      h("div", { class: "muted" }, moment(written_at)),
      h("div", { class: "trial-prose" }, text),
    ),
  );
  return h(Card, { title: "Notes", part: "notes" }, items);
}

/** @param {string} path */
const copyable = (path) =>
  h("span", { class: "trial-path" }, h("code", null, path), h(CopyButton, { text: path }));

/** @param {{record: TrialRecord}} props */
export function Checkpoints({ record: { checkpoints, best } }) {
  const [page, setPage] = useState(0);
  if (!checkpoints.length) return null;
  /** @param {Score} score */
  const told = (score) => `${format(score.value)}, at iteration ${score.iteration}`;
  const kept = best?.checkpoint ? best : best?.saved;
  const sentence =
    best &&
    `The best ${best.metric} is ${told(best)}${best.checkpoint ? "." : ", for which no checkpoint is known."}` +
      (best.saved ? ` The best that has one is ${told(best.saved)}.` : "");
  const rows = pageOf(checkpoints.toReversed(), page, PER_PAGE).map((each) => [
    [String(each.iteration), each.path === kept?.checkpoint && h("span", { class: "tag" }, "best")],
    each.monitor ? `${each.monitor} ${format(each.value)}` : "",
    copyable(each.path),
  ]);
  const total = checkpoints.length;
  const actions = h(Pager, { page, total, size: PER_PAGE, noun: "checkpoints", onPage: setPage });
  return h(
    Card,
    { title: "Checkpoints", part: "checkpoints", actions },
    sentence &&
      h(
        "p",
        { class: "trial-path", "data-kind": best.checkpoint ? "best" : "best-unsaved" },
        sentence,
        kept?.checkpoint && h(CopyButton, { text: kept.checkpoint, label: "Copy its path" }),
      ),
    h(Facts, { head: ["Iteration", "Monitored", "Path"], rows }),
  );
}

/** @param {{record: TrialRecord}} props */
export function Attempts({ record: { attempts } }) {
  if (attempts.length < 2) return null;
  /** @param {[string, any]} change */
  const changed = ([name, values]) =>
    `${name}: ${"from" in values ? setting(values.from) : "not set"} → ${setting(values.to)}`;
  const rows = attempts.map((attempt) => [
    String(attempt.number),
    h("span", { class: `status status-${attempt.status}` }, attempt.status),
    moment(attempt.started_at),
    Object.entries(attempt.changed_params ?? {})
      .map(changed)
      .join(", "),
    attempt.error &&
      h(
        "details",
        null,
        h("summary", null, errorLine(attempt.error)),
        h("pre", { class: "trial-prose" }, attempt.error),
      ),
  ]);
  const head = ["Attempt", "Status", "Started", "Changed", "Error"];
  return h(Card, { title: "Attempts", part: "attempts" }, h(Facts, { head, rows }));
}

/** @param {{record: TrialRecord}} props */
export function Provenance({ record }) {
  if (!record.provenance) {
    return h(Absence, { answer: { value: null, error: null }, what: "provenance" });
  }
  const { command, git, gpus, packages, environment, source, ...plain } = record.provenance;
  const facts = {
    "Trial’s folder": copyable(record.dir),
    Command: command?.length && copyable(command.map(quoted).join(" ")),
    Folder: plain.cwd,
    Commit: git?.commit && `${git.commit}${git.dirty ? ", with uncommitted changes" : ""}`,
    Branch: git?.branch,
    Remote: git?.remote,
    Python: plain.python,
    skelly: plain.skelly,
    Platform: plain.platform,
    Host: plain.host,
    CPUs: plain.cpu_count,
    GPUs: gpus?.join(", "),
  };
  const lists = { Packages: packages, Environment: environment, "Source files": source?.files };
  const folded = Object.entries(lists).map(([title, values]) => {
    const rows = Object.entries(values ?? {}).map(([name, value]) => [name, exact(value)]);
    rows.sort(([a], [b]) => naturally(a, b));
    const summary = h("summary", null, `${title} (${rows.length})`);
    return rows.length > 0 && h("details", null, summary, h(Facts, { rows }));
  });
  return h(
    Card,
    { title: "Provenance", part: "provenance" },
    h(Facts, { rows: Object.entries(facts).filter(([, value]) => value) }),
    folded,
  );
}
