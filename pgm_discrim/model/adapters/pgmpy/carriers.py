"""pgmpy's CPD and network, with copies that keep what the package notes on them. Importing this module loads pgmpy.

pgmpy's own ``copy`` builds a bare object, and ``do`` and ``with_role`` go through it. Pickles name these classes.
"""

from __future__ import annotations

from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork


class CountedCPD(TabularCPD):  # type: ignore[misc]
    """A ``TabularCPD`` whose ``experience`` says how many cases its numbers stand for.

    Its ``within_bins`` has the distributions of a node whose states are bins of a number.
    """

    def copy(self) -> CountedCPD:
        copied: CountedCPD = super().copy()
        copied.__class__ = CountedCPD
        copied.experience = getattr(self, "experience", None)
        copied.within_bins = getattr(self, "within_bins", None)
        return copied


class AnnotatedNetwork(DiscreteBayesianNetwork):  # type: ignore[misc]
    """A ``DiscreteBayesianNetwork`` whose ``graph`` attribute holds its file's labels, drawing and roles."""

    def copy(self) -> AnnotatedNetwork:
        copied: AnnotatedNetwork = super().copy()
        copied.__class__ = AnnotatedNetwork
        copied.graph.update(self.graph)
        return copied
