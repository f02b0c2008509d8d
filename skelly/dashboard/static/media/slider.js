// The step that all panels share. Each panel's slider stops at the steps that its own name has.
import { h } from "preact";
import { useEffect, useId } from "preact/hooks";
import { update, useAddress } from "#core/address.js";
import { Store, useStore } from "#core/store.js";
import { neighbour, placeOf, stepText } from "#media/steps.js";

const FRAME_MS = 450;
// Safari throws past 100 changes of the address in ten seconds, which a drag would make.
const SETTLE_MS = 120;

/** The slider that plays, if any. */
const playing = new Store("");
/** A step that is not in the address yet. Null is "the newest". */
const pending = new Store(/** @type {number | null | undefined} */ (undefined));
let settling = 0;

/** @param {number | null} step Null follows the newest. */
export function setStep(step) {
  pending.set(step);
  clearTimeout(settling);
  settling = setTimeout(() => {
    update({ step });
    pending.set(undefined);
  }, SETTLE_MS);
}

/** The step that was chosen, or null to follow the newest. */
export function useChosenStep() {
  const [text, moved] = [useAddress().step ?? "", useStore(pending)];
  if (moved !== undefined) return moved;
  return /^-?\d{1,15}$/.test(text) ? Number(text) : null;
}

/** @param {number[]} steps @param {number} step @param {number} by */
export function moveStep(steps, step, by) {
  playing.set("");
  setStep(neighbour(steps, step, by));
}

/** @param {{steps: number[], step: number, name: string, isBusy: boolean}} props */
export function StepSlider({ steps, step, name, isBusy }) {
  const id = useId();
  const isPlaying = useStore(playing) === id;
  const isFollowing = useChosenStep() === null;
  const next = neighbour(steps, step, 1);
  useEffect(() => {
    if (!isPlaying || isBusy) return; // No step is skipped because it was slow to load.
    const timer = setTimeout(() => (next === step ? playing.set("") : setStep(next)), FRAME_MS);
    return () => clearTimeout(timer);
  }, [isPlaying, isBusy, next, step]);
  useEffect(() => () => void (playing.value === id && playing.set("")), [id]);
  const play = () => {
    if (!isPlaying && next === step) setStep(steps[0]);
    playing.set(isPlaying ? "" : id);
  };
  const reading = h("output", null, stepText(step));
  if (steps.length < 2 && isFollowing) return h("div", { class: "step-slider" }, reading);
  return h(
    "div",
    { class: "step-slider" },
    h(
      "button",
      {
        type: "button",
        class: "small quiet",
        "aria-label": isPlaying ? "Pause" : "Play",
        onClick: play,
      },
      h(
        "svg",
        { viewBox: "0 0 10 10", width: 10, height: 10, fill: "currentColor" },
        h("path", { d: isPlaying ? "M1 0h3v10H1zM6 0h3v10H6z" : "M1 0l9 5l-9 5z" }),
      ),
    ),
    h("input", {
      type: "range",
      max: steps.length - 1,
      value: Math.max(0, placeOf(steps, step)),
      "aria-label": `Step of ${name}`,
      "aria-valuetext": stepText(step),
      onInput: (/** @type {any} */ event) => {
        playing.set("");
        setStep(steps[event.target.valueAsNumber]);
      },
      // The shared step may lie between two stops, where the browser would skip one.
      onKeyDown: (/** @type {KeyboardEvent} */ event) => {
        const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (!by || event.altKey || event.metaKey) return;
        event.preventDefault();
        event.stopPropagation();
        moveStep(steps, step, by);
      },
    }),
    reading,
    h(
      "button",
      {
        type: "button",
        class: "small",
        title: "Follow the newest step",
        "aria-pressed": isFollowing,
        onClick: () => {
          playing.set("");
          setStep(isFollowing ? step : null);
        },
      },
      "Latest",
    ),
  );
}
