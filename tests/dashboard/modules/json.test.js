import assert from "node:assert/strict";
import { test } from "node:test";
import { decode, own } from "#core/json.js";

test("numbers that JSON cannot hold come back whole", () => {
  const spelt = { rows: [{ $float: "nan" }, null, { seed: { $int: "9007199254740993" } }] };
  assert.deepEqual(decode(spelt), { rows: [Number.NaN, null, { seed: 9007199254740993n }] });
});

test("a user's key is never one that objects inherit", () => {
  assert.equal(own({}, "constructor"), undefined);
  assert.equal(own({ constructor: 1 }, "constructor"), 1);
});

test("a user's dictionary that only resembles a spelt number stays as it is", () => {
  const own = [{ $int: "many" }, { $int: 3 }, { $float: "constructor" }, { $float: "nan", b: 1 }];
  assert.deepEqual(decode(structuredClone(own)), own);
});
