// Exact inference: variable elimination in logarithms, and its derivatives by one pass back.
// The derivatives give every variable's posterior, and the effect of clearing each finding (Darwiche, 2003).

export const NEVER = Number.NEGATIVE_INFINITY; // The logarithm of zero.
const CELLS_PER_STEP = 12; // Setting one step up takes about as long as so many cells.

function logAdd(a, b) {
  if (a === NEVER) return b;
  return a > b ? a + Math.log1p(Math.exp(b - a)) : b + Math.log1p(Math.exp(a - b));
}

export function logSum(logs) {
  return logs.reduce((sum, value) => (value === NEVER ? sum : logAdd(sum, value)), NEVER);
}

export function range(length) {
  return Array.from({ length }, (_, k) => k);
}

function unpacked({ base64, dtype }) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return dtype === "<f4" ? Float64Array.from(new Float32Array(bytes.buffer)) : new Float64Array(bytes.buffer);
}

// How far a table over `scope` moves for one step along each of the `axes`.
function stridesOf(scope, axes, sizes) {
  return axes.map((variable) => {
    const place = scope.indexOf(variable);
    return place < 0 ? 0 : scope.slice(place + 1).reduce((cells, other) => cells * sizes[other], 1);
  });
}

// One step of the elimination. Its factors are the earlier steps' messages, and then its tables.
class Bucket {
  constructor({ variable, rest, tables, steps }, sizes, allTables, earlier) {
    const factors = [...steps.map((step) => earlier[step]), ...tables.map((table) => allTables[table])];
    const cells = rest.reduce((product, other) => product * sizes[other], 1);
    this.variable = variable;
    this.scope = rest;
    this.values = new Float64Array(cells);
    this.slopes = new Float64Array(cells).fill(NEVER); // `backward` clears each that it uses.
    this.inputs = factors.map((factor) => factor.values);
    this.children = steps.map((step) => earlier[step]);
    this.visited = 0; // The cells of the last `forward`.
    this.stale = true; // Whether this run needs a new message.
    this.hasNewTable = false; // Whether one of its tables has been set since the last run.
    this.needed = true; // Whether this run's pass back comes here.
    this.stateStrides = Int32Array.from(factors, (factor) => stridesOf(factor.scope, [variable], sizes)[0]);
    // For each axis, the stride of every factor, and last that of this step's own message.
    const strides = [...factors, this].map((factor) => stridesOf(factor.scope, rest, sizes));
    this.strides = rest.map((_, axis) => Int32Array.from(strides, (byAxis) => byAxis[axis]));
    this.offsets = new Int32Array(factors.length + 1);
    this.digits = new Int32Array(rest.length);
    this.terms = new Float64Array(sizes[variable]);
  }

  move(axis, steps) {
    const strides = this.strides[axis];
    for (let f = 0; f < strides.length; f++) this.offsets[f] += steps * strides[f];
  }

  // `first` and `next` walk over the message's cells, through the `live` states of each variable only.
  first(live) {
    this.offsets.fill(0);
    for (let axis = 0; axis < this.scope.length; axis++) {
      this.digits[axis] = 0;
      this.move(axis, live[this.scope[axis]][0]);
    }
  }

  next(live) {
    for (let axis = this.scope.length - 1; axis >= 0; axis--) {
      const states = live[this.scope[axis]];
      if (states.length === 1) continue;
      const before = this.digits[axis];
      const after = before + 1 < states.length ? before + 1 : 0;
      this.digits[axis] = after;
      this.move(axis, states[after] - states[before]);
      if (after > 0) return true;
    }
    return false;
  }

  // Each cell of the message is a log-sum-exp over the variable's live states.
  forward(live, weights) {
    const { inputs, offsets, stateStrides, terms } = this;
    const states = live[this.variable];
    this.visited = 0;
    this.first(live);
    do {
      let peak = NEVER;
      for (let k = 0; k < states.length; k++) {
        let term = weights[states[k]];
        for (let f = 0; f < inputs.length && term !== NEVER; f++) {
          term += inputs[f][offsets[f] + stateStrides[f] * states[k]];
        }
        terms[k] = term;
        if (term > peak) peak = term;
      }
      let sum = 0;
      for (let k = 0; k < states.length; k++) {
        if (terms[k] !== NEVER) sum += terms[k] === peak ? 1 : Math.exp(terms[k] - peak);
      }
      this.values[offsets[inputs.length]] = sum === 1 ? peak : peak + Math.log(sum);
      this.visited += states.length;
    } while (this.next(live));
  }

  // The derivative by one factor is the product of the others. Zeros are counted, since they cannot be divided out.
  backward(live, weights, gradient) {
    const { children, inputs, offsets, stateStrides } = this;
    const states = live[this.variable];
    this.first(live);
    do {
      const slope = this.slopes[offsets[inputs.length]];
      this.slopes[offsets[inputs.length]] = NEVER;
      for (let k = 0; k < states.length && slope !== NEVER; k++) {
        const state = states[k];
        let product = slope;
        let zeros = 0;
        for (let f = 0; f < inputs.length && zeros < 2; f++) {
          const value = inputs[f][offsets[f] + stateStrides[f] * state];
          if (value === NEVER) zeros++;
          else product += value;
        }
        if (zeros === 0) gradient[state] = logAdd(gradient[state], product);
        if (zeros > 1 || weights[state] === NEVER) continue;
        for (let f = 0; f < children.length; f++) {
          const { needed, slopes } = children[f];
          const cell = offsets[f] + stateStrides[f] * state;
          const value = inputs[f][cell];
          if (!needed || (zeros === 1 && value !== NEVER)) continue;
          slopes[cell] = logAdd(slopes[cell], product + weights[state] - (zeros ? 0 : value));
        }
      }
    } while (this.next(live));
  }
}

export class Network {
  constructor({ sizes, tables, buckets }) {
    const unpackedTables = tables.map((table) => ({ scope: table.scope, values: unpacked(table) }));
    this.allStates = sizes.map(range);
    this.oneState = this.allStates.map((states) => states.map((state) => [state]));
    this.last = { weights: [], live: [] };
    this.buckets = [];
    for (const bucket of buckets) this.buckets.push(new Bucket(bucket, sizes, unpackedTables, this.buckets));
    this.tables = unpackedTables;
    this.bucketOfTable = new Map(buckets.flatMap((bucket, b) => bucket.tables.map((table) => [table, b])));
  }

  // Gives a table these logarithms in all later runs.
  setTable(table, logs) {
    const { values } = this.tables[table];
    if (logs.every((log, cell) => log === values[cell])) return;
    values.set(logs);
    this.buckets[this.bucketOfTable.get(table)].hasNewTable = true;
  }

  // `weights` has a logarithm for each state of each variable, and only the `live` states are summed over.
  // `total` is the logarithm of the sum, and `gradient` that of its derivative by each live state's weight, for the
  // `wanted` variables or all. A message is kept while its variables have the same arrays, so never change those.
  run(weights, live = this.allStates, wanted = null) {
    const changed = live.map((states, v) => states !== this.last.live[v] || weights[v] !== this.last.weights[v]);
    const gradient = live.map(() => null);
    const root = this.buckets.at(-1);
    let work = 0;
    this.last = { weights, live };
    for (const bucket of this.buckets) {
      const { children, scope, variable } = bucket;
      bucket.stale = changed[variable] || scope.some((v) => changed[v]) || children.some((child) => child.stale);
      bucket.stale ||= bucket.hasNewTable;
      bucket.hasNewTable = false;
      bucket.needed = !wanted || wanted.includes(variable) || children.some((child) => child.needed);
      if (bucket.stale) bucket.forward(live, weights[variable]);
      work += CELLS_PER_STEP + bucket.visited;
    }
    root.slopes[0] = 0;
    for (let b = this.buckets.length - 1; b >= 0; b--) {
      const { needed, variable } = this.buckets[b];
      if (!needed) continue;
      gradient[variable] = this.allStates[variable].map(() => NEVER);
      this.buckets[b].backward(live, weights[variable], gradient[variable]);
    }
    return { total: root.values[0], gradient, work };
  }
}
