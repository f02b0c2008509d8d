import assert from "node:assert/strict";
import { test } from "node:test";
import { rangeOf, spread } from "#media/bins.js";
import { itemIn, ordered, textOf } from "#media/rows.js";
import { neighbour, unpack } from "#media/steps.js";
import { errorLine } from "#trial/records.js";
import { arrange } from "#trial/series.js";

test("a step between two stops moves to the nearer on each side", () => {
  const steps = unpack([[10, 10, 3]]);
  const moves = (step) => [-1, 1].map((by) => neighbour(steps, step, by));
  assert.deepEqual([15, 10, 30, 99].flatMap(moves), [10, 20, 10, 20, 20, 30, 30, 99]);
});

test("unequal bins keep their counts on a common axis", () => {
  assert.deepEqual([...spread([0, 1, 4], [2, 6], [0, 4], 2)], [4, 4]);
  assert.deepEqual([...spread([4, 4], [5], [0, 4], 2)], [0, 5]);
  assert.deepEqual([...spread([-1.7e308, 1.7e308], [2], rangeOf([-1.7e308, 1.7e308]), 2)], [1, 1]);
});

test("rows sort and read as they do on the server", () => {
  const cells = ["b", 10, null, "A", 9.5, 2n ** 70n];
  const by = (descending) => ordered(cells, (cell) => cell, descending);
  assert.deepEqual(by(false), [9.5, 10, 2n ** 70n, "A", "b", null]);
  assert.deepEqual(by(true), [2n ** 70n, 10, 9.5, "b", "A", null]);
  assert.equal(textOf([1e-7, 0.5, -Infinity]), "1e-07\n0.5\n-inf");
});

test("a cell that only looks like media is not", () => {
  assert.equal(itemIn({ $media: { kind: "image", file: "../api/version" } }), undefined);
  assert.equal(itemIn({ $media: { kind: "script", file: "ab.js" } }), undefined);
});

test("images are a series by the number that runs longest", () => {
  const names = [1, 2, 3, 10].flatMap((epoch) => [0, 1].map((n) => `e${epoch}/s${n}.png`));
  const { pictures, others } = arrange([...names, "v2.png", "a1.txt"].map((name) => ({ name })));
  const found = pictures.map(({ title, files }) => `${title} ${files.length}`);
  assert.deepEqual(found, ["e#/s0.png 4", "e#/s1.png 4", "v2.png 1"]);
  assert.equal(others.length, 1);
});

test("the error line is that of the last exception, whatever follows it", () => {
  const frame = 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\n';
  assert.equal(errorLine(`${frame}KeyError: 1\n\n${frame}OSError: full\nhint\n`), "OSError: full");
  assert.equal(errorLine("SIGTERM"), "SIGTERM");
});
