// What a typed text means for a node. These are the rules of pgm_discrim.rows, whose patterns and words `rules` holds.

const anchored = (pattern) => new RegExp(`^(?:${pattern})$`);
const loosely = (text) => text.normalize("NFKC").trim().toLowerCase();
const quoted = (node, states) => states.map((state) => `“${node.words[state]}”`);

// The value of the one entry whose text is this, exactly or else but for letter case and padding.
export function lookUp(entries, text) {
  const exact = entries.find(([key]) => key === text);
  if (exact) return exact[1];
  const near = new Set(entries.filter(([key]) => loosely(key) === loosely(text)).map(([, value]) => value));
  return near.size === 1 ? [...near][0] : undefined;
}

function normalForm(text) {
  const withPowers = text.replace(/[⁰¹²³⁴⁵⁶⁷⁸⁹]+/g, "^$&");
  return loosely(withPowers).replaceAll("−", "-").replaceAll("’", "'").replace(/\s+/g, " ");
}

function unitKey(unit, rules) {
  const bare = unit.replace(/[ .]|^[x×*](?= ?10)/g, "");
  const key = bare.replaceAll("μ", "u").replaceAll("mcg", "ug");
  const singular = /^[a-z]{3,}$/.test(key) ? key.replace(/s$/, "") : key;
  return new Map(rules.unitSynonyms).get(singular) ?? singular;
}

// A lone point is the decimal mark, and so is the later of a point and a comma. Other marks group thousands.
function numberOf(numeral) {
  const digits = numeral.replace(/[ ']/g, "");
  const lastMark = Math.max(digits.lastIndexOf("."), digits.lastIndexOf(","));
  const isInteger = lastMark < 0 || digits.indexOf(digits[lastMark]) < lastMark;
  if (isInteger) return Number(digits.replace(/[.,]/g, ""));
  return Number(`${digits.slice(0, lastMark).replace(/[.,]/g, "")}.${digits.slice(lastMark + 1)}`);
}

function bandEnd(text) {
  const hasThousands = /^-?[1-9]\d{0,2}(,\d{3})+$/.test(text);
  return Number(text.replaceAll(",", hasThousands ? "" : "."));
}

// A span is an interval of numbers: { low, high, holdsLow, holdsHigh }. An open end is null, since JSON has no infinity.
const point = (number) => ({ low: number, high: number, holdsLow: true, holdsHigh: true });
const above = (low, holdsLow) => ({ low, high: null, holdsLow, holdsHigh: false });
const below = (high, holdsHigh) => ({ low: null, high, holdsLow: false, holdsHigh });

const endsBefore = (first, second) =>
  first.high !== null &&
  second.low !== null &&
  (first.high < second.low || (first.high === second.low && !(first.holdsHigh && second.holdsLow)));
const overlap = (first, second) => !endsBefore(first, second) && !endsBefore(second, first);
const areSame = (first, second) => ["low", "high", "holdsLow", "holdsHigh"].every((key) => first[key] === second[key]);

// A number or a limit as { span, number, unit, isLimit }; as { doubt } if it has two readings; or null.
function quantityOf(text, rules) {
  const match = anchored(rules.quantity).exec(text);
  if (!match) return null;
  const [, relation = "", sign, currency, numeral, space, unit = ""] = match;
  const isCode = /^[a-zμ]$/.test(unit) && !space && /^\d+$/.test(numeral) && !rules.attachedLetters.includes(unit);
  if (unit && (currency || isCode || rules.noUnits.includes(unit))) return null;
  if (anchored(rules.ambiguousNumeral).test(numeral)) {
    return { doubt: `may be ${numberOf(numeral)} or ${numeral.replace(",", "")}` };
  }
  const number = (sign === "-" ? -1 : 1) * numberOf(numeral);
  const holdsEnd = /[=≤≥]/.test(relation);
  let span = point(number);
  if (/[<≤]/.test(relation)) span = below(number, holdsEnd);
  if (/[>≥]/.test(relation)) span = above(number, holdsEnd);
  return { span, number, unit: unitKey(unit || currency, rules), isLimit: relation !== "" };
}

// A band such as "18 - 29" or "65 and over" as { span, unit, isLimit }, or null.
function bandOf(text, rules) {
  const withUnit = (span, unit = "") =>
    rules.noUnits.includes(unit) ? null : { span, unit: unitKey(unit, rules), isLimit: true };
  const between = anchored(rules.between).exec(text)?.groups;
  if (between) {
    const span = { ...point(bandEnd(between.low)), high: bandEnd(between.high) };
    return span.low < span.high ? withUnit(span, between.unit) : null;
  }
  for (const [pattern, isLow, isHeld] of rules.oneEnd) {
    const groups = anchored(pattern).exec(text)?.groups;
    if (groups) return withUnit((isLow ? above : below)(bandEnd(groups.end), isHeld), groups.unit);
  }
  return null;
}

const holds = (outer, inner) =>
  (outer.low === null || !overlap(below(outer.low, !outer.holdsLow), inner)) &&
  (outer.high === null || !overlap(above(outer.high, !outer.holdsHigh), inner));

// The states whose numbers meet a span. One that is exactly that span stands alone. Where some states have no numbers,
// or share them, a limit must lie within one.
function statesWithin(node, span, isLimit) {
  const { spans, isPartition } = node.numbers;
  const same = spans.filter((candidate) => areSame(candidate, span));
  if (same.length) return same.map(({ state }) => state);
  const met = spans.filter((candidate) => overlap(candidate, span));
  const isClear = !isLimit || isPartition || (met.length === 1 && holds(met[0], span));
  return isClear ? met.map(({ state }) => state) : [];
}

function doubtBetweenBands(node, number) {
  const { spans } = node.numbers;
  const lower = spans.filter((span) => endsBefore(span, point(number))).sort((a, b) => b.high - a.high)[0];
  const upper = spans.filter((span) => endsBefore(point(number), span)).sort((a, b) => a.low - b.low)[0];
  return lower && upper ? `lies between ${quoted(node, [lower.state, upper.state]).join(" and ")}` : undefined;
}

// "inf" or "-inf" as a quantity, for a node whose raw number counts; or null.
function infinityOf(node, text) {
  if (!node.numbers.hasTerm || !/^[+-]?inf(inity)?$/.test(text)) return null;
  const number = text.startsWith("-") ? -Number.MAX_VALUE : Number.MAX_VALUE;
  return { span: point(number), number, unit: "", isLimit: false };
}

// The number that a cell of one state gives to its node's term, if any. A limit counts as its number.
export function rawNumber(node, text, rules) {
  if (!node.numbers?.hasTerm) return undefined;
  return (infinityOf(node, normalForm(text)) ?? quantityOf(normalForm(text), rules))?.number;
}

function readNumbers(node, text, rules) {
  const measured = infinityOf(node, text) ?? quantityOf(text, rules) ?? bandOf(text, rules);
  if (!measured || measured.doubt) return { doubt: measured?.doubt };
  const { span, number, unit, isLimit } = measured;
  const { numbers } = node;
  if (!isLimit && numbers.missing.includes(number)) return { states: [] };
  if (!isLimit && numbers.suspectMarkers.includes(number)) return { doubt: "may be a number or mark a missing value" };
  if (unit && numbers.unit && unit !== numbers.unit)
    return { doubt: `is in ${unit}, and the model in ${numbers.unit}` };
  if (numbers.doubtfulUnits.includes(unit)) return { doubt: `is in ${unit}s, and the model may count years` };
  const states = statesWithin(node, span, isLimit);
  if (!states.length) return { doubt: isLimit ? undefined : doubtBetweenBands(node, number) };
  if (states.length > 1 && !isLimit) return { doubt: `lies in each of ${quoted(node, states).join(" and ")}` };
  const isFar = numbers.range !== null && (number < numbers.range.farBelow || number > numbers.range.farAbove);
  return { states, isMeasured: true, isFar, hasUncheckedUnit: Boolean(unit && !numbers.unit) };
}

function readOne(node, text, rules) {
  const state = lookUp(node.spellings, text);
  if (state !== undefined) return { states: state < 0 || state === node.blank ? [] : [state] };
  if (text.trim() === "None" && node.normal !== null) {
    return { doubt: `may be ${quoted(node, [node.normal])} or a missing value` };
  }
  if (rules.missingTexts.includes(text.trim())) return { states: [] };
  return node.numbers ? readNumbers(node, normalForm(text), rules) : {};
}

// `states` has those that the text allows: none for a missing value, and several for "mild|severe" or a wide limit.
// A refused text has no `states`, and a `doubt` if it has two readings. A number, a limit or a band `isMeasured`, and
// `isFar` if it lies far outside the training range. It `hasUncheckedUnit` if it names a unit and the model names none.
export function readCell(node, text, rules) {
  const cell = readOne(node, text, rules);
  if (cell.states || !text.includes("|")) return cell;
  const parts = text.split("|").map((part) => readOne(node, part, rules).states);
  return parts.every((states) => states?.length) ? { states: [...new Set(parts.flat())] } : {};
}
