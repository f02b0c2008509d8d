// Ascending lists of steps.
import { countUpTo } from "#charts/arithmetic.js";

/** Undo `runs_of` of answers/media/steps.py. @param {number[][]} runs */
export const unpack = (runs) =>
  runs.flatMap(([start, stride, count]) =>
    Array.from({ length: count }, (_, i) => Number(start) + i * Number(stride)),
  );

/** The place of the latest step at or before one, or -1. @param {number[]} steps @param {number} step */
export const placeOf = (steps, step) => countUpTo(steps, step) - 1;

/** The step before or after one, which need not be in the list. At an end it stays.
 * @param {number[]} steps @param {number} step @param {number} by -1 or 1. */
export const neighbour = (steps, step, by) =>
  steps[by > 0 ? placeOf(steps, step) + 1 : placeOf(steps, step - 1)] ?? step;

/** @param {number} step */
export const stepText = (step) => `step ${step.toLocaleString("en")}`;
