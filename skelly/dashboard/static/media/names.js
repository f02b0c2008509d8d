// The names under which the trials that are drawn logged media or text.
import { useMemo } from "preact/hooks";
import { label, naturally } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";

/** @typedef {"image" | "audio" | "video" | "histogram" | "table" | "text"} Kind */
/** @typedef {{name: string, kind: Kind}} MediaName */
/** @typedef {{id: string, label: string, color: string, revision: string, isRunning: boolean}} Shown */

/** The trials of the page's lines. Those of a group share its colour. @returns {Shown[]} */
export function useShownTrials() {
  const { lines } = useStudy();
  return useMemo(
    () =>
      lines.flatMap((line) =>
        line.trials.map((trial) => ({
          id: trial.trial_id,
          label: line.isGroup ? `${label(trial)} · ${line.label}` : line.label,
          color: line.color,
          revision: trial.revision,
          isRunning: trial.status === "running",
        })),
      ),
    [lines],
  );
}

/** What changes whenever one of these trials does. @param {Shown[]} trials */
export const revisionOf = (trials) => trials.map((trial) => trial.revision).join();

/** In natural order. A name that was logged as two kinds comes twice. @returns {MediaName[]} */
export function useMediaNames() {
  const shown = useShownTrials();
  const trials = shown.map((trial) => trial.id).sort();
  /** @type {{names: MediaName[]} | undefined} */
  const found = useAnswer("media_names", { trials }, revisionOf(shown)).value;
  return useMemo(() => (found?.names ?? []).toSorted((a, b) => naturally(a.name, b.name)), [found]);
}
