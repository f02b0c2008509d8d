// The names under which the page's trials logged media or text.
import { useMemo } from "preact/hooks";
import { label, naturally } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { useScopeInForce } from "#judging/scope.js";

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

/** In natural order. A name that was logged as two kinds comes twice.
 * @param {boolean} hasPassing Whether the trials that pass the filter count, drawn or not.
 * @returns {{names: MediaName[], error: string | null, isKnown: boolean}} */
export function useMediaNames(hasPassing) {
  const shown = useShownTrials();
  const { filter, metric, mode } = useScopeInForce();
  const trials = shown.map((trial) => trial.id).sort();
  const query = hasPassing ? { trials, has_passing: true, filter, metric, mode } : { trials };
  const revision = hasPassing ? undefined : revisionOf(shown);
  const { value, error, isStale } = useAnswer("media_names", query, revision);
  /** @type {MediaName[] | undefined} */
  const found = value?.names;
  const names = useMemo(() => (found ?? []).toSorted((a, b) => naturally(a.name, b.name)), [found]);
  return { names, error, isKnown: !isStale && !error };
}
