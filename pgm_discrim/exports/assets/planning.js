// Which test to do next: the first of the cheapest plan over the most promising tests.
// `now` is the case so far: its `weights`, its `live` states, the logarithm of its probability as `total`, and its `risk`.

import { sum } from "./inference.js";

const MAX_WORK = 400000; // The cells that planning may visit after one click, which takes a few milliseconds.
const WORK_BEFORE_STOP = 16 * MAX_WORK; // A wrong "Stop" is never put right by a later step, so it gets a wider search.
const STOP = -1; // In place of a test's number.

const byPrice = (a, b) => a.node.cost - b.node.cost || a.node.variable - b.node.variable;

// Every partial set of results of some tests, as a number with a digit for each test. The highest digit means that the
// test has not been done. So doing a test always leads to a lower number, and the last number is the case as it is.
class PartialResults {
  constructor(resultCounts) {
    this.notDone = Int32Array.from(resultCounts);
    this.digits = new Int32Array(resultCounts.length);
    this.strides = new Int32Array(resultCounts.length);
    this.count = 1;
    for (let t = resultCounts.length - 1; t >= 0; t--) {
      this.strides[t] = this.count;
      this.count *= resultCounts[t] + 1;
    }
  }

  // Moves the `digits` on to those of the next number.
  advance() {
    const { digits, notDone } = this;
    for (let t = digits.length - 1; t >= 0 && ++digits[t] > notDone[t]; t--) digits[t] = 0;
  }
}

export class Planner {
  constructor(network, faults, tie) {
    this.network = network;
    this.faults = faults;
    this.tie = tie;
    this.faultVariables = new Set(faults.map((fault) => fault.variable));
  }

  // The first test of the cheapest plan over the most promising tests, or null to stop; and whether no other could help.
  plan(tests, now) {
    const mandatory = tests.find((test) => test.node.mandatory);
    if (mandatory) return { test: mandatory, proved: false };
    const varying = tests.filter((test) => now.live[test.node.variable].length > 1);
    if (varying.every((test) => test.node.cost >= now.risk)) return { test: null, proved: true };

    const gain = (test) => Math.max(test.saving, test.share * now.risk);
    const sortedBy = (score) => [...varying].sort((a, b) => score(b) - score(a));
    const [best] = sortedBy((test) => test.saving - test.node.cost);
    const byGainPerCost = sortedBy((test) => gain(test) / (test.node.cost + this.tie));
    const byNetGain = sortedBy((test) => gain(test) - test.node.cost);
    const inTurns = byGainPerCost.flatMap((test, k) => [test, byNetGain[k]]);
    const candidates = new Set([best, ...inTurns]);

    const planWithin = (maxWork) => {
      const chosen = this.withinWork(candidates, now, maxWork);
      const proved = chosen.length === varying.length;
      if (chosen.includes(best)) return { test: this.firstOf(chosen.sort(byPrice), now), proved };
      return { test: best.saving > best.node.cost ? best : null, proved };
    };
    const quick = planWithin(MAX_WORK);
    return quick.test || quick.proved ? quick : planWithin(WORK_BEFORE_STOP);
  }

  // Takes each candidate in turn, if a plan over it and those already taken stays within `maxWork`.
  withinWork(candidates, now, maxWork) {
    const runWork = this.network.sum(now.weights, now.live).work;
    const lossCells = sum(this.faults.map((fault) => now.live[fault.variable].length * fault.decisions.length));
    const chosen = [];
    for (const test of candidates) {
      const sizes = [...chosen, test].map(({ node }) => now.live[node.variable].length);
      // There is a run for each full set of results, and a decision for each partial one.
      const inferenceWork = sizes.reduce((work, size) => work * size, runWork);
      const decisionWork = sizes.reduce((work, size) => work * (size + 1), 4 + lossCells / 8);
      if (inferenceWork + decisionWork <= maxWork) chosen.push(test);
    }
    return chosen;
  }

  // The first test of the best plan, or null, by backward induction. A later test must win by more than rounding.
  // Each partial set of results has a record in `sums`: its probability, and then the loss of each decision on each
  // fault. Those losses, and the `costs` of the best plans from there on, are weighted by that probability.
  firstOf(chosen, now) {
    const results = new PartialResults(chosen.map(({ node }) => now.live[node.variable].length));
    const { count, digits, notDone, strides } = results;
    const prices = Float64Array.from(chosen, ({ node }) => node.cost + this.tie);
    const width = 1 + sum(this.faults.map((fault) => fault.decisions.length));
    const sums = new Float64Array(count * width);
    const costs = new Float64Array(count);

    let bestTest = STOP;
    for (let key = 0; key < count; key++, results.advance()) {
      const record = key * width;
      let open = 0;
      while (open < chosen.length && digits[open] < notDone[open]) open++;
      if (open === chosen.length) this.writeRecord(sums, record, this.liveAt(digits, chosen, now), now);
      else addBranches(sums, record, width, strides[open], notDone[open]);

      const probability = sums[record];
      let bestCost = this.costOfStopping(sums, record);
      bestTest = STOP;
      for (let t = open; t < chosen.length; t++) {
        if (digits[t] < notDone[t]) continue;
        let cost = prices[t] * probability;
        for (let back = notDone[t]; back > 0; back--) cost += costs[key - back * strides[t]];
        if (cost + (this.tie / 16) * probability < bestCost) {
          bestCost = cost;
          bestTest = t;
        }
      }
      costs[key] = bestCost;
    }
    return bestTest === STOP ? null : chosen[bestTest];
  }

  // The live states once all the `chosen` tests have the results that the `digits` stand for.
  liveAt(digits, chosen, now) {
    const live = [...now.live];
    for (const [t, { node }] of chosen.entries()) {
      live[node.variable] = this.network.oneState[node.variable][now.live[node.variable][digits[t]]];
    }
    return live;
  }

  // Writes the record of a full set of results, which leaves the `live` states.
  writeRecord(sums, record, live, now) {
    const marginals = this.network.marginals(now.weights, live, this.faultVariables, now.total);
    sums[record] = sum(marginals[this.faults[0].variable]);
    let place = record + 1;
    for (const { decisions, losses, variable } of this.faults) {
      for (const state of live[variable]) {
        const share = marginals[variable][state];
        for (let d = 0; d < decisions.length && share > 0; d++) sums[place + d] += share * losses[state][d];
      }
      place += decisions.length;
    }
  }

  // The sum, over the faults, of a record's least loss.
  costOfStopping(sums, record) {
    let cost = 0;
    let place = record + 1;
    for (const { decisions } of this.faults) {
      let least = sums[place];
      for (let d = 1; d < decisions.length; d++) least = Math.min(least, sums[place + d]);
      cost += least;
      place += decisions.length;
    }
    return cost;
  }
}

// A record is the sum of those for each result of any one test that has not been done.
function addBranches(sums, record, width, stride, resultCount) {
  for (let back = resultCount; back > 0; back--) {
    const branch = record - back * stride * width;
    for (let k = 0; k < width; k++) sums[record + k] += sums[branch + k];
  }
}
