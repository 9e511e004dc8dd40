"""Exact inference. The rest of the package uses the names below, and none of the modules behind them.

- ``Distribution`` answers questions about one model, whose g may be a mixture over a ``hidden_variable``.
  ``ChordalFamily`` serves the fit of its components. A ``LatentDistribution`` has a network's hidden nodes.
- ``log_linear_family`` makes a ``LogLinear``, whose ``Calibration`` gives a solver marginals, Hessian products and
  expected counts.
- ``TableCounter`` gives the expected counts of any tables, with or without a junction tree.
- ``CellCounts`` and ``RepeatedScores`` serve the sensitivity to a network's entries, and ``JointTable`` testing plans.
- ``case_inference_of`` gives what the questions about a case need, and ``MarginTree`` their proofs.
- ``levelled_circuit`` gives an arithmetic circuit as arrays, for export.
- ``sum_out`` and ``reaching_class`` turn tables into fewer tables, and ``tree_cells`` and ``eliminate`` give costs.
"""

from pgm_discrim.inference.cases import CaseInference, case_inference_of, linked_to
from pgm_discrim.inference.circuit.levels import Level, LevelledCircuit, SumGroup, levelled_circuit
from pgm_discrim.inference.cpd_queries import CellCounts, RepeatedScores
from pgm_discrim.inference.distribution import Distribution, hidden_variable
from pgm_discrim.inference.joint_table import JointTable
from pgm_discrim.inference.latent import LatentDistribution, terms_of_function
from pgm_discrim.inference.log_linear.chordal import ChordalFamily
from pgm_discrim.inference.log_linear.expected_counts import TableCounter
from pgm_discrim.inference.log_linear.family import Calibration, LogLinear, log_linear_family
from pgm_discrim.inference.max_sum.margin_tree import ClassPairs, DecisionMargins, MarginTree
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.inference.protocol import Posteriors
from pgm_discrim.inference.summation import reaching_class, sum_out
from pgm_discrim.inference.tree.junction_tree import tree_cells

__all__ = [
    "Calibration",
    "CaseInference",
    "CellCounts",
    "ChordalFamily",
    "ClassPairs",
    "DecisionMargins",
    "Distribution",
    "JointTable",
    "LatentDistribution",
    "Level",
    "LevelledCircuit",
    "LogLinear",
    "MarginTree",
    "Posteriors",
    "RepeatedScores",
    "SumGroup",
    "TableCounter",
    "case_inference_of",
    "eliminate",
    "hidden_variable",
    "levelled_circuit",
    "linked_to",
    "log_linear_family",
    "reaching_class",
    "sum_out",
    "terms_of_function",
    "tree_cells",
]
