// The controls, and drawing the advice. The address is the only state, so links, Reload and Back all work.
// Names reach the document only as text nodes and attributes.

import { fragmentOf, readFragment } from "./address.js";
import { Adviser } from "./advice.js";
import { rawNumber, readCell } from "./cells.js";

const SHOWN_FAULTS = 6;
const SHOWN_TESTS = 5;
const SEARCHED_FROM = 10; // With fewer findings than this there is no search box.
const NEGLIGIBLE = 0.0005; // A smaller share rounds to 0.0%.
const SHORT_WORD = 6; // States with fewer letters than this, such as "1" or "yes", say nothing without their node.
const BEGUN_NUMBER = /^[<>≤≥]?=? ?[+-]?[.,]?$/; // Such as "-" or "<", which is not yet a mistake.
const FIRST_CONTROL = "p:not([hidden]) input, .inputs > :last-child"; // The search box if it shows, or else a finding.

const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("model").textContent);
const adviser = new Adviser(model);
const nodeAt = new Map(model.nodes.map((node) => [node.variable, node]));
const faultNodes = model.faults.map((fault) => nodeAt.get(fault.variable));
// The numbers with a single bin, such as those of a function that has seen no data.
const ofUnknownSpread = model.nodes.filter((node) => node.numbers?.hasTerm && node.states.length === 1);
const controls = new Map();
let typedIn = null; // The node whose number is being typed, so that all its keys make one step in the history.
let drawnFor = null;

const read = (node, text) => readCell(node, text, model.rules);

function element(tag, attributes, ...children) {
  const created = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, value);
  created.append(...children);
  return created;
}

function button(text, label, action, kind = "") {
  const created = element("button", { type: "button", class: kind, "aria-label": label }, text);
  created.addEventListener("click", action);
  return created;
}

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1 - 1e-14) return ">99.9%";
  return `${(100 * share).toFixed(1).replace(/^(0|100)\.0$/, "$1")}%`;
}

const amount = (cost) =>
  cost.toLocaleString("en", cost >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
const severalFaults = faultNodes.length > 1;
const pair = (node, state) => `${node.label}${/[?:]$/.test(node.label) ? "" : ":"} ${state}`;

function stateName({ f, state }, withNode = severalFaults) {
  const node = faultNodes[f];
  const needsNode = withNode || node.words.every((word) => word.length < SHORT_WORD);
  return needsNode ? pair(node, node.words[state]) : node.words[state];
}

const wordsOf = (node, states) => states.map((state) => node.words[state]).join(" or ");

function bar(from, to, kind, mark) {
  const fill = element("span", { class: kind });
  Object.assign(fill.style, { left: `${100 * Math.min(from, to)}%`, width: `${100 * Math.abs(to - from)}%` });
  const tick = element("span", { class: "mark" });
  tick.style.left = `${100 * mark}%`;
  return element("span", { class: "bar", "aria-hidden": "true" }, fill, tick);
}

function navigate(texts, replace = false) {
  const fragment = fragmentOf(texts);
  if (fragment !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", fragment);
  draw();
}

function enter(node, text, typing = false) {
  const { texts } = readFragment(location.hash, model);
  if (text === "") texts.delete(node);
  else texts.set(node, text);
  const isSameEdit = typing && typedIn === node;
  typedIn = typing ? node : null;
  navigate(texts, isSameEdit);
}

function showControl(node) {
  byId("search").value = "";
  filter();
  const { select, number } = controls.get(node);
  (number ?? select).focus();
}

function stateList(node) {
  const options = node.states.flatMap((state, k) =>
    k === node.blank ? [] : [element("option", { value: state }, node.words[k])],
  );
  const noFinding = node.assumed === null ? "not entered" : `assumed: ${node.words[node.assumed]}`;
  const select = element("select", { name: node.name }, element("option", { value: "" }, noFinding), ...options);
  select.addEventListener("change", () => enter(node, select.value));
  return select;
}

function numberBox(node) {
  const { hasTerm, unit } = node.numbers;
  const placeholder = hasTerm && unit ? `number, in ${unit}` : "number";
  const attributes = { type: "text", placeholder, autocomplete: "off" };
  const box = element("input", { ...attributes, "aria-label": `${node.label}, as a number` });
  box.addEventListener("input", () => {
    const isOnlyBegun = box.value && BEGUN_NUMBER.test(box.value);
    if (!isOnlyBegun) enter(node, box.value.trim(), true);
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
  const inputs = element("span", { class: "inputs" }, ...[number, select].filter(Boolean));
  const row = element("li", {}, element("label", { for: id }, node.label, ...price), inputs);
  controls.set(node, { row, select, number });
  byId("controls").append(row);
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  for (const [node, { row }] of controls) {
    const text = [node.label, node.name].join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  byId("no-match").hidden = [...controls.values()].some(({ row }) => !row.hidden);
}

function drawList(node, select, states) {
  select.value = states.length === 1 ? node.states[states[0]] : "";
  select.querySelector("[hidden]")?.remove();
  if (states.length > 1) select.append(element("option", { hidden: "", selected: "" }, wordsOf(node, states)));
}

function drawControls(texts, findings) {
  for (const [node, { row, select, number }] of controls) {
    const states = isAssumed(node, texts) ? [] : (findings.get(node.variable) ?? []);
    const text = texts.get(node) ?? "";
    if (select) drawList(node, select, states);
    row.classList.toggle("entered", states.length > 0);
    if (number && number.value.trim() !== text) number.value = select && node.states.includes(text) ? "" : text;
    number?.setAttribute("aria-invalid", !read(node, number.value).states);
  }
}

// A node with a default state has it until the case gives another.
const isAssumed = (node, texts) =>
  node.assumed !== null && !(texts.has(node) && read(node, texts.get(node)).states?.length);

function findingName(node, texts, findings) {
  const text = texts.get(node);
  if (isAssumed(node, texts)) return `${pair(node, node.words[node.assumed])} (assumed)`;
  return pair(node, read(node, text).isMeasured ? text : wordsOf(node, findings.get(node.variable)));
}

function clearButton(node, text) {
  const clear = () => {
    enter(node, "");
    byId("entered-title").focus({ preventScroll: true });
  };
  return button(text, `Clear ${node.label}`, clear, text === "×" ? "clear" : "");
}

function drawEntered(texts, findings, advice) {
  const contributionOf = (variable) => advice.contributions?.get(variable) ?? 0;
  const sizeOf = (variable) => Math.abs(contributionOf(variable));
  const order = [...findings.keys()].sort((a, b) => sizeOf(b) - sizeOf(a));
  const largest = Math.max(0.01, ...order.map(sizeOf));
  const rows = order.map((variable) => {
    const node = nodeAt.get(variable);
    const contribution = contributionOf(variable);
    const sign = contribution > 0 ? "+" : "−";
    const points = sizeOf(variable) < NEGLIGIBLE ? "0" : sign + Math.abs(100 * contribution).toFixed(1);
    const figure = element("span", { class: "figure", "data-contribution": contribution }, advice.lead ? points : "");
    const drawn = bar(0.5, 0.5 + contribution / largest / 2, contribution > 0 ? "for" : "against", 0.5);
    drawn.style.visibility = advice.lead ? "" : "hidden";
    return element(
      "li",
      { "data-finding": node.name },
      element("span", {}, findingName(node, texts, findings)),
      drawn,
      figure,
      isAssumed(node, texts) ? element("span", {}) : clearButton(node, "×"),
    );
  });
  byId("entered").replaceChildren(...rows);
  const about = advice.lead ? `Points that each adds to ${stateName(advice.lead, true)}, given the others.` : "";
  byId("entered-note").textContent = rows.length ? about : "None yet. Pick what you know below.";
}

function drawFaults(advice) {
  const ranked = advice.ranked ?? [];
  const rows = ranked.map(({ f, state, share }) => {
    const node = faultNodes[f];
    const prior = adviser.priors[f][state];
    const data = { "data-node": node.name, "data-state": node.states[state], "data-probability": share };
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, stateName({ f, state })),
      element("td", { class: "wide" }, bar(0, share, "for", prior)),
      element("td", { class: "before" }, percent(prior)),
      element("td", { class: "now", ...data }, percent(share)),
    );
  });
  const notable = ranked.filter(({ normal, share }, k) => !normal && (k < 2 || share > 0));
  const showsAll = rows.length <= SHOWN_FAULTS && !severalFaults;
  const cut = showsAll ? rows.length : Math.min(SHOWN_FAULTS, notable.length || 1);
  byId("faults").replaceChildren(...rows.slice(0, cut));
  byId("other-faults").replaceChildren(...rows.slice(cut));
  byId("more").hidden = rows.length <= cut;
  byId("more-title").textContent = `${rows.length - cut} more`;
  byId("probabilities").hidden = !rows.length;
}

function drawConflict({ any, variables }, texts, findings) {
  let which = any ? "any one of these" : "all of these";
  if (variables.length === 1) which = "this one";
  const nodes = variables.map((variable) => nodeAt.get(variable));
  const buttons = nodes.map((node) => clearButton(node, findingName(node, texts, findings)));
  byId("decision").textContent = "These findings are impossible together";
  byId("detail").replaceChildren(`Clear ${which}: `, ...buttons);
}

function drawDecision(advice) {
  const abnormal = advice.decisions.flatMap(({ decision }, f) =>
    model.faults[f].normalDecisions[decision] ? [] : [pair(faultNodes[f], model.faults[f].decisions[decision])],
  );
  byId("decision").textContent = abnormal.join("; ") || "Nothing abnormal";
  const [top] = advice.ranked;
  const heading = abnormal.length ? "Most probable" : "Likeliest to be missed";
  const opening = model.priced || severalFaults ? `${heading}: ${stateName(top)},` : "Probability";
  const chance = `${opening} ${percent(top.share)}.`;
  byId("detail").textContent = model.priced ? `${chance} Expected error cost: ${amount(advice.risk)}.` : chance;
}

function drawTests(advice) {
  byId("next").hidden = !advice.tests;
  if (!advice.tests) return;
  const { plan } = advice;
  const netSaving = (test) => Math.max(0, test.saving - test.node.cost);
  const perCost = (test) => test.share / (test.node.cost || 1e-9);
  const comesFirst = (test) => test.node.mandatory || test === plan?.test;
  const useful = advice.tests.filter((test) => test.share >= NEGLIGIBLE || comesFirst(test));
  useful.sort((a, b) => comesFirst(b) - comesFirst(a) || netSaving(b) - netSaving(a) || perCost(b) - perCost(a));
  const rows = useful.slice(0, SHOWN_TESTS).map((test) => {
    const name = button(test.node.label, `Enter ${test.node.label}`, () => showControl(test.node), "link");
    const figures = [percent(test.share), ...(plan ? [amount(test.node.cost), amount(test.saving)] : [])];
    const data = { "data-test": test.node.name, "data-share": test.share, "data-saving": test.saving };
    return element(
      "tr",
      data,
      element("th", { scope: "row" }, name),
      ...figures.map((figure) => element("td", {}, figure)),
    );
  });
  byId("tests").replaceChildren(...rows);
  byId("tests").parentElement.hidden = !rows.length;
  byId("advice").textContent = nextStep(advice, rows.length > 0);
}

function nextStep({ plan, tests }, anyUseful) {
  if (!plan) {
    if (anyUseful) return "";
    return tests.length ? "No single test would tell more." : "No test is left.";
  }
  if (plan.test) return `Test next: ${plan.test.node.label}.`;
  if (!tests.length) return "Stop: no test is left.";
  if (plan.proved) return "Stop: no more tests are worth their cost.";
  return "Stop: none of the most promising tests is worth its cost, alone or with others.";
}

// The findings in the address, with any default states, and remarks on the texts that are doubtful or left out.
function readCase() {
  const { texts, strays } = readFragment(location.hash, model);
  const findings = new Map();
  const numbers = new Map();
  const ignored = strays.map((part) => `“${part}” is no finding of this model`);
  const remarks = [];
  for (const [node, text] of texts) {
    const { states, doubt, isFar } = read(node, text);
    if (states?.length) findings.set(node.variable, states);
    const number = states?.length === 1 ? rawNumber(node, text, model.rules) : undefined;
    if (number !== undefined) numbers.set(node.variable, number);
    if (doubt) ignored.push(`“${text}” for ${node.label} ${doubt}`);
    else if (!states) ignored.push(`“${text}” is no ${node.numbers ? "possible value" : "state"} of ${node.label}`);
    if (isFar)
      remarks.push(`${pair(node, text)} is far outside the range of the training data, ${node.numbers.range.words}.`);
  }
  if (ignored.length) remarks.unshift(`Left out: ${ignored.join("; ")}.`);
  for (const node of model.nodes) {
    if (node.assumed !== null && !findings.has(node.variable)) findings.set(node.variable, [node.assumed]);
  }
  const needed = ofUnknownSpread.filter((node) => !numbers.has(node.variable)).map((node) => node.label);
  if (needed.length) remarks.push(`Enter ${needed.join(", ")}: this model cannot allow for a missing number there.`);
  return { texts, findings, numbers, remarks };
}

function draw() {
  drawnFor = location.hash;
  const { texts, findings, numbers, remarks } = readCase();
  const advice = adviser.advise(findings, numbers);
  byId("notice").textContent = remarks.join(" ");
  byId("verdict").classList.toggle("impossible", Boolean(advice.conflict));
  if (advice.conflict) drawConflict(advice.conflict, texts, findings);
  else drawDecision(advice);
  drawFaults(advice);
  drawTests(advice);
  drawEntered(texts, findings, advice);
  drawControls(texts, findings);
}

// Tests come first, then other findings, and last the faults. A lone fault is the question, and gets no control.
function rank(node) {
  if (faultNodes.includes(node)) return 2;
  return node.cost === null ? 1 : 0;
}

const inOrder = [...model.nodes].sort(
  (a, b) => rank(a) - rank(b) || a.label.localeCompare(b.label, "en", { numeric: true }),
);
for (const node of inOrder) {
  if (severalFaults || !faultNodes.includes(node)) addControl(node);
}
byId("search-box").hidden = controls.size < SEARCHED_FROM;
byId("search").addEventListener("input", filter);
byId("add").addEventListener("click", () => byId("picker").querySelector(FIRST_CONTROL)?.focus());
byId("print").addEventListener("click", () => window.print());
byId("reset").addEventListener("click", () => {
  byId("search").value = "";
  filter();
  typedIn = null;
  navigate(new Map());
});
for (const kind of ["hashchange", "popstate"]) {
  window.addEventListener(kind, () => {
    typedIn = null;
    if (drawnFor !== location.hash) draw();
  });
}
draw();
