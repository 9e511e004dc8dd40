// What the page says about a case: the posteriors, the decision, what each finding counts, and what to test next.
// A case is a Map from a variable to the states that its finding allows.

import { logSum, NEVER, Network, range } from "./inference.js";

const TIE = 1e-13; // Costs that differ by this share of the largest error cost are equal but for rounding.
const MOST_WORK = 400000; // The cells that planning may visit after one click, which takes some tens of milliseconds.

const sum = (values) => values.reduce((a, b) => a + b, 0);
const entropy = (shares) => sum(shares.map((share) => (share > 0 ? -share * Math.log(share) : 0)));
const byPrice = (a, b) => a.node.cost - b.node.cost || a.node.variable - b.node.variable;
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
  return { cost, decision: costs.findIndex((own) => own <= cost + TIE * mass * fault.worst) };
}

export class Adviser {
  constructor(model) {
    this.network = new Network(model);
    this.nodes = model.nodes;
    this.priced = model.priced;
    this.faults = model.faults.map((fault) => ({
      ...fault,
      worst: Math.max(...fault.losses.map((own) => Math.max(...own))),
    }));
    this.tie = TIE * sum(this.faults.map((fault) => fault.worst));
    // Where "missing" is a state of its own, a node without a finding is in that state.
    this.blank = model.sizes.map((size) => range(size).map(() => 0));
    for (const node of model.nodes.filter((own) => own.blank >= 0)) {
      this.blank[node.variable] = node.states.map((_, state) => (state === node.blank ? 0 : NEVER));
    }
    const run = this.network.run(this.blank);
    this.priors = this.faults.map((fault) => this.shares(run, this.blank, fault.variable));
  }

  weights(findings) {
    return this.blank.map((blank, variable) => {
      const allowed = findings.get(variable);
      return allowed ? blank.map((_, state) => (allowed.includes(state) ? 0 : NEVER)) : blank;
    });
  }

  // p(each state of a variable, and the run's own restrictions | the findings whose probability is `total`).
  shares(run, weights, variable, total = run.total) {
    return run.gradient[variable].map((slope, state) => Math.exp(slope + weights[variable][state] - total));
  }

  // The logarithm of a run's sum, had one finding been cleared.
  cleared(run, variable) {
    return logSum(run.gradient[variable].map((slope, state) => slope + this.blank[variable][state]));
  }

  advise(findings) {
    const weights = this.weights(findings);
    const run = this.network.run(weights);
    if (run.total === NEVER) return { conflict: this.conflict(findings, run) };
    const posteriors = this.faults.map((fault) => this.shares(run, weights, fault.variable));
    const decisions = this.faults.map((fault, f) => bestDecision(fault, posteriors[f]));
    const live = this.network.allStates.map((states, variable) =>
      states.filter((state) => run.gradient[variable][state] + weights[variable][state] !== NEVER),
    );
    const now = { weights, live, total: run.total, risk: sum(decisions.map((own) => own.cost)) };
    const ranked = posteriors
      .flatMap((shares, f) => shares.map((share, state) => ({ f, state, share, normal: this.faults[f].normal[state] })))
      .sort((a, b) => a.normal - b.normal || b.share - a.share);
    const lead = ranked.find((own) => !findings.has(this.faults[own.f].variable)) ?? ranked[0];
    const open = this.nodes.filter((node) => node.cost !== null && findings.get(node.variable)?.length !== 1);
    const tests = this.singleTests(open, now, posteriors);
    return {
      ranked,
      lead,
      decisions,
      risk: now.risk,
      contributions: this.contributions(findings, weights, run, lead),
      tests,
      plan: this.priced ? this.plan(tests, now) : null,
    };
  }

  // The findings of which any one may be cleared; or else some that must all be.
  conflict(findings, run) {
    const singles = [...findings.keys()].filter((variable) => this.cleared(run, variable) !== NEVER);
    if (singles.length) return { any: true, variables: singles };
    const kept = new Map();
    for (const [variable, allowed] of findings) {
      const weights = this.weights(kept.set(variable, allowed));
      const live = weights.map((own) => range(own.length).filter((state) => own[state] !== NEVER));
      if (this.network.run(weights, live).total === NEVER) kept.delete(variable);
    }
    return { any: false, variables: [...findings.keys()].filter((variable) => !kept.has(variable)) };
  }

  // For each finding, the leading fault's probability now, less what it would be without that finding.
  contributions(findings, weights, run, lead) {
    const fault = this.faults[lead.f].variable;
    const narrowed = this.network.run(weights, replaced(this.network.allStates, fault, [lead.state]));
    const without = (variable) => Math.exp(this.cleared(narrowed, variable) - this.cleared(run, variable));
    return new Map([...findings.keys()].map((variable) => [variable, lead.share - without(variable)]));
  }

  // Each test's `saving` in expected error cost, and the share of the faults' entropy that it removes.
  singleTests(open, now, posteriors) {
    const tests = open.map((node) => ({ node, saving: 0, nats: 0 }));
    this.faults.forEach((fault, f) => {
      const runs = this.network.allStates[fault.variable].map((state) =>
        open.length && posteriors[f][state] > 0
          ? this.network.run(now.weights, replaced(now.live, fault.variable, [state]))
          : null,
      );
      const before = { cost: bestDecision(fault, posteriors[f]).cost, nats: entropy(posteriors[f]) };
      for (const test of tests.filter((own) => now.live[own.node.variable].length > 1)) {
        const { variable } = test.node;
        const joint = runs.map((run) => run && this.shares(run, now.weights, variable, now.total));
        test.saving += before.cost;
        test.nats += before.nats;
        for (const result of now.live[variable]) {
          const column = joint.map((shares) => (shares ? shares[result] : 0));
          test.saving -= this.priced ? bestDecision(fault, column).cost : 0;
          test.nats -= entropy(column) - entropy([sum(column)]);
        }
      }
    });
    const whole = sum(posteriors.map(entropy));
    return tests.map(({ node, saving, nats }) => ({
      node,
      saving: this.priced && saving > this.tie ? saving : 0,
      share: nats > 1e-12 ? Math.min(1, nats / whole) : 0,
    }));
  }

  // The first test of the cheapest plan over the most promising tests, or null to stop; and whether no other could help.
  plan(tests, now) {
    const mandatory = tests.find((test) => test.node.mandatory);
    if (mandatory) return { test: mandatory, proved: false };
    const varying = tests.filter((test) => now.live[test.node.variable].length > 1);
    if (varying.every((test) => test.node.cost >= now.risk)) return { test: null, proved: true };
    const gain = (test) => Math.max(test.saving, test.share * now.risk);
    const orders = [
      (test) => test.saving - test.node.cost,
      (test) => gain(test) / (test.node.cost + this.tie),
      (test) => gain(test) - test.node.cost,
    ].map((score) => [...varying].sort((a, b) => score(b) - score(a)));
    const [best] = orders[0];
    const rowWork = this.network.run(now.weights, now.live, []).work;
    const cellWork = sum(this.faults.map((fault) => now.live[fault.variable].length * fault.decisions.length));
    const chosen = [];
    for (const test of new Set([best, ...range(varying.length).flatMap((k) => [orders[1][k], orders[2][k]])])) {
      const sizes = [...chosen, test].map((own) => now.live[own.node.variable].length);
      const work = sizes.reduce((a, b) => a * b, rowWork) + sizes.reduce((a, b) => a * (b + 1), 4 + cellWork / 8);
      if (work <= MOST_WORK) chosen.push(test);
    }
    const first = chosen.includes(best)
      ? this.firstOf(chosen.sort(byPrice), now)
      : best.saving > best.node.cost
        ? best
        : null;
    return { test: first, proved: chosen.length === varying.length };
  }

  // Backward induction over the partial results of some tests, in which -1 stands for "not done". A later test must
  // win by more than rounding.
  firstOf(chosen, now) {
    const results = chosen.map((test) => now.live[test.node.variable]);
    const wanted = this.faults.map((fault) => fault.variable);
    const known = new Map();
    const after = (done, t) => results[t].map((state) => solved(replaced(done, t, state)));
    const jointAt = (done) => {
      const live = [...now.live];
      for (const [t, test] of chosen.entries())
        live[test.node.variable] = this.network.oneState[test.node.variable][done[t]];
      const run = this.network.run(now.weights, live, wanted);
      return this.faults.map((fault) => this.shares(run, now.weights, fault.variable, now.total));
    };
    const solved = (done) => {
      const key = done.reduce((number, state, t) => number * (chosen[t].node.states.length + 1) + state + 1, 0);
      if (known.has(key)) return known.get(key);
      const options = range(chosen.length)
        .filter((t) => done[t] < 0)
        .map((t) => ({ test: chosen[t], later: after(done, t) }));
      const parts = options[0]?.later;
      const joint = parts
        ? parts[0].joint.map((shares, f) => shares.map((_, s) => sum(parts.map((own) => own.joint[f][s]))))
        : jointAt(done);
      const found = { joint, test: null, cost: sum(this.faults.map((fault, f) => bestDecision(fault, joint[f]).cost)) };
      for (const { test, later } of options) {
        const cost = (test.node.cost + this.tie) * sum(joint[0]) + sum(later.map((own) => own.cost));
        if (cost + (this.tie / 16) * sum(joint[0]) < found.cost) Object.assign(found, { test, cost });
      }
      known.set(key, found);
      return found;
    };
    return solved(chosen.map(() => -1)).test;
  }
}
