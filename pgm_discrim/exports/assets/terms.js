// What a raw number says beyond its bin: a table over some variables, from the curve or the densities of its term.

import { NEVER } from "./inference.js";

// Each column of a piecewise polynomial. A piece holds its start, and the outer pieces go on without end.
function curveAt({ starts, pieces }, number) {
  const lastBegun = starts.findLastIndex((start) => start <= number);
  const piece = Math.max(0, lastBegun);
  const distance = number - starts[piece];
  return pieces[piece].map((powers) => powers.reduce((value, coefficient) => value * distance + coefficient, 0));
}

// A density's curve is one of the number's position between the bounds of its support.
function positionOf({ low, high, hasLow, hasHigh }, number) {
  if (!hasLow && !hasHigh) return number;
  return (hasLow ? Math.log(number - low) : 0) - (hasHigh ? Math.log(high - number) : 0);
}

function densityAt(formula, number) {
  const { support, atEnds } = formula;
  if (number > support.low && number < support.high) return curveAt(formula, positionOf(support, number))[0];
  const end = [support.low, support.high].indexOf(number);
  return atEnds[end] ?? NEVER;
}

// The log-densities less their offsets. A column whose bin has no mass is left to the model's tables, and so are all
// if they cannot be compared, as at an infinity.
function densityLogs({ formulas, offsets, hasMass }, number, bin, { largestNumber, leastPeak, lostPeak }) {
  const values = formulas.map((formula, column) => (hasMass[bin][column] ? densityAt(formula, number) : NEVER));
  const peak = Math.max(...values);
  const isInSupport = formulas.some(({ support }) => support.low <= number && number <= support.high);
  if (peak >= largestNumber || (peak < lostPeak && isInSupport)) return values.map(() => 0);
  const shortfall = Math.min(Math.max(peak, lostPeak) - leastPeak, 0);
  return values.map((value, column) => (hasMass[bin][column] ? value - shortfall - offsets[bin][column] : 0));
}

function curveLogs({ formulas, offsets }, number, bin) {
  return curveAt(formulas[0], number).map((value, column) => value - offsets[bin][column]);
}

// The logarithms of the table for a number in a bin. Their largest is 0, so that the model's others keep their digits.
export function termTable(term, typed, bin, limits) {
  const number = Math.max(-limits.largestNumber, Math.min(typed, limits.largestNumber));
  const logs = term.hasMass ? densityLogs(term, number, bin, limits) : curveLogs(term, number, bin);
  const peak = Math.max(...logs);
  return term.columns.map((column) => (peak === NEVER ? NEVER : logs[column] - peak));
}
