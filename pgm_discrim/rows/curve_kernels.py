"""The loop that turns a column of raw numbers into a curve's potential, in one pass."""

from __future__ import annotations

from pgm_discrim.rows.curves import LARGEST_NUMBER
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import interpretable

_STEPS_PER_ROW = 12


@interpretable(lambda numbers, *_: _STEPS_PER_ROW * len(numbers), compile_seconds=0.5, lean=True)
def fill_curve_logs(
    numbers: Floats,
    bins: Codes,
    knots: Floats,
    bin_pieces: Ints,
    coefficients: Floats,
    bin_logs: Floats,
    logs: Floats,
    choices: Ints,
) -> int:
    """Fill ``logs`` and ``choices`` as a ``Potential`` has them, and return how many rows have a number.

    ``bin_pieces`` has the first and the last piece that each bin meets, which spares most of the search.
    ``coefficients`` is shaped (pieces, classes, powers), with the highest power first.
    """
    n_numbers = 0
    for row in range(len(numbers)):
        number = numbers[row]
        code = bins[row]
        if code < 0 or code >= len(bin_logs) or number != number:
            choices[row] = 0
            continue
        number = min(max(number, -LARGEST_NUMBER), LARGEST_NUMBER)

        piece = bin_pieces[code, 0]
        last_piece = bin_pieces[code, 1]
        while piece < last_piece:
            middle = (piece + last_piece + 1) // 2
            if number >= knots[middle]:
                piece = middle
            else:
                last_piece = middle - 1

        n_numbers += 1
        choices[row] = n_numbers
        distance = number - knots[piece]
        for k in range(coefficients.shape[1]):
            value = 0.0
            for power in range(coefficients.shape[2]):  # Horner's rule.
                value = value * distance + coefficients[piece, k, power]
            logs[n_numbers, k] = value - bin_logs[code, k]
    return n_numbers
