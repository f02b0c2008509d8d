import assert from "node:assert/strict";
import { test } from "node:test";
import { patched } from "#workspace/changes.js";
import { sortColumn } from "#workspace/columns.js";
import { chooseLines } from "#workspace/lines.js";
import { itemsOf, outline } from "#workspace/outline.js";
import { readPins } from "#workspace/pins.js";
import { compileSearch } from "#workspace/search.js";

const items = (names) => names.map((name) => ({ name }));
const range = (count, name) => Array.from({ length: count }, (_, i) => name(i)).flat();

test("a search takes words, patterns and expressions", () => {
  const names = ["train/loss", "val/Loss", "grad/layer.1/norm", "grad/layer.12/max", "a[0] (x)"];
  for (const [search, places] of [
    ["", [0, 1, 2, 3, 4]],
    ["loss", [0, 1]],
    ["norm grad", [2]],
    ["loss -val", [0]],
    ["grad/*/max", [3]],
    ["*.?/*", [2]],
    ["/^(train|val)/", [0, 1]],
    ["a[0] (", [4]],
  ]) {
    assert.deepEqual(
      names.filter(compileSearch(search).matches),
      places.map((i) => names[i]),
      search,
    );
  }
  assert.ok(compileSearch("/(/").error);
});

test("the scores come before thousands of norms, which nest in natural order", () => {
  const norms = range(1000, (i) => ["q", "k", "v"].map((part) => `grad/layer.${i}/${part}`));
  const sections = outline(items([...norms, "lr", "train/loss", "val/acc"].sort()), [
    "val/acc",
    "train/loss",
  ]);
  assert.deepEqual(
    sections.map(({ key }) => key),
    ["val/", "train/", "", "grad/"],
  );
  const layers = sections[3].sections.map(({ title }) => title);
  assert.deepEqual(
    layers,
    range(1000, (i) => `layer.${i}`),
  );
});

test("every name is in exactly one section, and no two sections share a key", () => {
  let state = 3;
  const below = (count) => {
    state = (state * 48271) % 2147483647;
    return state % count;
  };
  const pieces = ["a", "b", "/", "/", ".", "1", "__proto__", " "];
  for (let round = 0; round < 60; round++) {
    const name = () => range(1 + below(8), () => pieces[below(pieces.length)]).join("");
    const names = [...new Set(range(1 + below(400), name))];
    const sections = outline(items(names), names.slice(0, 2));
    assert.deepEqual(
      sections
        .flatMap(itemsOf)
        .map((item) => item.name)
        .sort(),
      names.sort(),
    );
    const keysOf = (section) => [section.key, ...section.sections.flatMap(keysOf)];
    const keys = sections.flatMap(keysOf);
    assert.equal(new Set(keys).size, keys.length);
  }
});

test("pins that make no sense are passed over", () => {
  assert.deepEqual(readPins('["a", ["b", "c"], {"search": "d"}, 1, null, [2], {}]'), [
    "a",
    ["b", "c"],
    { search: "d" },
  ]);
  assert.deepEqual(readPins("val/loss"), ["val/loss"]);
});

test("a change keeps what it does not touch", () => {
  const before = { metrics: ["a"], trials: { x: { rows: 1 }, y: {}, z: {} } };
  const after = patched(before, {
    whole: { mode: "min" },
    entries: { trials: { x: { rows: 2 } } },
    removed: { trials: ["z"] },
  });
  assert.deepEqual(after, { metrics: ["a"], mode: "min", trials: { x: { rows: 2 }, y: {} } });
  assert.equal(after.trials.y, before.trials.y);
  assert.equal(before.trials.x.rows, 1);
});

test("the best few and those running get lines, unless some are selected", () => {
  const trials = range(9, (i) => ({
    trial_id: `t-${i}`,
    name: "same",
    status: i === 7 ? "running" : "completed",
  }));
  const study = {
    trials,
    byId: new Map(trials.map((t) => [t.trial_id, t])),
    selected: [],
    groups: null,
  };
  const labels = (address, changes) =>
    chooseLines(address, { ...study, ...changes }).map((line) => line.label);
  assert.deepEqual(
    labels({}),
    [0, 1, 2, 3, 4, 7].map((i) => `same ${i}`),
  );
  assert.deepEqual(labels({}, { selected: [trials[8]] }), ["same"]);
  assert.deepEqual(labels({ page: "compare", a: "t-6", b: "t-2" }), ["same 6", "same 2"]);
  assert.deepEqual(labels({ page: "trial", trial: "gone" }), []);
});

test("a bare name to sort by is the first column of that name", () => {
  const study = {
    metric: "loss",
    mode: "min",
    metrics: ["loss", "lr", "acc"],
    allParams: ["lr", "name"],
  };
  for (const [text, key] of [
    ["loss", "trial:score"],
    ["lr", "param:lr"],
    ["lr_", "last:lr"],
    ["name", "trial:name"],
    ["name_", "param:name"],
    ["acc", "last:acc"],
    ["max:acc", "max:acc"],
    ["started_at", "trial:started_at"],
    ["constructor", undefined],
  ]) {
    assert.equal(sortColumn(text, study)?.key, key, text);
  }
});
