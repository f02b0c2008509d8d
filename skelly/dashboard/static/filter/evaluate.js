// What a filter means: the twin of postprocess/where.py, for a report file.
// tests/postprocess/where_cases.json holds the two together.
import { FilterError, parse } from "#filter/syntax.js";
import { equal, isIn, isTrue, moment, order, Unquoted } from "#filter/values.js";

/**
 * @typedef {import("#filter/syntax.js").Term} Term
 * @typedef {import("#filter/syntax.js").Items} Items
 * @typedef {import("#filter/syntax.js").Chain} Chain
 * @typedef {import("#filter/syntax.js").Logic} Logic
 *
 * @typedef {object} Table
 * @property {Set<string>} names
 * @property {string[]} params
 * @property {string[][]} texts For each trial, where a word is searched for, in lower case.
 * @property {(column: string) => unknown[] | undefined} values Undefined if they were left out.
 * @property {(metric: string) => string} statistic What a metric's bare name stands for.
 *
 * @typedef {{kind: string, text: string, start: number, end: number}} Note
 *
 * @typedef {object} Operand
 * @property {Term | Items} node
 * @property {unknown[]} values One for each trial.
 * @property {string} [column]
 * @property {boolean} [isUnquoted]
 * @property {Operand[]} [items]
 */

const STATUSES = ["running", "completed", "failed", "interrupted", "pruned", "dead"];
const NUMBER = /^[-+]?(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?$/;
const SHORTEST_WORD = 3;
const CONSTANTS = new Map(
  Object.entries({
    true: true,
    false: false,
    none: null,
    null: null,
    nan: Number.NaN,
    inf: Infinity,
    "-inf": -Infinity,
    infinity: Infinity,
    "-infinity": -Infinity,
  }),
);
/** @type {Record<string, (order: number) => boolean>} */
const ORDERINGS = {
  "<": (x) => x < 0,
  "<=": (x) => x <= 0,
  ">": (x) => x > 0,
  ">=": (x) => x >= 0,
};

/** @param {string} text */
const numberIn = (text) => (/[.eE]/.test(text) ? Number : BigInt)(text.replaceAll("_", ""));

/** @param {Operand} operand @returns {(Operand & {node: Term})[]} */
const leaves = (operand) => operand.items?.flatMap(leaves) ?? [/** @type {any} */ (operand)];

/** @param {Operand} operand */
const hasColumn = (operand) => leaves(operand).some((leaf) => leaf.column !== undefined);

/** A part of a name, or that name with one letter wrong or added. @param {string} word @param {string} name */
function isSlip(word, name) {
  const cuts = Array.from(word, (_, at) => [word.slice(0, at), word.slice(at + 1)]);
  const isNear = cuts.some(([a, b]) => name === a + b || name === a + name.charAt(a.length) + b);
  return isNear || name.includes(word);
}

class Evaluation {
  /** @type {Map<string, Note>} */
  notes = new Map();

  /** @param {string} expression @param {Table} table */
  constructor(expression, table) {
    this.expression = expression;
    this.table = table;
    this.knownTexts = new Set([...table.texts.flat(), ...STATUSES]);
  }

  /** @param {string} text */
  isWhole(text) {
    if (this.ownColumn(text) !== undefined || this.isMetric(text)) return true;
    return /[([]/.test(text) && this.knownTexts.has(text.toLowerCase());
  }

  /** @param {string} name */
  isMetric(name) {
    return this.table.names.has(`${name}.last`);
  }

  /** @param {string} name */
  ownColumn(name) {
    if (this.table.names.has(name)) return name;
    return this.table.params.find((param) => param === name.replace(/^param\./, ""));
  }

  /** @param {string} column @param {Term} term */
  values(column, term) {
    const values = this.table.values(column);
    if (values) return values;
    const reason = `to stay small, this file leaves out '${column}'. skelly ui has it.`;
    throw new FilterError(reason, term, "too_large");
  }

  /** @param {unknown} value */
  everywhere(value) {
    return this.table.texts.map(() => value);
  }

  /** @param {boolean[][]} parts @param {"every" | "some"} how */
  joined(parts, how) {
    return this.table.texts.map((_, at) => parts[how]((part) => part[at]));
  }

  /** @param {Chain | Logic} node @returns {boolean[]} */
  passes(node) {
    if ("signs" in node) return node.signs.length ? this.chain(node) : this.alone(node.operands[0]);
    const parts = node.parts.map((part) => this.passes(part));
    if (node.sign === "not") return parts[0].map((passes) => !passes);
    return this.joined(parts, node.sign === "and" ? "every" : "some");
  }

  /** @param {Term | Items} node */
  alone(node) {
    if ("items" in node) {
      const operand = this.operand(node);
      this.requireColumn([operand]);
      const unknown = leaves(operand).find((leaf) => leaf.isUnquoted);
      if (unknown) throw this.unknownColumn(unknown.node);
      return operand.values.map(isTrue);
    }
    const column = this.ownColumn(node.text);
    if (column === undefined || (node.kind === "word" && NUMBER.test(node.text))) {
      return this.search(node);
    }
    const values = this.values(column, node);
    const isFlag = node.kind !== "text" || values.some((value) => typeof value === "boolean");
    return isFlag ? values.map(isTrue) : this.search(node);
  }

  /** @param {Term} term */
  search(term) {
    if (term.kind === "word" && /^[-+*/%]+$/.test(term.text)) {
      throw new FilterError(`there is no arithmetic, such as '${term.text}'.`, term);
    }
    const word = term.text.toLowerCase();
    const found = this.table.texts.map((texts) => texts.some((text) => text.includes(word)));
    if (!found.includes(true) && !this.knownTexts.has(word)) {
      const text = `there is no column '${term.text}', and no trial has that word.`;
      this.note("unknown_word", `${text}${this.ofDiverged(term) ?? this.hint(term.text)}`, term);
    } else if (!word || (term.kind !== "text" && this.isVague(word))) {
      const text = `'${term.text}' is no column. To search for it as a word, quote it.`;
      this.note("vague_word", text, term);
    }
    return found;
  }

  /** @param {string} word */
  isVague(word) {
    if (NUMBER.test(word) || CONSTANTS.has(word) || [...word].length < SHORTEST_WORD) return true;
    const isNear = this.table.params.some((name) => isSlip(word, name.toLowerCase()));
    return isNear && !this.knownTexts.has(word);
  }

  /** @param {Chain} chain */
  chain({ operands: [first, ...others], signs }) {
    const operands = [this.operand(first)];
    for (const node of others) {
      const { column, values } = operands[operands.length - 1];
      const hasText = values.some((value) => typeof value === "string");
      operands.push(this.operand(node, column !== undefined && hasText));
    }
    if ("text" in first && !operands.some(hasColumn)) {
      operands[0] = this.column(first) ?? operands[0];
    }
    this.requireColumn(operands);
    const links = signs.map((sign, at) => this.link(operands[at], sign, operands[at + 1]));
    return this.joined(links, "every");
  }

  /** @param {Term | Items} node @returns {Operand} */
  operand(node, isBesideText = false) {
    if ("items" in node) {
      const items = node.items.map((item) => this.operand(item, isBesideText));
      const values = this.table.texts.map((_, at) => items.map((item) => item.values[at]));
      return { node, values, items };
    }
    const { kind, text } = node;
    const constant = (/** @type {unknown} */ value) => ({ node, values: this.everywhere(value) });
    if (kind === "text") return constant(text);
    if (kind === "word" && NUMBER.test(text)) return constant(numberIn(text));
    if (this.constant(node) !== undefined) return constant(this.constant(node));
    const column = isBesideText && !this.table.names.has(text) ? null : this.column(node);
    return column ?? { ...constant(new Unquoted(text)), isUnquoted: true };
  }

  /** @param {Term | Items} node */
  constant(node) {
    if ("items" in node || node.kind !== "word" || this.table.names.has(node.text)) return;
    return CONSTANTS.get(node.text.toLowerCase());
  }

  /** @param {Term} term @returns {Operand | null} */
  column(term) {
    let column = this.ownColumn(term.text);
    if (column === undefined && this.isMetric(term.text)) {
      column = `${term.text}.${this.table.statistic(term.text)}`;
      this.note("statistic", `${term.text} is read as ${column}.`, term);
    }
    if (column === undefined) return null;
    const values = this.values(column, term);
    return { node: term, values: column === "started_at" ? values.map(moment) : values, column };
  }

  /** @param {Operand[]} operands */
  requireColumn(operands) {
    if (operands.some(hasColumn)) return;
    const unknown = operands.flatMap(leaves).find((leaf) => leaf.isUnquoted);
    if (unknown) throw this.unknownColumn(unknown.node);
    const reason = "a condition names no column. Quotes make text; odd names go in `backticks`.";
    throw new FilterError(reason, operands[0].node);
  }

  /** @param {Operand} left @param {string} sign @param {Operand} right */
  link(left, sign, right) {
    const isNone = this.constant(right.node) === null;
    if (sign.startsWith("is") && !isNone) {
      throw new FilterError("`is` goes only with None. Compare with `==` or `!=`.", right.node);
    }
    const both = [left, right];
    if (both.flatMap(leaves).some((leaf) => leaf.isUnquoted)) this.requireColumn(both);
    const isMembership = sign.endsWith("in");
    if (isMembership && right.items) for (const item of right.items) this.check(left, "==", item);
    else this.check(left, isMembership ? "in" : sign, right);
    const isNegated = ["!=", "not in", "is not"].includes(sign);
    return left.values.map((value, at) => {
      const other = right.values[at];
      if (sign in ORDERINGS) return ORDERINGS[sign](order(value, other));
      if (isMembership) return isIn(value, other) !== isNegated;
      return (isNone ? value === null : equal(value, other)) !== isNegated;
    });
  }

  /** @param {Operand} left @param {string} sign @param {Operand} right */
  check(left, sign, right) {
    const test = sign === "in" ? isIn : equal;
    const isBorneOut = () => left.values.some((value, at) => test(value, right.values[at]));
    for (const [own, other] of [
      [right, left],
      [left, right],
    ]) {
      const term = "text" in own.node && sign !== "in" ? own.node : null;
      if (term && other.column === "started_at") {
        this.checkDate(own, term);
        continue;
      }
      const isOfStatus = other.column === "status" && own.column === undefined;
      if (term && isOfStatus && !(sign in ORDERINGS) && this.checkStatus(own, term)) continue;
      for (const { node } of leaves(own).filter((leaf) => leaf.isUnquoted)) {
        const isStatus = other.column === "status" && STATUSES.includes(node.text.toLowerCase());
        if (isStatus || isBorneOut()) continue;
        const text = `there is no column '${node.text}', and no trial has that in ${other.column ?? "those"}.`;
        this.note("unknown_value", `${text} If it is text, quote it.`, node);
      }
      if (term && own === right && !(sign in ORDERINGS)) this.checkSpelling(own, term, other);
    }
  }

  /** Note text that no status equals, and say whether this was such. @param {Operand} operand @param {Term} term */
  checkStatus({ values, isUnquoted }, term) {
    const isText = isUnquoted || typeof values[0] === "string";
    if (!isText || STATUSES.includes(term.text.toLowerCase())) return false;
    const hint = this.ofDiverged(term) ?? ` A status is one of ${STATUSES.join(", ")}.`;
    const kind = isUnquoted ? "unknown_value" : "no_status";
    this.note(kind, `'${term.text}' is no status.${hint}`, term);
    return true;
  }

  /** Pages show "diverged" in the place of a status. @param {Term} term */
  ofDiverged(term) {
    if (term.text.toLowerCase() !== "diverged") return null;
    const lasts = [...this.table.names].filter((name) => name.endsWith(".last"));
    /** @param {unknown} value */
    const isLost = (value) => typeof value === "number" && !Number.isFinite(value);
    lasts.sort((a, b) => a.length - b.length);
    const name = lasts.find((each) => this.table.values(each)?.some(isLost));
    if (!name) return " No last value that this file holds is NaN or infinite.";
    const column = /^[A-Za-z_][\w.]*$/.test(name) ? name : `\`${name}\``;
    return ` For the trials that diverged, write ${column} in [nan, inf, -inf].`;
  }

  /** @param {Operand} operand @param {Term} term */
  checkDate({ column, values: [value = null], isUnquoted }, term) {
    if (column !== undefined || value === null || moment(value)) return;
    const text = `'${term.text}' is no date. Write one as 2025-03-01 or 2025-03-01T14:30.`;
    this.note(isUnquoted ? "unknown_value" : "no_date", text, term);
  }

  /** @param {Operand} operand @param {Term} term @param {Operand} other */
  checkSpelling(operand, term, other) {
    const number = NUMBER.test(term.text) ? numberIn(term.text) : null;
    const missed = other.values.find((value, at) => {
      const isText = typeof value === "string" && value.toLowerCase() === term.text.toLowerCase();
      return (isText || equal(number, value)) && !equal(operand.values[at], value);
    });
    if (missed === undefined || !other.column) return;
    const shown = typeof missed === "string" ? `'${missed}'` : missed;
    const text = `${this.expression.slice(term.start, term.end)} does not match the trials whose ${other.column} is ${shown}.`;
    this.note("spelling", `${text} For those, write ${shown}.`, term);
  }

  /** @param {string} word */
  hint(word) {
    const near = [...this.table.names].filter((name) =>
      isSlip(word.toLowerCase(), name.toLowerCase()),
    );
    return near.length ? ` Did you mean '${near.slice(0, 4).join("' or '")}'?` : "";
  }

  /** @param {Term} term */
  unknownColumn(term) {
    const reason = `there is no column '${term.text}'.${this.hint(term.text)}`;
    return new FilterError(reason, term, "unknown_name");
  }

  /** @param {string} kind @param {string} text @param {Term} term */
  note(kind, text, { start, end }) {
    this.notes.set(`${start} ${text}`, { kind, text, start, end });
  }
}

/** Test each trial. Throws a FilterError. @param {string} expression @param {Table} table */
export function evaluate(expression, table) {
  const evaluation = new Evaluation(expression, table);
  const isColumn = (/** @type {string} */ word) => table.names.has(word);
  const passes = evaluation.passes(parse(expression, isColumn, (text) => evaluation.isWhole(text)));
  return { passes, notes: [...evaluation.notes.values()] };
}
