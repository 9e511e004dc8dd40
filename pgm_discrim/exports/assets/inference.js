// Exact inference: variable elimination in logarithms, and its derivatives by one pass back.
// The derivatives give every variable's posterior, and the effect of clearing each finding (Darwiche, 2003).

export const NEVER = Number.NEGATIVE_INFINITY; // The logarithm of zero.
const UNLISTED = -1; // The `termCount` of a step whose message has changed since its terms were listed.
const CELLS_PER_STEP = 12; // Setting one step up takes about as long as so many cells.

function logAdd(a, b) {
  if (a === NEVER) return b;
  return a > b ? a + Math.log1p(Math.exp(b - a)) : b + Math.log1p(Math.exp(a - b));
}

export function logSum(logs) {
  return logs.reduce((total, value) => (value === NEVER ? total : logAdd(total, value)), NEVER);
}

export function sum(values) {
  return values.reduce((a, b) => a + b, 0);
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
    this.masses = new Float64Array(cells); // The probabilities of the message's cells. `spread` clears them too.
    this.termCount = UNLISTED; // This and the next two are from `listTerms`.
    this.shares = new Float64Array();
    this.places = new Int32Array();
    this.inputs = factors.map((factor) => factor.values);
    this.children = steps.map((step) => earlier[step]);
    this.visited = 0; // The cells of the last `forward`.
    this.stale = true; // Whether this run needs a new message.
    this.hasNewTable = false; // Whether one of its tables has been set since the last run.
    this.needed = true; // Whether `spread` must come here.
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

  // The logarithm of the factors' product, at the current cell and one state of the variable.
  term(weights, state) {
    const { inputs, offsets, stateStrides } = this;
    let term = weights[state];
    for (let f = 0; f < inputs.length && term !== NEVER; f++) term += inputs[f][offsets[f] + stateStrides[f] * state];
    return term;
  }

  // Each cell of the message is a log-sum-exp over the variable's live states.
  forward(live, weights) {
    const { inputs, offsets, terms } = this;
    const states = live[this.variable];
    this.visited = 0;
    this.termCount = UNLISTED;
    this.first(live);
    do {
      let peak = NEVER;
      for (let k = 0; k < states.length; k++) {
        const term = this.term(weights, states[k]);
        terms[k] = term;
        if (term > peak) peak = term;
      }
      let scaled = 0;
      for (let k = 0; k < states.length; k++) {
        if (terms[k] !== NEVER) scaled += terms[k] === peak ? 1 : Math.exp(terms[k] - peak);
      }
      this.values[offsets[inputs.length]] = scaled === 1 ? peak : peak + Math.log(scaled);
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
          const { slopes } = children[f];
          const cell = offsets[f] + stateStrides[f] * state;
          const value = inputs[f][cell];
          if (zeros === 1 && value !== NEVER) continue;
          slopes[cell] = logAdd(slopes[cell], product + weights[state] - (zeros ? 0 : value));
        }
      }
    } while (this.next(live));
  }

  // Lists the terms that are not zero, for `spread`. Each has its share of its cell of the message, and its `places`:
  // that cell, the variable's state, and its cell in each child's message.
  listTerms(live, weights) {
    const { children, inputs, offsets, stateStrides } = this;
    const states = live[this.variable];
    if (this.shares.length < this.visited) {
      this.shares = new Float64Array(this.visited);
      this.places = new Int32Array(this.visited * (2 + children.length));
    }
    let count = 0;
    let place = 0;
    this.first(live);
    do {
      const cell = offsets[inputs.length];
      for (let k = 0; k < states.length && this.values[cell] !== NEVER; k++) {
        const state = states[k];
        const share = states.length > 1 ? Math.exp(this.term(weights, state) - this.values[cell]) : 1;
        if (share === 0) continue;
        this.shares[count++] = share;
        this.places[place++] = cell;
        this.places[place++] = state;
        for (let f = 0; f < children.length; f++) this.places[place++] = offsets[f] + stateStrides[f] * state;
      }
    } while (this.next(live));
    this.termCount = count;
  }

  // Shares each cell's probability among the variable's states, in `marginal`, and among the cells of earlier messages.
  spread(live, weights, marginal) {
    if (this.termCount === UNLISTED) this.listTerms(live, weights);
    const { children, masses, places, shares, termCount } = this;
    const width = 2 + children.length;
    const receivers = [marginal, ...children.map((child) => (child.needed ? child.masses : null))];
    for (const [r, receiver] of receivers.entries()) {
      for (let t = 0; receiver && t < termCount; t++) {
        receiver[places[t * width + 1 + r]] += masses[places[t * width]] * shares[t];
      }
    }
    for (let t = 0; t < termCount; t++) masses[places[t * width]] = 0;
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

  // `weights` has a logarithm for each state of each variable, and only the `live` states are summed over. `total` is
  // the logarithm of the sum. A message is kept while its variables have the same arrays, so never change those.
  sum(weights, live) {
    const changed = live.map((states, v) => states !== this.last.live[v] || weights[v] !== this.last.weights[v]);
    let work = 0;
    this.last = { weights, live };
    for (const bucket of this.buckets) {
      const { children, scope, variable } = bucket;
      bucket.stale = changed[variable] || scope.some((v) => changed[v]) || children.some((child) => child.stale);
      bucket.stale ||= bucket.hasNewTable;
      bucket.hasNewTable = false;
      if (bucket.stale) bucket.forward(live, weights[variable]);
      work += CELLS_PER_STEP + bucket.visited;
    }
    return { total: this.buckets.at(-1).values[0], work };
  }

  // The `total`, and as `gradient` the logarithm of the sum's derivative by each live state's weight.
  run(weights, live = this.allStates) {
    const { total } = this.sum(weights, live);
    const gradient = this.allStates.map((states) => states.map(() => NEVER));
    this.buckets.at(-1).slopes[0] = 0;
    for (let b = this.buckets.length - 1; b >= 0; b--) {
      const { variable } = this.buckets[b];
      this.buckets[b].backward(live, weights[variable], gradient[variable]);
    }
    return { total, gradient };
  }

  // By variable, for the `wanted` ones: each state's part of the sum, divided by exp(`logDivisor`).
  marginals(weights, live, wanted, logDivisor) {
    const { total } = this.sum(weights, live);
    for (const bucket of this.buckets) {
      bucket.needed = wanted.has(bucket.variable) || bucket.children.some((child) => child.needed);
    }
    const marginals = [];
    this.buckets.at(-1).masses[0] = Math.exp(total - logDivisor);
    for (let b = this.buckets.length - 1; b >= 0; b--) {
      const { needed, variable } = this.buckets[b];
      if (!needed) continue;
      marginals[variable] = new Float64Array(this.allStates[variable].length);
      this.buckets[b].spread(live, weights[variable], marginals[variable]);
    }
    return marginals;
  }
}
