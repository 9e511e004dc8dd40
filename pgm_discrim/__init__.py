"""Exact log-odds, Markov checks and fixed-discrimination fitting for pgmpy's discrete networks.

It implements *Markov Property in Generative Classifiers* (Varando, Bielza, Larrañaga and Riccomagno).
"""

import importlib
from typing import TYPE_CHECKING, Any

from pgm_discrim import plot, released_names
from pgm_discrim.adapters.callables import from_callable
from pgm_discrim.adapters.pgmpy.log_odds import from_pgmpy, moral_graph
from pgm_discrim.adapters.sklearn.conversion import from_sklearn
from pgm_discrim.analysis.capacity import count_decisions, decision_bound, dimension
from pgm_discrim.analysis.cases.counterfactuals import Counterfactuals, counterfactual
from pgm_discrim.analysis.cases.explanation import explain
from pgm_discrim.analysis.cases.information import value_of_information
from pgm_discrim.analysis.cases.reasons import Reasons, sufficient_reason
from pgm_discrim.analysis.cases.stability import same_decision_probability
from pgm_discrim.analysis.checks import Check, check_independence, check_markov
from pgm_discrim.analysis.needs.simplifying import simplify
from pgm_discrim.analysis.representation import Representation, represent
from pgm_discrim.analysis.xor.questions import Xor, find_xor, xor_order
from pgm_discrim.core.factorization import Violation, factorize, mobius_terms
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import DiscriminationFunction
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
from pgm_discrim.examples import example_network, load_votes
from pgm_discrim.fitting.fixed_discrimination import fit_fixed_discrimination
from pgm_discrim.io.networks.network_reader import read_network
from pgm_discrim.io.networks.network_writer import write_network
from pgm_discrim.io.networks.renaming import Renamed
from pgm_discrim.io.saving import load, save
from pgm_discrim.io.tables import read_table
from pgm_discrim.model import MarkovClassifier
from pgm_discrim.report.analyze import Report, analyze
from pgm_discrim.report.case_report import CaseReport, case_report
from pgm_discrim.report.comparison import compare
from pgm_discrim.report.comparison_report import Comparison
from pgm_discrim.report.refit_report import RefitReport
from pgm_discrim.support.limits import set_limits

if TYPE_CHECKING:
    from pgm_discrim.estimator import (
        BoostedDiscriminationClassifier,
        ConditionalLikelihoodEstimator,
        FixedDiscriminationClassifier,
        FixedDiscriminationEstimator,
        interaction_tests,
        learn_graph,
    )

__version__ = "0.2.0"

released_names.register()

__all__ = [
    "BoostedDiscriminationClassifier",
    "CaseReport",
    "Check",
    "Comparison",
    "ConditionalLikelihoodEstimator",
    "ConvergenceWarning",
    "Counterfactuals",
    "DiscriminationFunction",
    "FileError",
    "FitReport",
    "FixedDiscriminationClassifier",
    "FixedDiscriminationEstimator",
    "ImpossibleRowsWarning",
    "InputError",
    "InputTypeError",
    "MarkovClassifier",
    "MissingExtraError",
    "NoSingleModelError",
    "NonPositiveError",
    "NotMarkovError",
    "PgmDiscrimError",
    "PgmDiscrimWarning",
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
    "analyze",
    "case_report",
    "check_independence",
    "check_markov",
    "compare",
    "count_decisions",
    "counterfactual",
    "decision_bound",
    "dimension",
    "example_network",
    "explain",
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
    "represent",
    "same_decision_probability",
    "save",
    "set_limits",
    "simplify",
    "sufficient_reason",
    "value_of_information",
    "write_network",
    "xor_order",
]


def __getattr__(name: str) -> Any:
    # The estimators load scikit-learn or pgmpy, so they wait until they are asked for.
    if name in __all__:
        return getattr(importlib.import_module("pgm_discrim.estimator"), name)
    raise AttributeError(f"module 'pgm_discrim' has no attribute {name!r}")
