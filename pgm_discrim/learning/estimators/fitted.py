"""What a fit leaves in the estimator, and how that scores new rows."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.core.table import Table, arranged
from pgm_discrim.errors import InputError, NoSingleModelError
from pgm_discrim.inference import Distribution
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain, StateSpace, name_index
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.reading import Reading
from pgm_discrim.rows.spelling import listed_gaps
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.frames import named_frame
from pgm_discrim.support.wording import option


@dataclass(frozen=True)
class FittedState:
    """The internal side of a fitted estimator, which its ``EstimatorSubject`` holds.

    Attributes
    ----------
    models, classes, dropped, selection
        As the estimator's attributes of those names.
    columns
        The training table's columns in order, which name those of an array.
    averaged
        Whether the models' joint distributions are averaged, as in AODE.
    kind
        The name of the estimator's class.
    """

    models: list[MarkovClassifier]
    classes: NDArray[Any]
    columns: list[Any]
    dropped: dict[Any, str]
    selection: dict[str, Any]
    averaged: bool
    kind: str = "FixedDiscriminationClassifier"

    @property
    def domain(self) -> Domain:
        return self.models[0].coded.domain

    def knowing_gaps(self, missing_values: Any) -> FittedState:
        """The state with ``missing_values`` moved into its models, where release 0.1.0 did not keep them."""
        old_domain = self.domain
        reading = old_domain.reading | Reading(listed_gaps(missing_values))
        domain = Domain(old_domain.variables, old_domain.states, reading)
        models = []
        for model in self.models:
            f = replace(model.coded.function, domain=domain)
            models.append(as_model(Distribution(f, model.coded.g, centered=model.coded.centered), model.report))
        return replace(self, models=models)

    def in_column_order(self) -> FittedState:
        """The same models, with their predictors in the order of the training columns."""
        old_domain = self.domain
        order = [old_domain.positions[name] for name in self.columns if old_domain.predictors.has(name)]
        if order == sorted(order):
            return self
        predictors = StateSpace.of(old_domain.state_names(order), old_domain.reading)
        domain = Domain.join(predictors, old_domain.target_name, old_domain.classes)
        new_positions = [*np.argsort(order).tolist(), len(order)]  # A hidden variable stays after the predictors.

        def renumbered(table: Table) -> Table:
            axes = tuple(new_positions[i] for i in table.scope)
            scope = sorted(axes)
            return Table(tuple(scope), np.ascontiguousarray(arranged(table.values, axes, scope)))

        models = []
        for model in self.models:
            coded = model.coded
            f = replace(coded.function, domain=domain, tables=tuple(map(renumbered, coded.function.tables)))
            distribution = Distribution(f, map(renumbered, coded.g), coded.centered, coded.hidden)
            models.append(as_model(distribution, model.report))
        return replace(self, models=models)

    def table(self, data: Any) -> pd.DataFrame:
        """The raw table as a DataFrame. An array's columns get the names of the training columns.

        So do a DataFrame's, if the training columns were only numbered and it has none of those numbers.
        """
        frame = named_frame(data)
        if frame is not None:
            were_numbered = self.columns == list(range(len(self.columns)))
            if not were_numbered or frame.columns.isin(self.columns).any():
                return frame

        from pgm_discrim.learning.raw_table.encoding import as_table  # It loads scikit-learn.

        table = as_table(data if frame is None else frame)
        if table.shape[1] != len(self.columns):
            raise InputError(
                f"X has {table.shape[1]} features, but {self.kind} is expecting {len(self.columns)} features as input."
            )
        return table.set_axis(name_index(self.columns), axis=1)

    def rows(self, data: Any, on_unknown: OnUnknown = "error", ignored: Collection[Hashable] = ()) -> Rows:
        """The raw table, matched to the training columns. A category unseen in training is always missing.

        ``on_unknown`` says only whether text in a column of numbers is an error, or missing too.
        """
        rows = self.models[0].coded.rows(self.table(data), "missing", [*ignored, *self.dropped])
        rows.reports_unknown = True
        rows.refuses_text_for_numbers = on_unknown == "error"
        return rows

    def class_scores(self, evidence: Evidence, compiled: bool = True) -> Floats:
        """Log-weights of the classes, shaped (classes, rows)."""
        if len(self.models) == 1:
            return self.models[0].coded.class_scores(evidence, compiled)
        scores = np.full((len(self.classes), len(evidence)), -np.inf)
        for model in self.models:
            np.logaddexp(scores, model.coded.log_joint(evidence), out=scores)
        return scores


class EstimatorSubject(Subject):
    """A fitted ``FixedDiscriminationClassifier`` or ``BoostedDiscriminationClassifier``, with its fit as ``state``."""

    without_cpds = (
        "An estimator's f is trained for its decisions, so its numbers are not shares of counted cases, and no count "
        "says how sure they are. Fit it on bootstrap samples of the rows, and take the quantiles of predict_proba."
    )

    def __init__(self, state: FittedState) -> None:
        self.state = state

    @property
    def model(self) -> MarkovClassifier:
        if self.state.averaged:
            raise NoSingleModelError(
                "This needs one f, and AODE is an average of models. Pass a member of its models_, or fit with "
                f"{option('structure', 'tan')}. AODE itself works with compare, explain without a background, "
                "value_of_information and same_decision_probability."
            )
        return self.state.models[0]

    @property
    def scorer(self) -> FittedState:
        return self.state

    @property
    def distributions(self) -> list[Distribution]:
        return [model.coded for model in self.state.models]

    @property
    def dropped(self) -> list[Hashable]:
        return list(self.state.dropped)
