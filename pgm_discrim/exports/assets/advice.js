// What the page says about a case: the posteriors, the decision, what each finding counts, and what to test next.
// A case is two Maps by variable: `findings` has the states that each allows, and `numbers` any raw numbers.
// A test that has no result yet is valued on its bins.

import { logSum, NEVER, Network, range, sum } from "./inference.js";
import { Planner } from "./planning.js";
import { termTable } from "./terms.js";

const TIE = 1e-13; // Costs that differ by this share of the largest error cost are equal but for rounding.
const MIN_NATS = 1e-12; // A smaller gain in information counts as none.

const entropy = (shares) => sum(shares.map((share) => (share > 0 ? -share * Math.log(share) : 0)));
const lacking = (map, key) => new Map([...map].filter(([other]) => other !== key));
const replaced = (list, place, item) => list.map((old, k) => (k === place ? item : old));

// The decision of least expected cost, given a weight for each true state. A tie goes to the earlier one.
function bestDecision(fault, shares) {
  const costs = new Float64Array(fault.decisions.length);
  let mass = 0;
  shares.forEach((share, state) => {
    mass += share;
    for (let d = 0; d < costs.length && share > 0; d++) costs[d] += share * fault.losses[state][d];
  });
  const cost = Math.min(...costs);
  return { cost, decision: costs.findIndex((other) => other <= cost + TIE * mass * fault.worst) };
}

// The best decision, with whether it `needsAction`, and its `urgency`: how much more doing nothing would cost.
function decisionOn(fault, shares) {
  const { cost, decision } = bestDecision(fault, shares);
  const idle = fault.idleDecisions.indexOf(true);
  const idleCost = idle < 0 ? cost : sum(shares.map((share, state) => share * fault.losses[state][idle]));
  return { cost, decision, needsAction: !fault.idleDecisions[decision], urgency: idleCost - cost };
}

export class Adviser {
  constructor(model) {
    this.network = new Network(model);
    this.nodes = model.nodes;
    this.terms = model.terms;
    this.limits = model.limits;
    this.priced = model.priced;
    this.faults = model.faults.map((fault) => ({
      ...fault,
      worst: Math.max(...fault.losses.map((row) => Math.max(...row))),
    }));
    this.tie = TIE * sum(this.faults.map((fault) => fault.worst));
    this.planner = new Planner(this.network, this.faults, this.tie);
    // Where "missing" is a state of its own, a node without a finding is in that state.
    this.blank = model.sizes.map((size) => range(size).map(() => 0));
    for (const node of model.nodes.filter(({ blank }) => blank >= 0)) {
      this.blank[node.variable] = node.states.map((_, state) => (state === node.blank ? 0 : NEVER));
    }
    const run = this.network.run(this.blank);
    this.priors = this.faults.map((fault) => this.shares(run, this.blank, fault.variable));
  }

  // For each variable, a logarithm for each state: 0 if the case allows it, and otherwise NEVER.
  weights(findings) {
    return this.blank.map((blank, variable) => {
      const allowed = findings.get(variable);
      return allowed ? blank.map((_, state) => (allowed.includes(state) ? 0 : NEVER)) : blank;
    });
  }

  // Sets each term's table for the runs that follow. It is zeros unless its variable has a finding with a number.
  useNumbers(findings, numbers) {
    for (const term of this.terms) {
      if (findings.has(term.variable) && numbers.has(term.variable)) {
        const [bin] = findings.get(term.variable);
        this.network.setTable(term.table, termTable(term, numbers.get(term.variable), bin, this.limits));
      } else this.network.setTable(term.table, new Float64Array(term.columns.length));
    }
  }

  // The posterior of each state of a variable.
  shares(run, weights, variable) {
    return run.gradient[variable].map((slope, state) => Math.exp(slope + weights[variable][state] - run.total));
  }

  // For each finding, the logarithm of the sum of a `run` over the `live` states, had that finding been cleared.
  // The run's derivatives give that, but a raw number has a table too, and takes a run of its own.
  clearedTotals({ findings, numbers, weights }, run, live) {
    const totalWithout = (variable) => {
      const blank = this.blank[variable];
      if (!numbers.has(variable)) return logSum(run.gradient[variable].map((slope, state) => slope + blank[state]));
      this.useNumbers(findings, lacking(numbers, variable));
      return this.network.sum(replaced(weights, variable, blank), live).total;
    };
    const totals = new Map([...findings.keys()].map((variable) => [variable, totalWithout(variable)]));
    this.useNumbers(findings, numbers);
    return totals;
  }

  // `unavailable` has the nodes of the tests that cannot be done.
  advise(findings, numbers, unavailable) {
    const weights = this.weights(findings);
    const entered = { findings, numbers, weights };
    this.useNumbers(findings, numbers);
    const run = this.network.run(weights);
    if (run.total === NEVER) return { conflict: this.conflict(entered, run) };

    const posteriors = this.faults.map((fault) => this.shares(run, weights, fault.variable));
    const decisions = this.faults.map((fault, f) => decisionOn(fault, posteriors[f]));
    // A state is live if it is still possible.
    const live = this.network.allStates.map((states, variable) =>
      states.filter((state) => run.gradient[variable][state] + weights[variable][state] !== NEVER),
    );
    const now = { weights, live, total: run.total, risk: sum(decisions.map(({ cost }) => cost)) };

    const ranked = posteriors
      .flatMap((shares, f) => shares.map((share, state) => ({ f, state, share, normal: this.faults[f].normal[state] })))
      .sort((a, b) => a.normal - b.normal || b.share - a.share);
    const lead = ranked.find(({ f }) => !findings.has(this.faults[f].variable)) ?? ranked[0];
    const isOpen = (node) => findings.get(node.variable)?.length !== 1 && !unavailable.has(node);
    const openTests = this.nodes.filter((node) => node.cost !== null && isOpen(node));
    const tests = this.singleTests(openTests, now, posteriors);
    return {
      ranked,
      lead,
      decisions,
      risk: now.risk,
      contributions: this.contributions(entered, run, lead),
      tests,
      plan: this.priced ? this.planner.plan(tests, now) : null,
    };
  }

  // The findings of which any one may be cleared; or else some that must all be.
  conflict(entered, run) {
    const { findings, numbers } = entered;
    const totals = this.clearedTotals(entered, run, this.network.allStates);
    const singles = [...findings.keys()].filter((variable) => totals.get(variable) !== NEVER);
    if (singles.length) return { any: true, variables: singles };
    const kept = new Map();
    for (const [variable, allowed] of findings) {
      kept.set(variable, allowed);
      this.useNumbers(kept, numbers);
      const weights = this.weights(kept);
      const live = weights.map((logs) => range(logs.length).filter((state) => logs[state] !== NEVER));
      if (this.network.sum(weights, live).total === NEVER) kept.delete(variable);
    }
    return { any: false, variables: [...findings.keys()].filter((variable) => !kept.has(variable)) };
  }

  // For each finding, the leading fault's probability now, less what it would be without that finding.
  contributions(entered, run, lead) {
    const { allStates } = this.network;
    const withLead = replaced(allStates, this.faults[lead.f].variable, [lead.state]);
    const totals = this.clearedTotals(entered, run, allStates);
    const leadTotals = this.clearedTotals(entered, this.network.run(entered.weights, withLead), withLead);
    const without = (variable) => Math.exp(leadTotals.get(variable) - totals.get(variable));
    return new Map([...totals.keys()].map((variable) => [variable, lead.share - without(variable)]));
  }

  // Each test's `saving` in expected error cost, and the share of the faults' entropy that it removes.
  singleTests(openTests, now, posteriors) {
    const tests = openTests.map((node) => ({ node, saving: 0, nats: 0 }));
    const wanted = new Set(openTests.map((node) => node.variable));
    this.faults.forEach((fault, f) => {
      const marginalsByState = this.network.allStates[fault.variable].map((state) =>
        openTests.length && posteriors[f][state] > 0
          ? this.network.marginals(now.weights, replaced(now.live, fault.variable, [state]), wanted, now.total)
          : null,
      );
      const before = { cost: bestDecision(fault, posteriors[f]).cost, nats: entropy(posteriors[f]) };
      for (const test of tests.filter(({ node }) => now.live[node.variable].length > 1)) {
        const { variable } = test.node;
        test.saving += before.cost;
        test.nats += before.nats;
        for (const result of now.live[variable]) {
          const column = marginalsByState.map((marginals) => (marginals ? marginals[variable][result] : 0));
          test.saving -= this.priced ? bestDecision(fault, column).cost : 0;
          test.nats -= entropy(column) - entropy([sum(column)]);
        }
      }
    });
    const totalNats = sum(posteriors.map(entropy));
    return tests.map(({ node, saving, nats }) => ({
      node,
      saving: this.priced && saving > this.tie ? saving : 0,
      share: nats > MIN_NATS ? Math.min(1, nats / totalNats) : 0,
    }));
  }
}
