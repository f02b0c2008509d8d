// The grammar of filters: the twin of postprocess/where_syntax.py, for a report file.

const MAX_LENGTH = 4000;
const MAX_DEPTH = 32;
const MAX_PIECES = 12;
const LETTER = "[^\\s<>=!&|()\\[\\],'\"`]";
const WORD = `${LETTER}+(?:[&|]${LETTER}+)*`;
const TOKEN = new RegExp(
  [
    /(?<text>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")/.source,
    /(?<name>`(?:``|[^`])*`)/.source,
    /(?<sign>&&|\|\||!(?!=)|[<>=!]+|[&|()[\],])/.source,
    `(?<word>${WORD})`,
    "(?<unclosed>\\S)",
  ].join("|"),
  "gs",
);
const PIECE = new RegExp(` *(?:\\([^()]*\\)|\\[[^\\[\\]]*\\]|(${WORD}))`, "y");
const KEYWORDS = ["and", "or", "not", "in", "is"];
const COMPARATORS = ["not in", "is not", "==", "!=", "<", "<=", ">", ">=", "in", "is"];
const SYNONYMS = new Map(Object.entries({ "=": "==", "&&": "and", "||": "or", "!": "not" }));
const MISSPELT = new Map(
  Object.entries({
    "===": "==",
    "<>": "!=",
    "!==": "!=",
    "=<": "<=",
    "=>": ">=",
    "&": "and",
    "|": "or",
  }),
);

/**
 * @typedef {{start: number, end: number}} Place
 * @typedef {Place & {kind: string, text: string}} Term A `word`, a quoted `text` or a `name`.
 * @typedef {Place & {items: (Term | Items)[]}} Items
 * @typedef {{operands: (Term | Items)[], signs: string[]}} Chain
 * @typedef {{sign: string, parts: (Chain | Logic)[]}} Logic
 */

export class FilterError extends Error {
  /** @param {string} reason @param {Place} place */
  constructor(reason, { start, end }, kind = "invalid") {
    super(`Cannot use the filter: ${reason}`);
    this.reason = reason;
    this.start = start;
    this.end = end;
    this.kind = kind;
  }
}

/** A name as a filter takes it. @param {string} name */
export function written(name) {
  const isPlain = new RegExp(`^${LETTER}+$`).test(name) && !KEYWORDS.includes(name.toLowerCase());
  return isPlain && Number.isNaN(Number(name)) ? name : `\`${name.replaceAll("`", "``")}\``;
}

/**
 * @param {string} expression
 * @param {(word: string) => boolean} isColumn Whether a word such as `OR` is no keyword.
 * @param {(text: string) => boolean} isWhole Whether brackets or spaces are part of one name.
 * @returns {Term[]}
 */
function scan(expression, isColumn, isWhole) {
  /** @param {Term} word */
  function pasted(word) {
    let found = word;
    PIECE.lastIndex = word.end;
    for (let count = 0; count < MAX_PIECES; count++) {
      const piece = PIECE.exec(expression);
      if (!piece || KEYWORDS.includes((piece[1] ?? "").toLowerCase())) break;
      const text = expression.slice(word.start, PIECE.lastIndex);
      if (isWhole(text)) found = { ...word, text, end: PIECE.lastIndex };
    }
    return found;
  }

  /** @param {Term} token @returns {Term} */
  function read(token) {
    const { kind, text, start } = token;
    if (kind === "unclosed") {
      throw new FilterError(`the ${text} at character ${start + 1} is never closed.`, token);
    }
    if (kind === "text") return { ...token, text: text.slice(1, -1).replace(/\\([\\'"])/g, "$1") };
    if (kind === "name") return { ...token, text: text.slice(1, -1).replaceAll("``", "`") };
    if (MISSPELT.has(text)) {
      throw new FilterError(`write \`${MISSPELT.get(text)}\` instead of \`${text}\`.`, token);
    }
    if (kind === "sign") return { ...token, text: SYNONYMS.get(text) ?? text };
    const lower = text.toLowerCase();
    const isKeyword = KEYWORDS.includes(lower) && (text === lower || !isColumn(text));
    return isKeyword ? { ...token, kind: "sign", text: lower } : pasted(token);
  }

  const tokens = [];
  for (let position = 0; ; ) {
    TOKEN.lastIndex = position;
    const match = TOKEN.exec(expression);
    if (!match) return tokens;
    const [kind] = Object.entries(match.groups ?? {}).find(([, text]) => text) ?? [""];
    const token = read({ kind, text: match[0], start: match.index, end: TOKEN.lastIndex });
    tokens.push(token);
    position = token.end;
  }
}

/**
 * @param {string} expression
 * @param {(word: string) => boolean} isColumn
 * @param {(text: string) => boolean} isWhole
 * @returns {Chain | Logic}
 */
export function parse(expression, isColumn, isWhole) {
  const end = { kind: "end", text: "", start: expression.length, end: expression.length };
  if ([...expression].length > MAX_LENGTH) {
    throw new FilterError(`it is longer than ${MAX_LENGTH} characters.`, end);
  }
  const tokens = [...scan(expression, isColumn, isWhole), end];
  let [position, depth] = [0, 0];
  const next = () => tokens[position];
  const isAt = (/** @type {string} */ sign, ahead = 0) =>
    tokens[position + ahead]?.kind === "sign" && tokens[position + ahead].text === sign;

  /** @param {string} phrase */
  function take(phrase) {
    const signs = phrase.split(" ");
    const found = signs.every((sign, ahead) => isAt(sign, ahead));
    if (found) position += signs.length;
    return found;
  }

  /** @param {string} wanted */
  function expected(wanted) {
    const found = next() === end ? "the end" : `'${next().text}' at character ${next().start + 1}`;
    return new FilterError(`expected ${wanted} but found ${found}.`, next());
  }

  /** @template T @param {() => T} read */
  function nested(read) {
    if (++depth > MAX_DEPTH) {
      throw new FilterError(`it nests more than ${MAX_DEPTH} levels deep.`, next());
    }
    const found = read();
    depth--;
    return found;
  }

  /** @param {string} closing */
  function itemsUpTo(closing) {
    const items = [];
    while (!take(closing)) {
      items.push(operand());
      if (!take(",") && !isAt(closing)) throw expected(`\`,\` or \`${closing}\``);
    }
    return items;
  }

  /** @returns {Term | Items} */
  function operand() {
    const token = next();
    const closing = (take("[") && "]") || (take("(") && ")");
    if (closing) {
      const items = nested(() => itemsUpTo(closing));
      return { items, start: token.start, end: tokens[position - 1].end };
    }
    if (token.kind === "sign" || token === end) throw expected("a column or a value");
    position++;
    return token;
  }

  /** @returns {Chain | Logic} */
  function condition() {
    if (take("not")) return { sign: "not", parts: [nested(condition)] };
    if (take("(")) {
      const inner = nested(anyOf);
      if (!take(")")) throw expected("`)`");
      return inner;
    }
    /** @type {Chain} */
    const chain = { operands: [operand()], signs: [] };
    for (let sign = COMPARATORS.find(take); sign; sign = COMPARATORS.find(take)) {
      chain.signs.push(sign);
      chain.operands.push(operand());
    }
    return chain;
  }

  /** @returns {Logic} */
  function allOf() {
    const parts = [condition()];
    while (next() !== end && !isAt("or") && !isAt(")")) {
      take("and");
      parts.push(condition());
    }
    return { sign: "and", parts };
  }

  /** @returns {Logic} */
  function anyOf() {
    const parts = [allOf()];
    while (take("or")) parts.push(allOf());
    return { sign: "or", parts };
  }

  if (next() === end)
    throw new FilterError("it is empty. Write a condition such as lr < 0.1.", end);
  const tree = anyOf();
  if (next() !== end) throw new FilterError("a bracket is closed that was never opened.", next());
  return tree;
}
