import assert from "node:assert/strict";
import { test } from "node:test";
import { completions } from "#filter/completing.js";
import { matchingIds } from "#filter/match.js";
import { cases, outcome, table } from "./filter-cases.js";

for (const { filter, metric, mode, ...expected } of cases) {
  test(`filter ${filter}`, () => assert.deepEqual(outcome({ filter, metric, mode }), expected));
}

test("a metric that the file left out is an error, and never a missing value", () => {
  const columns = table.columns.filter(([name]) => !name.startsWith("loss."));
  const file = { judging: { table: { ...table, columns } } };
  assert.throws(() => matchingIds(file, { filter: "not loss.last > 1" }), { kind: "too_large" });
  assert.deepEqual([...matchingIds(file, { filter: "adam" })], ["a"]);
});

test("names and values are completed as a filter takes them", () => {
  const byId = new Map([["a", { params: { arch: "it's" }, status: "failed" }]]);
  const study = { allParams: ["arch", "top k"], metrics: ["val_acc"], byId };
  const offered = (text) => completions(text, study).options;
  assert.deepEqual(completions("lr < 1 and acc.ma", study), {
    start: 11,
    options: ["val_acc.max"],
  });
  assert.deepEqual(offered("top"), ["`top k`"]);
  assert.deepEqual(offered("arch == "), ["'it\\'s'"]);
  assert.deepEqual(offered("status in ['dead', f"), ["'failed'"]);
  for (const text of ["", "arch", "name == 'ar", "lr < 1 or"]) assert.deepEqual(offered(text), []);
});
