// The list of all findings, with a control for each, and its search.

import { endEdit, enter, isAssumed, read } from "./case.js";
import { amount, byId, element, faultNodes, model, severalFaults, wordsOf } from "./words.js";

const SEARCHED_FROM = 10; // With fewer findings than this there is no search box.
const LONG_OPTION = 22; // A list with a longer option gets a line of its own.
const BEGUN_NUMBER = /^[<>≤≥]?=? ?[+-]?[.,]?$/; // Such as "-" or "<", which is no number yet, and no mistake either.
const FIRST_CONTROL = "p:not([hidden]) input, .inputs > :last-child"; // The search box if it shows, or else a finding.

const controls = new Map();

// What is above a control grows and shrinks with the case. Scrolling by as much keeps it under the finger.
function enterInPlace(control, node, text) {
  const before = control.getBoundingClientRect().top;
  enter(node, text);
  window.scrollBy(0, control.getBoundingClientRect().top - before);
}

function stateList(node) {
  const options = node.states.flatMap((state, k) =>
    k === node.blank ? [] : [element("option", { value: state }, node.words[k])],
  );
  const noFinding = node.assumed === null ? "not entered" : `assumed: ${node.words[node.assumed]}`;
  const select = element("select", { name: node.name }, element("option", { value: "" }, noFinding), ...options);
  select.addEventListener("change", () => enterInPlace(select, node, select.value));
  select.addEventListener("blur", endEdit);
  return select;
}

function numberBox(node) {
  const { hasTerm, unit } = node.numbers;
  const placeholder = hasTerm && unit ? `number, in ${unit}` : "number";
  const attributes = { type: "text", placeholder, autocomplete: "off" };
  const box = element("input", { ...attributes, "aria-label": `${node.label}, as a number` });
  box.addEventListener("input", () => enterInPlace(box, node, BEGUN_NUMBER.test(box.value) ? "" : box.value.trim()));
  box.addEventListener("blur", () => {
    endEdit();
    if (BEGUN_NUMBER.test(box.value)) box.value = "";
  });
  return box;
}

// A number whose raw value counts is only typed, since its bins would say less.
function addControl(node) {
  const id = `finding-${node.variable}`;
  const number = node.numbers?.hasIntervals ? numberBox(node) : null;
  const select = node.numbers?.hasTerm ? null : stateList(node);
  (select ?? number).id = id;
  const price = model.priced && node.cost ? [element("small", {}, ` costs ${amount(node.cost)}`)] : [];
  const range =
    number && node.numbers.range
      ? [element("small", { class: "range" }, `data within ${node.numbers.range.words}`)]
      : [];
  const inputs = element("span", { class: "inputs" }, ...[number, select].filter(Boolean));
  const row = element("li", {}, element("label", { for: id }, node.label, ...price), inputs, ...range);
  const needsWidth = select && (number || [...select.options].some(({ text }) => text.length > LONG_OPTION));
  row.classList.toggle("long", Boolean(needsWidth));
  controls.set(node, { row, select, number });
  byId("controls").append(row);
}

const withoutAccents = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function filter() {
  const words = withoutAccents(byId("search").value).split(/\s+/);
  for (const [node, { row }] of controls) {
    const text = withoutAccents(`${node.label} ${node.name}`);
    row.hidden = !words.every((word) => text.includes(word));
  }
  byId("no-match").hidden = [...controls.values()].some(({ row }) => !row.hidden);
}

export function clearSearch() {
  byId("search").value = "";
  filter();
}

export function showControl(node) {
  clearSearch();
  const { select, number } = controls.get(node);
  (number ?? select).focus();
}

export function showSearch() {
  clearSearch();
  byId("picker").querySelector(FIRST_CONTROL)?.focus();
}

function drawList(node, select, states) {
  select.value = states.length === 1 ? node.states[states[0]] : "";
  select.querySelector("[hidden]")?.remove();
  if (states.length > 1) select.append(element("option", { hidden: "", selected: "" }, wordsOf(node, states)));
}

function drawNumber(node, box, text, hasList) {
  const isBeingBegun = box === document.activeElement && !text && BEGUN_NUMBER.test(box.value);
  if (!isBeingBegun && box.value.trim() !== text) box.value = hasList && node.states.includes(text) ? "" : text;
  box.setAttribute("aria-invalid", !isBeingBegun && !read(node, box.value).states);
}

export function drawControls({ texts, findings }) {
  for (const [node, { row, select, number }] of controls) {
    const states = isAssumed(node, texts) ? [] : (findings.get(node.variable) ?? []);
    if (select) drawList(node, select, states);
    if (number) drawNumber(node, number, texts.get(node) ?? "", select !== null);
    row.classList.toggle("entered", states.length > 0);
  }
}

// Tests come first, then other findings, and last the faults. A lone fault is the question, and gets no control.
function rank(node) {
  if (faultNodes.includes(node)) return 2;
  return node.cost === null ? 1 : 0;
}

export function addControls() {
  const inOrder = [...model.nodes].sort(
    (a, b) => rank(a) - rank(b) || a.label.localeCompare(b.label, "en", { numeric: true }),
  );
  for (const node of inOrder) {
    if (severalFaults || !faultNodes.includes(node)) addControl(node);
  }
  byId("search-box").hidden = controls.size < SEARCHED_FROM;
  byId("search").addEventListener("input", filter);
}
