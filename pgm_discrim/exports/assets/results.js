// Drawing the advice: the pinned decision, the faults, the tests, and what each finding counts.

import { clearNode, findingName, isAssumed, markUnavailable } from "./case.js";
import { showControl } from "./controls.js";
import {
  amount,
  bar,
  button,
  byId,
  element,
  faultNodes,
  model,
  nodeAt,
  pair,
  percent,
  severalFaults,
  stateName,
} from "./words.js";

const SHOWN_FAULTS = 6;
const SHOWN_TESTS = 5;
const PINNED_ACTIONS = 3; // More lines than this would fill too much of a phone.
const NEGLIGIBLE = 0.0005; // A smaller share rounds to 0.0%.
const PROBABLE = 0.5;

function clearButton(node, text) {
  const clear = () => {
    clearNode(node);
    byId("entered-title").focus({ preventScroll: true });
  };
  return button(text, `Clear ${node.label}`, clear, text === "×" ? "clear" : "");
}

export function drawEntered({ texts, findings, unavailable }, advice) {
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
  const marked = [...unavailable].map((node) =>
    element("li", { class: "unavailable" }, element("span", {}, pair(node, "cannot be done")), clearButton(node, "×")),
  );
  byId("entered").replaceChildren(...rows, ...marked);
  const about = advice.lead ? `Points that each adds to ${stateName(advice.lead, true)}, given the others.` : "";
  byId("entered-note").textContent = rows.length ? about : "None yet. Pick what you know below.";
}

// The error costs of the leading fault that is acted on, or else of the leading one, since they explain the decision.
function stakesOf(entry) {
  const { losses, normal, decidedStates, idleDecisions } = model.faults[entry.f];
  const miss = losses[entry.state][idleDecisions.indexOf(true)];
  const falseAlarm = losses[normal.indexOf(true)]?.[decidedStates.indexOf(entry.state)];
  if (miss === undefined || falseAlarm === undefined) return "";
  return `For “${stateName(entry)}”, a miss costs ${amount(miss)} and a false alarm ${amount(falseAlarm)}.`;
}

// A fault that is decided is never folded away. Paper has them all.
export function drawFaults(advice, priors) {
  const isDecided = ({ f, state, normal }) => {
    const { decision, needsAction } = advice.decisions[f];
    const namedState = model.faults[f].decidedStates[decision];
    return needsAction && (namedState === null ? severalFaults && !normal : namedState === state);
  };
  const ranked = advice.ranked ?? [];
  const notable = ranked.filter(({ normal, share }, k) => !normal && (k < 2 || share > 0));
  const showsAll = ranked.length <= SHOWN_FAULTS && !severalFaults;
  const cut = showsAll ? ranked.length : Math.min(SHOWN_FAULTS, notable.length || 1);
  const rows = ranked.map((entry, k) => {
    const { f, state, share } = entry;
    const node = faultNodes[f];
    const data = { "data-node": node.name, "data-state": node.states[state], "data-probability": share };
    return element(
      "tr",
      { class: k < cut || isDecided(entry) ? "" : "more" },
      element("th", { scope: "row" }, stateName(entry)),
      element("td", { class: "before" }, percent(priors[f][state])),
      element("td", { class: "now", ...data }, percent(share)),
      element("td", { class: "wide" }, bar(0, share, "for", priors[f][state])),
    );
  });
  const nFolded = rows.filter((row) => row.className).length;
  byId("faults").replaceChildren(...rows);
  byId("more").hidden = !nFolded;
  byId("more").textContent = `${nFolded} more`;
  const leading = ranked.find(isDecided) ?? notable[0];
  byId("stakes").textContent = model.priced && leading ? stakesOf(leading) : "";
  byId("probabilities").hidden = !rows.length;
}

function drawConflict({ any, variables }, { texts, findings }) {
  let which = any ? "any one of these" : "all of these";
  if (variables.length === 1) which = "this one";
  const nodes = variables.map((variable) => nodeAt.get(variable));
  const buttons = nodes.map((node) => clearButton(node, findingName(node, texts, findings)));
  byId("decision").textContent = "These findings are impossible together";
  byId("detail").replaceChildren(`Clear ${which}: `, ...buttons);
}

const decisionLine = ({ f, decision }) => pair(faultNodes[f], model.faults[f].decisions[decision]);

function drawDecision(advice) {
  const byUrgency = advice.decisions.map((decided, f) => ({ ...decided, f })).sort((a, b) => b.urgency - a.urgency);
  const actions = byUrgency.filter(({ needsAction }) => needsAction);
  const pinned = actions.slice(0, PINNED_ACTIONS).map(decisionLine);
  if (actions.length > pinned.length) pinned.push(`and ${actions.length - pinned.length} more, below`);
  const lines = pinned.length ? pinned : ["No fault is worth acting on"];
  byId("decision").replaceChildren(...lines.map((line) => element("span", {}, line)));
  byId("decision").classList.toggle("several", lines.length > 1);

  const namesActions = severalFaults && model.faults.some((fault) => fault.decidedStates.includes(null));
  byId("actions").hidden = !namesActions && actions.length <= PINNED_ACTIONS;
  const listed = [...actions, ...byUrgency.filter(({ needsAction }) => !needsAction)];
  const items = listed.map((entry) => element("li", { class: entry.needsAction ? "acts" : "" }, decisionLine(entry)));
  byId("action-list").replaceChildren(...items);

  const [top] = advice.ranked;
  const opening = model.priced || severalFaults ? `Most probable: ${stateName(top)},` : "Probability";
  const isLeftAlone = !top.normal && top.share > PROBABLE && !advice.decisions[top.f].needsAction;
  const why = isLeftAlone ? " Missing it is expected to cost less than acting on it." : "";
  const risk = model.priced ? ` Expected error cost: ${amount(advice.risk)}.` : "";
  byId("detail").textContent = `${opening} ${percent(top.share)}.${why}${risk}`;
}

function unavailableButton(node, text, kind) {
  const created = button(text, `${node.label} cannot be done`, () => markUnavailable(node), kind);
  created.title = "Cannot be done";
  return created;
}

function nextStep({ plan, tests }) {
  if (plan.test) return `Test next: ${plan.test.node.label}.`;
  if (!tests.length) return "Stop: no test is left.";
  if (plan.proved) return "Stop: no more tests are worth their cost.";
  return "Stop: no test was found to be worth its cost, though not every series of tests was tried.";
}

// The pinned box. With prices it also has the next test, and says that the decision is one without it.
export function drawVerdict(advice, shownCase) {
  const test = advice.plan?.test?.node;
  byId("verdict").classList.toggle("impossible", Boolean(advice.conflict));
  byId("verdict-title").textContent = test ? "Decision without more tests" : "Decision";
  byId("advice").textContent = advice.plan ? nextStep(advice) : "";
  byId("test-buttons").replaceChildren();
  if (test) {
    const enterResult = button(
      "Enter its result",
      `Enter the result of ${test.label}`,
      () => showControl(test),
      "link",
    );
    byId("test-buttons").append(enterResult, unavailableButton(test, "It cannot be done", "link"));
  }
  byId("notice").textContent = shownCase.remarks.join(" ");
  byId("dismiss").hidden = !shownCase.hasLeftOut;
  if (advice.conflict) {
    byId("actions").hidden = true;
    drawConflict(advice.conflict, shownCase);
  } else drawDecision(advice);
}

export function drawTests(advice) {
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
      ...(plan ? [] : [element("td", { class: "skip" }, unavailableButton(test.node, "×", "clear"))]),
    );
  });
  byId("tests").replaceChildren(...rows);
  byId("tests").parentElement.hidden = !rows.length;
  const noTest = advice.tests.length ? "No single test would tell more." : "No test is left.";
  byId("no-test").textContent = rows.length ? "" : noTest;
}
