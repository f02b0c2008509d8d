import assert from "node:assert/strict";
import { test } from "node:test";
import { extentOf, holds, scaleOf } from "#parameters/axis.js";
import { readRanges, writeRanges } from "#parameters/ranges.js";

const RATES = [0, 1e-5, 1e-4, 1e-3, 1e-2];
const kept = (range, values) => values.filter((value) => holds(range, value));

test("rates that include zero each have room and a label", () => {
  const { position, ticks, isLog } = scaleOf([...RATES, undefined]);
  const places = [undefined, ...RATES].map(position);
  assert.ok(isLog && places.every((place, at) => !at || place - places[at - 1] > 0.1));
  assert.equal(ticks.length, places.length);
});

test("a dragged range holds the values that lie in it", () => {
  const columns = [RATES, [0.99991, 0.99994, 0.99999], [1, 2, 3, null], ["a", "b", true], [7]];
  for (const values of columns) {
    const scale = scaleOf(values);
    for (const [low, high] of [
      [0, 1],
      [0, 0.05],
      [0.05, 0.7],
      [0.3, 1],
      [0.02, 0.04],
    ]) {
      const between = values.filter((x) => scale.position(x) >= low && scale.position(x) <= high);
      const stored = writeRanges(new Map([["x", scale.range(low, high)]]));
      assert.deepEqual(kept(readRanges(stored, () => values).get("x"), values), between);
    }
  }
});

test("a range keeps its values when the axis grows", () => {
  const [range, more] = [scaleOf([1, 2, 3]).range(0.4, 1), [1, 2, 3, 11]];
  assert.deepEqual(kept(range, more), [2, 3]);
  assert.ok(Math.abs(extentOf(scaleOf(more), range)[1] - 0.2) < 1e-9);
});

test("positions in an older link are those of the axis as it was drawn then", () => {
  const read = (text, values) => kept(readRanges(text, () => values).get("x"), values);
  assert.deepEqual(read('[["x",[0,0.3]]]', RATES), [0, 1e-5, 1e-4, 1e-3]);
  assert.deepEqual(read('[["x",[0.4,1]]]', ["sgd", null, "adam"]), ["sgd", null]);
});

test("a link that was cut short has no ranges", () => {
  for (const text of ['[["x",[0,', "7", '[["x",null]]', '[["x",["a","b"]]]']) {
    assert.equal(readRanges(text, () => RATES).size, 0);
  }
});

test("integers past 2**53 stay apart", () => {
  const { position } = scaleOf([2n ** 63n, 2n ** 63n + 1n]);
  assert.notEqual(position(2n ** 63n), position(2n ** 63n + 1n));
});

test("a number and the text that spells it have a place each", () => {
  const values = [1, "1", "a", undefined, "not set"];
  assert.equal(new Set(values.map(scaleOf(values).position)).size, values.length);
});
