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

function formulaAt(formula, number) {
  const { support, atEnds } = formula;
  if (!support) return curveAt(formula, number);
  if (number > support.low && number < support.high) return curveAt(formula, positionOf(support, number));
  const end = [support.low, support.high].indexOf(number);
  return [atEnds[end] ?? NEVER];
}

// The logarithms of the table for a number in a bin. Their largest is 0, so that the model's others keep their digits.
export function termTable({ columns, formulas, offsets }, number, bin) {
  const values = formulas.flatMap((formula) => formulaAt(formula, number));
  const logs = values.map((value, column) => value - offsets[bin][column]);
  const peak = Math.max(...logs);
  return columns.map((column) => (peak === NEVER ? NEVER : logs[column] - peak));
}
