"""What one classifier makes of a state that only the other has, as after a state was renamed, split or merged.

A state that both have is itself. Any other is read as "one of my states that the other lacks", which is exact for a
single renaming, split or merge.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence, Potential
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Ints, Mask, log

_UNSHARED = -2  # The translation of a state that this classifier lacks.


class Translation(NamedTuple):
    """How one classifier reads the other's states of a variable.

    Attributes
    ----------
    variable, other_place
        The variable's position in this classifier, and that of the other's reading in the shared domain.
    codes
        This classifier's code for each of the other's, and last for a missing value.
    is_unshared
        Which of this classifier's states the other lacks.
    is_ambiguous
        Whether each has several states that the other lacks. Neither then tells its own such states apart.
    """

    variable: int
    other_place: int
    codes: Ints
    is_unshared: Mask
    is_ambiguous: bool

    @staticmethod
    def of(own: Domain, other: Domain, name: Hashable, other_place: int, by_position: bool) -> Translation:
        """``by_position`` says that the states were only renamed, and keep their order."""
        i = own.positions[name]
        named = [own.matchers[i].named(state) for state in other.states[other.positions[name]]]
        codes = np.arange(len(named)) if by_position else np.where(np.array(named) < 0, _UNSHARED, named)
        is_unshared = ~np.isin(np.arange(own.sizes[i]), codes)
        is_ambiguous = min(is_unshared.sum(), (codes == _UNSHARED).sum()) > 1
        return Translation(i, other_place, np.append(codes, MISSING), is_unshared, bool(is_ambiguous))

    def applied(self, evidence: Evidence, shared_codes: Codes) -> Evidence:
        """This classifier's rows, with the variable filled in from the other's reading wherever its own is missing."""
        own_codes = evidence.codes[self.variable]
        codes = np.where(own_codes >= 0, own_codes, self.codes[shared_codes[self.other_place]])
        is_any_unshared = codes == _UNSHARED
        if self.is_ambiguous:
            is_any_unshared |= (codes >= 0) & self.is_unshared[codes.clip(min=0)]

        unshared = np.flatnonzero(self.is_unshared)
        all_codes = evidence.codes.copy()
        all_codes[self.variable] = np.where(is_any_unshared, unshared[0] if len(unshared) == 1 else MISSING, codes)
        potentials = dict(evidence.potentials)
        if len(unshared) > 1 and is_any_unshared.any():
            logs = np.array([np.zeros(len(self.is_unshared)), log(self.is_unshared.astype(np.float64))])
            potentials[self.variable] = Potential.on_states(self.variable, logs, is_any_unshared.astype(np.intp))
        return Evidence(all_codes, potentials)
