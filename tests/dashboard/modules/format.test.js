import assert from "node:assert/strict";
import { test } from "node:test";
import {
  describe,
  describing,
  digitsToTellApart,
  exact,
  format,
  measurement,
  shorten,
  sorted,
} from "#core/format.js";
import { ColorSlots, colorOf } from "#core/theme.js";

/** The same numbers from 0 to 1 on each run. */
function seeded(seed) {
  let state = seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

test("values read as they are", () => {
  for (const [value, text] of [
    [0.99996, "0.99996"],
    [99.9996, "99.9996"],
    [0.123456, "0.1235"],
    [12345.678, "12345.7"],
    [3e-5, "3e-5"],
    [2 ** 53 - 1, "9007199254740991"],
    [9007199254740993n, "9007199254740993"],
    [[64, 9007199254740993n, null], "[64, 9007199254740993, None]"],
    [Number.NaN, "NaN"],
    [-Infinity, "-∞"],
    [null, "–"],
  ]) {
    assert.equal(format(value), text);
  }
  assert.equal(measurement(0.99996), "0.99996");
  assert.equal(measurement(0.5), "0.5000");
  assert.equal(exact(0.1 + 0.2), "0.30000000000000004");
  assert.equal(
    describe({ layers: [64, 64], lr: 0.1, decay: null }),
    "layers=[64, 64] lr=0.1 decay=None",
  );
});

test("a fraction never reads as a whole number, and stays close", () => {
  const random = seeded(1);
  for (let i = 0; i < 2000; i++) {
    const value = Math.round(10 ** (random() * 6)) + (random() - 0.5) * 10 ** (-random() * 8);
    const read = Number(measurement(value));
    assert.equal(Number.isInteger(read), Number.isInteger(value), `${value}`);
    assert.ok(Math.abs(read / value - 1) < 1e-3, `${value}`);
  }
});

test("close scores get the digits that tell them apart", () => {
  assert.equal(digitsToTellApart([0.91231, 0.91234, 0.5, 0.5, null]), 5);
});

test("names that are cut still differ", () => {
  const random = seeded(2);
  const pick = (...words) => words[Math.floor(random() * words.length)];
  const filler = "a-long-stretch-that-all-share";
  const names = Array.from({ length: 300 }, () =>
    [
      pick("vit", "gpt", "😀"),
      filler,
      pick("adam", "adamw", "sgd"),
      filler,
      pick("s1", "s2", "s10"),
    ].join("-"),
  );
  const cut = shorten(names, 24);
  assert.equal(new Set(cut).size, new Set(names).size);
  assert.ok(cut.every((text) => [...text].length <= 24 && !/\p{Surrogate}/u.test(text)));
  assert.deepEqual(shorten(["short", "x".repeat(40)], 10), ["short", `${"x".repeat(9)}…`]);
});

test("sorting is natural, exact for large integers, and puts gaps last", () => {
  const values = [null, "layer.10", 9007199254740993n, Number.NaN, "layer.2", 2 ** 53, -1];
  const same = (value) => value;
  assert.deepEqual(sorted(values, same), [
    -1,
    2 ** 53,
    9007199254740993n,
    "layer.2",
    "layer.10",
    null,
    Number.NaN,
  ]);
  assert.deepEqual(sorted([1, null, 2], same, true), [2, 1, null]);
});

test("lines drawn together differ in colour, and each keeps its own", () => {
  const slots = new ColorSlots();
  assert.deepEqual(slots.assign(["a", "b", "c"]), [0, 1, 2]);
  assert.deepEqual(slots.assign(["d", "c", "b"]), [0, 2, 1]);
  assert.deepEqual(slots.assign(["a", "d", "c"]), [1, 0, 2]);
  for (const theme of ["light", "dark"]) {
    const colors = Array.from({ length: 50 }, (_, slot) => colorOf(slot, theme));
    assert.equal(new Set(colors).size, 50);
    assert.ok(colors.every((color) => /^#[0-9a-f]{6}$/.test(color)));
  }
});

test("parameters that differ read differently", () => {
  const values = [0.1000001, 0.1000002, 1, "1", null, "None", true, "true", [1], ["1"], "[1]", ""];
  const all = [...values, [0.2000001], [0.2000002]].map((k) => ({ k, lr: 1 / 3 }));
  const texts = all.map(describing(all));
  assert.equal(new Set(texts).size, all.length);
  assert.equal(texts[2], "k=1 lr=0.333333");
  assert.equal(describe({ opt: "adam", lr: 1e9, n: 123456789 }), "opt=adam lr=1e+9 n=123456789");
});
