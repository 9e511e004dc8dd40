"""Exact log-odds, Markov checks and fixed-discrimination fitting for pgmpy's discrete networks.

It implements *Markov Property in Generative Classifiers* (Varando, Bielza, Larrañaga and Riccomagno).
"""

import importlib
from typing import TYPE_CHECKING, Any

from pgm_discrim.adapters.callables import from_callable
from pgm_discrim.adapters.pgmpy_in import from_pgmpy, moral_graph
from pgm_discrim.adapters.sklearn_in import from_sklearn
from pgm_discrim.analysis.attribution import explain
from pgm_discrim.analysis.capacity import count_decisions, decision_bound, dimension
from pgm_discrim.analysis.representation import Representation, represent
from pgm_discrim.analysis.xors import Xor, find_xor, xor_order
from pgm_discrim.checks import Check, check_independence, check_markov
from pgm_discrim.core.factorization import Violation, factorize, mobius_terms
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.limits import set_limits
from pgm_discrim.errors import (
    ConvergenceWarning,
    FileError,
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
from pgm_discrim.learning.fit import fit_fixed_discrimination
from pgm_discrim.model import MarkovClassifier
from pgm_discrim.report.analyze import Report, analyze

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # These two load scikit-learn and matplotlib, so they wait until they are asked for.
    if name == "FixedDiscriminationClassifier":
        return importlib.import_module("pgm_discrim.estimator").FixedDiscriminationClassifier
    if name == "plot":
        return importlib.import_module("pgm_discrim.plot")
    raise AttributeError(f"module 'pgm_discrim' has no attribute {name!r}")
