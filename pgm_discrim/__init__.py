"""Ask a Bayesian network why, what to test next and how far to trust it, or learn one from a table.

It implements *Markov Property in Generative Classifiers* (Varando, Bielza, Larrañaga and Riccomagno).
"""

import importlib
from typing import TYPE_CHECKING, Any

from pgm_discrim import old_pickles, plot
from pgm_discrim.audit.analyze.report import Report, analyze
from pgm_discrim.audit.compare.disagreement import compare
from pgm_discrim.audit.compare.report import Comparison
from pgm_discrim.audit.structure.simplification import simplify
from pgm_discrim.cases.counterfactuals import Counterfactuals, counterfactual
from pgm_discrim.cases.explanation import explain
from pgm_discrim.cases.information import value_of_information
from pgm_discrim.cases.reasons import Reasons, sufficient_reason
from pgm_discrim.cases.report.report import CaseReport, case_report
from pgm_discrim.cases.same_decision import same_decision_probability
from pgm_discrim.core.factorization import Violation
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.diagnosis.diagnosis import Diagnosis
from pgm_discrim.diagnosis.plan import Plan
from pgm_discrim.diagnosis.report import DiagnosisReport
from pgm_discrim.editing.edits.findings import add_finding
from pgm_discrim.editing.edits.parents import add_parent
from pgm_discrim.editing.edits.removal import remove_nodes
from pgm_discrim.editing.edits.states import change_states
from pgm_discrim.editing.new_nodes import add_nodes
from pgm_discrim.editing.report import RefitReport
from pgm_discrim.editing.updating import update
from pgm_discrim.errors import (
    ConvergenceWarning,
    FileError,
    ImpossibleRowsWarning,
    InputError,
    InputTypeError,
    MissingExtraError,
    NonPositiveError,
    NoSingleModelError,
    NotMarkovError,
    PgmDiscrimError,
    PgmDiscrimWarning,
    TooLargeError,
    UndecidedError,
    UnknownStateError,
)
from pgm_discrim.evaluation.report import Evaluation, evaluate
from pgm_discrim.examples import example_network, load_votes
from pgm_discrim.exports.writer import export
from pgm_discrim.fitting.fixed_discrimination import fit_fixed_discrimination
from pgm_discrim.io.models.saving import load, save
from pgm_discrim.io.networks.reader import read_network
from pgm_discrim.io.networks.renaming import Renamed
from pgm_discrim.io.networks.writer import write_network
from pgm_discrim.io.tables.reader import read_table
from pgm_discrim.model.adapters.callables import from_callable
from pgm_discrim.model.adapters.pgmpy.log_odds import from_pgmpy
from pgm_discrim.model.adapters.sklearn.conversion import from_sklearn
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.rows.likelihoods import Likelihood
from pgm_discrim.support.limits import set_limits
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.version import __version__ as __version__
from pgm_discrim.theory.capacity import count_decisions, decision_bound, dimension
from pgm_discrim.theory.checks import Check, check_independence, check_markov
from pgm_discrim.theory.decomposition import factorize, mobius_terms
from pgm_discrim.theory.moral_graph import moral_graph
from pgm_discrim.theory.representation import Representation, represent
from pgm_discrim.theory.xor.finding import Xor, find_xor, xor_order
from pgm_discrim.trust.intervals import credible_interval
from pgm_discrim.trust.monotone import check_monotone
from pgm_discrim.trust.sensitivity import sensitivity

if TYPE_CHECKING:
    from pgm_discrim.editing.estimators import ConditionalLikelihoodEstimator, FixedDiscriminationEstimator
    from pgm_discrim.learning.estimators.boosted_classifier import BoostedDiscriminationClassifier
    from pgm_discrim.learning.estimators.classifier import FixedDiscriminationClassifier
    from pgm_discrim.learning.estimators.marginalizing_classifier import MarginalizingClassifier
    from pgm_discrim.learning.interactions.from_table import interaction_tests, learn_graph

old_pickles.register()

__all__ = [
    "BoostedDiscriminationClassifier",
    "CaseReport",
    "Check",
    "Comparison",
    "ConditionalLikelihoodEstimator",
    "ConvergenceWarning",
    "Counterfactuals",
    "Diagnosis",
    "DiagnosisReport",
    "DiscriminationFunction",
    "Evaluation",
    "FileError",
    "FitReport",
    "FixedDiscriminationClassifier",
    "FixedDiscriminationEstimator",
    "ImpossibleRowsWarning",
    "InputError",
    "InputTypeError",
    "Likelihood",
    "MarginalizingClassifier",
    "MarkovClassifier",
    "MissingExtraError",
    "NoSingleModelError",
    "NonPositiveError",
    "NotMarkovError",
    "PgmDiscrimError",
    "PgmDiscrimWarning",
    "Plan",
    "Reasons",
    "RefitReport",
    "Renamed",
    "Report",
    "Representation",
    "TooLargeError",
    "UndecidedError",
    "UnknownStateError",
    "Violation",
    "Xor",
    "add_finding",
    "add_nodes",
    "add_parent",
    "analyze",
    "case_report",
    "change_states",
    "check_independence",
    "check_markov",
    "check_monotone",
    "compare",
    "count_decisions",
    "counterfactual",
    "credible_interval",
    "decision_bound",
    "dimension",
    "evaluate",
    "example_network",
    "explain",
    "export",
    "factorize",
    "find_xor",
    "fit_fixed_discrimination",
    "from_callable",
    "from_pgmpy",
    "from_sklearn",
    "interaction_tests",
    "learn_graph",
    "load",
    "load_votes",
    "mobius_terms",
    "moral_graph",
    "plot",
    "read_network",
    "read_table",
    "remove_nodes",
    "represent",
    "same_decision_probability",
    "save",
    "sensitivity",
    "set_limits",
    "simplify",
    "sufficient_reason",
    "update",
    "value_of_information",
    "write_network",
    "xor_order",
]


# These load scikit-learn or pgmpy, so they wait until they are asked for.
_DEFERRED = {
    "BoostedDiscriminationClassifier": "learning.estimators.boosted_classifier",
    "MarginalizingClassifier": "learning.estimators.marginalizing_classifier",
    "ConditionalLikelihoodEstimator": "editing.estimators",
    "FixedDiscriminationClassifier": "learning.estimators.classifier",
    "FixedDiscriminationEstimator": "editing.estimators",
    "interaction_tests": "learning.interactions.from_table",
    "learn_graph": "learning.interactions.from_table",
}


@interruptible
def __getattr__(name: str) -> Any:
    if name in _DEFERRED:
        return getattr(importlib.import_module(f"pgm_discrim.{_DEFERRED[name]}"), name)
    raise AttributeError(f"module 'pgm_discrim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
