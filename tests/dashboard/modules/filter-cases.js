// The cases that tests/postprocess/test_where.py holds Python to.
import { readFileSync } from "node:fs";
import { decode } from "#core/json.js";
import { evaluate } from "#filter/evaluate.js";
import { tableOf } from "#filter/match.js";
import { FilterError } from "#filter/syntax.js";

const file = new URL("../../postprocess/where_cases.json", import.meta.url);
export const { table, cases } = decode(JSON.parse(readFileSync(file, "utf8")));

export function outcome({ filter, metric, mode }) {
  try {
    const { passes, notes } = evaluate(filter, tableOf(table, { metric, mode }));
    const keeps = [..."abcd"].filter((_, at) => passes[at]).join("");
    return notes.length ? { keeps, notes: notes.map((note) => note.kind) } : { keeps };
  } catch (error) {
    if (!(error instanceof FilterError)) throw error;
    return { error: error.kind, at: filter.slice(error.start, error.end) };
  }
}
