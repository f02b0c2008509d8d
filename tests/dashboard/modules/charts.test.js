import assert from "node:assert/strict";
import { test } from "node:test";
import { quartiles, smooth } from "#charts/arithmetic.js";
import { nearest, yRangeOf } from "#charts/layers.js";
import { pensFor } from "#charts/legend.js";
import { packed, stretchesOf } from "#charts/reply.js";
import { linearTicks, logTicks, tickText } from "#charts/ticks.js";

const whole = (mean, first = [...mean.keys()]) =>
  stretchesOf({ stretches: { first, mean }, inherited: [0, 0] });

const fit = (mean, { isLog = false, ignores = false, xRange = [0, mean.length] } = {}) =>
  yRangeOf({ layers: [{ stretches: whole(mean) }], backdrop: null, isLog, xRange }, ignores);

test("stretches survive being packed", () => {
  const stretches = whole([1, null, 3]).map((each, i) => ({ ...each, isInherited: i < 2 }));
  assert.deepEqual(stretchesOf(packed(stretches)), stretches);
});

test("smoothing a stretch is smoothing as many values at its mean", () => {
  const values = smooth(whole([9, ...Array(500).fill(1)]), 0.9).slice(1);
  const [, stretch] = smooth([...whole([9]), { ...whole([1])[0], count: 500 }], 0.9);
  const mean = values.reduce((sum, { smoothed }) => sum + smoothed, 0) / 500;
  assert.ok(Math.abs(stretch.smoothed - mean) < 1e-9);
});

test("quartiles interpolate a trial that logged elsewhere, and never extend it", () => {
  const found = quartiles([whole([0, 8], [0, 4]), whole([2, 4, 18], [1, 2, 9])], "mean", 30);
  assert.deepEqual(found.trials, [1, 2, 2, 2, 1]);
  assert.deepEqual(found.median, [0, 2, 4, 8, 18]);
});

test("an outlier at the start is left off only when asked, and then that is said", () => {
  const loss = [1e6, 5, 4, 3, 2, 1];
  assert.ok(fit(loss).yRange[1] > 1e6 && !fit(loss).isCut);
  const { yRange, isCut } = fit(loss, { ignores: true });
  assert.ok(yRange[0] < 1 && yRange[1] > 5 && yRange[1] < 6 && isCut);
});

test("lines that blow up are outliers as a whole, but a larger metric is not", () => {
  const sound = { stretches: whole([2.3, 2, 1, 0.5, 0.4]) };
  const wild = { stretches: whole([2.3, 1e5, 1e12, 1e18, 2e22]) };
  for (const isLog of [false, true]) {
    const top = (...layers) =>
      yRangeOf({ layers, backdrop: null, isLog, xRange: [0, 4] }, true).yRange[1];
    assert.ok(top(sound, wild) < 3 && top(sound, wild, wild) < 3);
    assert.ok(top(wild) > 20 && top(sound, { ...wild, metric: "tokens" }) > 20);
  }
});

test("colour goes to the metrics where dashes could not tell them apart", () => {
  assert.deepEqual(
    [pensFor(2, 1), pensFor(2, 3), pensFor(24, 3), pensFor(24, 8)].map((p) => [
      p.colorsMetrics,
      p.repeats,
    ]),
    [
      [true, false],
      [false, false],
      [true, false],
      [true, true],
    ],
  );
});

test("a zoom between two points fits the line that crosses it", () => {
  const { yRange } = fit([0, 100], { xRange: [0.4, 0.6] });
  assert.ok(yRange[0] > 35 && yRange[0] < 40 && yRange[1] > 60 && yRange[1] < 65);
});

test("a log scale has a range even with nothing on it", () => {
  assert.deepEqual(fit([0, -1], { isLog: true }), {
    yRange: [0, 1],
    isEmpty: true,
    isCut: false,
    blown: [],
  });
});

test("the pointer's height chooses between the passes of a line that turns back", () => {
  const stretches = whole([1, 1, 5], [0, 10, 0.1]);
  assert.equal(nearest(stretches, 0, ({ mean }) => mean - 5).mean, 5);
  assert.equal(nearest(stretches, 0).mean, 1);
});

test("ticks that differ read differently", () => {
  for (const [low, high] of [
    [0.99995, 1.00001],
    [1e9, 1e9 + 5],
    [123_400, 123_900],
    [-3e-9, 4e-9],
  ]) {
    const texts = linearTicks(low, high, 6).map(tickText);
    assert.ok(texts.length > 1 && new Set(texts).size === texts.length, texts.join());
  }
  assert.deepEqual(logTicks(-3.2, 0.1), [-3, -2, -1, 0]);
});
