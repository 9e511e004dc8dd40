// The case that the page shows. The address is its only state, so links, Reload and Back all work.

import { fragmentOf, readFragment } from "./address.js";
import { rawNumber, readCell } from "./cells.js";
import { model, pair, wordsOf } from "./words.js";

const STATES_NAMED = 4; // A message lists a node's states if there are no more than this.
const WHOLE_NUMBER = /^-?\d+$/;
// The numbers with a single bin, such as those of a function that has seen no data.
const ofUnknownSpread = model.nodes.filter((node) => node.numbers?.hasTerm && node.states.length === 1);
let editedNode = null; // The node whose control is in use. All its keys make one step in the history.

export const read = (node, text) => readCell(node, text, model.rules);

export function endEdit() {
  editedNode = null;
}

// Puts the case in the address after `change` has been made to it. A part that names no node is dropped.
function changeCase(change, node = null) {
  const shown = readFragment(location.hash, model);
  change(shown);
  const fragment = fragmentOf(shown);
  if (fragment !== (location.hash || "#")) {
    const isSameEdit = node !== null && node === editedNode;
    history[isSameEdit ? "replaceState" : "pushState"](null, "", fragment);
    editedNode = node;
  }
  window.dispatchEvent(new Event("casechange"));
}

export function enter(node, text) {
  changeCase(({ texts, unavailable }) => {
    unavailable.delete(node);
    if (text === "") texts.delete(node);
    else texts.set(node, text);
  }, node);
}

export function clearNode(node) {
  endEdit();
  enter(node, "");
  endEdit();
}

export const markUnavailable = (node) => changeCase(({ unavailable }) => unavailable.add(node));

export function dropUnreadable() {
  changeCase(({ texts }) => {
    for (const [node, text] of texts) if (!read(node, text).states) texts.delete(node);
  });
}

export function clearCase() {
  changeCase(({ texts, unavailable }) => {
    texts.clear();
    unavailable.clear();
  });
}

// A node with a default state has it until the case gives another.
export const isAssumed = (node, texts) =>
  node.assumed !== null && !(texts.has(node) && read(node, texts.get(node)).states?.length);

export function findingName(node, texts, findings) {
  const text = texts.get(node);
  if (isAssumed(node, texts)) return `${pair(node, node.words[node.assumed])} (assumed)`;
  return pair(node, read(node, text).isMeasured ? text : wordsOf(node, findings.get(node.variable)));
}

// After a number that fits no one band, typing another is no way out.
function whatToType(node, refusedText) {
  if (!node.numbers?.hasIntervals || (!node.numbers.hasTerm && WHOLE_NUMBER.test(refusedText))) {
    return node.words.length > STATES_NAMED ? "Pick from its list" : `Pick ${node.words.join(" or ")}`;
  }
  const { range, unit } = node.numbers;
  return `Type a number${unit ? `, in ${unit}` : ""}${range ? `, usually from ${range.words}` : ""}`;
}

// The findings in the address, with any default states, and remarks on the texts that are doubtful or left out.
export function readCase() {
  const { texts, unavailable, strays } = readFragment(location.hash, model);
  const findings = new Map();
  const numbers = new Map();
  const leftOut = strays.map((part) => `“${part}” is no finding of this model.`);
  const remarks = [];
  for (const [node, text] of texts) {
    const { states, doubt, isFar, hasUncheckedUnit } = read(node, text);
    if (states?.length) findings.set(node.variable, states);
    const number = states?.length === 1 ? rawNumber(node, text, model.rules) : undefined;
    if (number !== undefined) numbers.set(node.variable, number);
    if (!states) {
      const why = doubt
        ? `for ${node.label} ${doubt}`
        : `is no ${node.numbers ? "possible value" : "state"} of ${node.label}`;
      leftOut.push(`“${text}” ${why}. ${whatToType(node, text)}.`);
    }
    if (hasUncheckedUnit) {
      remarks.push(`${pair(node, text)} is not converted: the model does not say which unit it counts in.`);
    }
    if (isFar) {
      remarks.push(`${pair(node, text)} is far outside the range of the training data, ${node.numbers.range.words}.`);
    }
  }
  if (leftOut.length) remarks.unshift(`Left out: ${leftOut.join(" ")}`);
  for (const node of model.nodes) {
    if (node.assumed !== null && !findings.has(node.variable)) findings.set(node.variable, [node.assumed]);
  }
  const needed = ofUnknownSpread.filter((node) => !numbers.has(node.variable)).map((node) => node.label);
  if (needed.length) remarks.push(`Enter ${needed.join(", ")}: this model cannot allow for a missing number there.`);
  return { texts, unavailable, findings, numbers, remarks, hasLeftOut: leftOut.length > 0 };
}
