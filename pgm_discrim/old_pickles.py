"""The migration that opens the pickles of earlier releases.

A pickle names each class by its module. Releases up to 0.3.0 wrote the module that defined the class, and most of those
have moved since. Each is made importable here, with only the classes that pickles took from it.

Public classes now pickle as ``pgm_discrim.<Name>``, so moving one adds nothing here. An internal class that pickles
hold, such as ``Table``, needs an entry when it moves.
"""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_OLD_MODULES = {
    "analysis.cases.counterfactuals": ["Counterfactuals"],
    "analysis.cases.reasons": ["Reasons"],
    "analysis.checks": ["Check"],
    "analysis.diagnosis.exact": ["ExactPlan"],
    "analysis.diagnosis.roles": ["Fault", "Roles"],
    "analysis.effects": ["Effect"],
    "analysis.needs.population": ["Loss"],
    "analysis.representation": ["Representation"],
    "analysis.structure.population": ["Loss"],
    "analysis.xor.finding": ["Xor"],
    "analysis.xor.questions": ["Xor"],
    "analysis.xors": ["Xor"],
    "checks": ["Check"],
    "core.domain": ["Domain", "Reading", "StateSpace"],
    "core.encoding": ["Encoder"],
    "core.matching": ["Matcher"],
    "core.spelling": ["GapSpellings", "Matcher"],
    "estimator": ["FixedDiscriminationClassifier"],
    "estimator.boosted_classifier": ["BoostedDiscriminationClassifier"],
    "estimator.classifier": ["FixedDiscriminationClassifier"],
    "estimator.fitted": ["FittedState"],
    "estimator.marginalizing_classifier": ["MarginalizingClassifier"],
    "estimator.parameter_estimators": ["ConditionalLikelihoodEstimator", "FixedDiscriminationEstimator"],
    "io.network_names": ["Renamed"],
    "marginalizing.filler": ["Filler"],
    "marginalizing.marginalizer": ["Marginalizer"],
    "marginalizing.raw_columns": ["RawColumn"],
    "model": ["MarkovClassifier", "_restore", "_restore_latent"],
    "refit.estimators": ["ConditionalLikelihoodEstimator", "FixedDiscriminationEstimator"],
    "report.analyze": ["Report"],
    "report.analyze.report": ["Report"],
    "report.case.facts": ["CaseFacts"],
    "report.case.report": ["CaseReport"],
    "report.case_facts": ["CaseFacts"],
    "report.case_report": ["CaseReport"],
    "report.compare.report": ["Comparison"],
    "report.comparison_report": ["Comparison"],
    "report.diagnosis.facts": ["DiagnosisFacts"],
    "report.diagnosis.report": ["DiagnosisReport"],
    "report.evaluate.report": ["Evaluation"],
    "report.findings": [
        "AnnotatedGraph",
        "Edge",
        "EdgeTest",
        "Findings",
        "Structure",
        "Trend",
        "Weighted",
        "XorFinding",
    ],
    "report.refit.report": ["RefitReport"],
    "report.refit_report": ["RefitReport"],
    "rows.likelihoods": ["Likelihoods"],
}
"""The names that stored pickles take from each module that no longer defines them."""

_TODAY = {
    "AnnotatedGraph": "render.graphs.AnnotatedGraph",
    "CaseFacts": "cases.report.facts.CaseFacts",
    "DiagnosisFacts": "diagnosis.facts.DiagnosisFacts",
    "Domain": "rows.domain.Domain",
    "Edge": "render.graphs.Edge",
    "EdgeTest": "audit.analyze.findings.EdgeTest",
    "Effect": "audit.effects.Effect",
    "Encoder": "rows.encoding.Encoder",
    "ExactPlan": "diagnosis.planning.exact.ExactPlan",
    "Fault": "diagnosis.roles.Fault",
    "Filler": "learning.marginalizing.filler.Filler",
    "Findings": "audit.analyze.findings.Findings",
    "FittedState": "learning.estimators.fitted.FittedState",
    "GapSpellings": "rows.spelling.GapSpellings",
    "Likelihoods": "old_pickles.OldLikelihoods",
    "Loss": "fitting.population.Loss",
    "Marginalizer": "learning.marginalizing.marginalizer.Marginalizer",
    "Matcher": "rows.matching.Matcher",
    "RawColumn": "learning.marginalizing.raw_columns.RawColumn",
    "Reading": "rows.reading.Reading",
    "Roles": "diagnosis.roles.Roles",
    "StateSpace": "rows.domain.StateSpace",
    "Structure": "render.graphs.AnnotatedGraph",
    "Trend": "audit.analyze.findings.Trend",
    "Weighted": "audit.analyze.findings.Weighted",
    "XorFinding": "audit.analyze.findings.XorFinding",
    "_restore": "model.classifier.restore_model",
    "_restore_latent": "model.classifier.restore_latent_model",
}
"""Where each of those names is today. The ones that are not listed are public."""


class OldLikelihoods:
    """The uncertain findings in a ``Plan`` of release 0.3.0, each as its ``weights``, in the order of their codes."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.weights: list[tuple[float, ...]] = list(state["_codes"])


def register() -> None:
    """Make each old module importable. One that still exists must be imported already, and gains its old names."""
    for old_module, names in _OLD_MODULES.items():
        module = _module_with_parents(f"pgm_discrim.{old_module}")
        vars(module)["__getattr__"] = partial(_look_up, module.__name__, names)


def _module_with_parents(name: str) -> ModuleType:
    """The imported module of this name, or else an empty one. Python imports a module's parents before it."""
    if name not in sys.modules:
        _module_with_parents(name.rpartition(".")[0])
        sys.modules[name] = ModuleType(name)
    return sys.modules[name]


def _look_up(old_module: str, names: list[str], name: str) -> Any:
    """The ``__getattr__`` of an old module. It imports today's module only when a pickle asks for a name."""
    if name not in names:
        raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
    path = "pgm_discrim." + _TODAY.get(name, name)
    module, _, attribute = path.rpartition(".")
    return getattr(import_module(module), attribute)
