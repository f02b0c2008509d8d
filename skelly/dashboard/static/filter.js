// The filter box's language: plain words and comparisons, joined by and, or, not and brackets.
(() => {
  "use strict";

  const TOKEN =
    /\s*(?:(<=|>=|==|!=|[<>=()[\],])|"([^"]*)"|'([^']*)'|`([^`]*)`|([^\s<>=!()[\],"'`]+))/y;
  const CONSTANTS = { true: true, false: false, none: null, null: null, nan: NaN, inf: Infinity };
  const FIELDS = ["trial_id", "name", "status", "started_at", "duration_s", "rows"];
  const STATS = ["last", "min", "max"];

  function constant(text) {
    const lower = text.toLowerCase();
    if (Object.hasOwn(CONSTANTS, lower)) return CONSTANTS[lower];
    return text.trim() === "" || Number.isNaN(Number(text)) ? text : Number(text);
  }

  function equals(value, text) {
    if (typeof value === "string") return value.toLowerCase() === text.toLowerCase();
    const wanted = constant(text);
    return (value ?? null) === wanted || Object.is(value, wanted);
  }

  const ordered = (holds) => (value, text) => {
    if (typeof value === "number") return holds(value, Number(constant(text) ?? NaN));
    return typeof value === "string" && typeof constant(text) === "string" && holds(value, text);
  };

  const COMPARISONS = {
    "==": equals,
    "=": equals,
    "!=": (value, text) => !equals(value, text),
    "<": ordered((a, b) => a < b),
    "<=": ordered((a, b) => a <= b),
    ">": ordered((a, b) => a > b),
    ">=": ordered((a, b) => a >= b),
  };

  function tokenize(text) {
    const tokens = [];
    TOKEN.lastIndex = 0;
    while (TOKEN.lastIndex < text.length) {
      const rest = text.slice(TOKEN.lastIndex).trim();
      const match = TOKEN.exec(text);
      if (!match) throw new SyntaxError(`Cannot read ${rest}. Is a quote left open?`);
      const [, symbol, double, single, ticked, word] = match;
      const keyword = /^(and|or|not|in)$/i.test(word) ? word.toLowerCase() : undefined;
      tokens.push({
        symbol: symbol ?? keyword,
        text: symbol ?? double ?? single ?? ticked ?? word,
      });
    }
    return tokens;
  }

  function column(name, { overview, metric, score }) {
    if (FIELDS.includes(name)) return (trial) => trial[name];
    const param = name.replace(/^param\./, "");
    if (overview.trials.some((trial) => Object.hasOwn(trial.params, param))) {
      return (trial) => Skelly.own(trial.params, param);
    }
    if (name === metric) return score;
    for (const known of overview.metrics) {
      const stat = name === known.name ? "last" : name.slice(known.name.length + 1);
      if (name === known.name || (name === `${known.name}.${stat}` && STATS.includes(stat))) {
        return (trial) => Skelly.own(trial.stats, known.name)?.[STATS.indexOf(stat)];
      }
    }
    const names = [...overview.params, ...overview.metrics.map((known) => known.name), "status"];
    throw new SyntaxError(`No column is named ${name}. Try ${names.slice(0, 8).join(", ")}.`);
  }

  const mentions =
    (word, { overview }) =>
    (trial) => {
      const flag = Skelly.own(trial.params, word);
      if (typeof flag === "boolean") return flag;
      const values = overview.params.map((name) => Skelly.own(trial.params, name) ?? "");
      return [trial.trial_id, trial.name ?? "", trial.status, ...trial.tags, ...values].some(
        (text) => String(text).toLowerCase().includes(word.toLowerCase()),
      );
    };

  /** Turn a filter into a test of a trial. Throws a SyntaxError that says what is wrong. */
  Skelly.compileFilter = (text, view) => {
    const tokens = tokenize(text.trim());
    const accept = (symbol) => tokens[0]?.symbol === symbol && tokens.shift();

    function fail(wanted) {
      const place = tokens.length ? `before ${tokens[0].text}` : "at the end";
      throw new SyntaxError(`Expected ${wanted} ${place}.`);
    }

    const word = () => (tokens.length && !tokens[0].symbol ? tokens.shift().text : fail("a value"));

    function membership(read) {
      if (!accept("[")) fail("[");
      const choices = [word()];
      while (accept(",")) choices.push(word());
      if (!accept("]")) fail("]");
      return (trial) => choices.some((choice) => equals(read(trial), choice));
    }

    const negate = (test) => (trial) => !test(trial);

    function term() {
      if (accept("not")) return negate(term());
      if (accept("(")) {
        const inner = anyOf();
        return accept(")") ? inner : fail(")");
      }
      const name = word();
      if (tokens[1]?.symbol === "in" && accept("not") && accept("in")) {
        return negate(membership(column(name, view)));
      }
      if (accept("in")) return membership(column(name, view));
      const compare = Skelly.own(COMPARISONS, tokens[0]?.symbol);
      if (!compare) return mentions(name, view);
      tokens.shift();
      const [read, operand] = [column(name, view), word()];
      return (trial) => compare(read(trial), operand);
    }

    function allOf() {
      const tests = [term()];
      while (tokens.length && !["or", ")"].includes(tokens[0].symbol)) {
        accept("and");
        tests.push(term());
      }
      return (trial) => tests.every((test) => test(trial));
    }

    function anyOf() {
      const tests = [allOf()];
      while (accept("or")) tests.push(allOf());
      return (trial) => tests.some((test) => test(trial));
    }

    if (!tokens.length) return () => true;
    const test = anyOf();
    if (tokens.length) throw new SyntaxError("A bracket is closed that was never opened.");
    return test;
  };
})();
