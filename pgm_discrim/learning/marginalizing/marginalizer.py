"""The mean of an estimator's probabilities over the fillings of each row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.learning.marginalizing.filler import Block, Filler
from pgm_discrim.learning.marginalizing.fillings import Fillings
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.support.arrays import Floats, Ints, log, softmax
from pgm_discrim.support.progress import counting_rows, progress_bar
from pgm_discrim.support.wording import listing


@dataclass(frozen=True)
class Marginalizer:
    """The internal side of a fitted ``MarginalizingClassifier``.

    Attributes
    ----------
    domain
        The training columns, and the classes in the estimator's order.
    table
        Gives any input as a DataFrame with named columns.
    """

    estimator: Any
    filler: Filler
    domain: Domain
    table: Callable[[Any], pd.DataFrame]
    n_draws: int
    seed: int

    def rows(self, data: Any) -> Rows:
        return self.filler.rows(self.table(data))

    def blocks(self, rows: Rows, step: int, show_progress: bool | None) -> Iterator[tuple[slice, Block]]:
        """The rows in blocks, each with its place, under a progress bar."""
        with progress_bar(len(rows), show_progress) as bar:
            for number, block in enumerate(self.filler.blocks(rows, step)):
                with bar.block(len(block)), counting_rows():
                    yield slice(number * step, number * step + len(block)), block

    def at_fillings(self, block: Block, fillings: Fillings) -> Floats:
        """The estimator's probabilities, shaped (classes, fillings)."""
        table = self.filler.table(block, fillings)
        try:
            found = np.asarray(self.estimator.predict_proba(table), dtype=np.float64)
        except ValueError as error:
            if not (withheld := self.filler.withheld_in(block)):
                raise
            raise InputError(
                f"The estimator refused rows that lack {listing(withheld)}. That looked like identifiers or free text, "
                "so none of its values were kept, and a placeholder took their place. If it holds categories, fit with "
                f"it categorical. It said: {error}"
            ) from error
        if found.shape != (expected := (len(fillings.owners), self.domain.n_classes)):
            raise InputError(
                f"The estimator's predict_proba gave shape {found.shape} for {expected[0]:,} rows of {expected[1]:,} "
                "classes. It must give one probability for each row and each class of y."
            )
        return found.T

    def probabilities(self, block: Block, seeds: Ints | None = None, n_draws: int | None = None) -> Floats:
        """Shaped (classes, rows). With ``seeds``, one for each row, the draws are other than a prediction's."""
        n_draws, out = n_draws or self.n_draws, np.empty((self.domain.n_classes, len(block)))
        for start in range(0, len(block), step := self.filler.most_rows(n_draws)):
            part = block.taken(rows := slice(start, start + step))
            fillings = self.filler.fillings(part, n_draws, self.seed if seeds is None else seeds[rows])
            weighted = self.at_fillings(part, fillings) * fillings.weights
            out[:, rows] = [np.bincount(fillings.owners, own, len(part)) for own in weighted]
        return out.clip(0.0, 1.0)  # The weights sum to 1 only up to rounding.

    def predict_proba(self, data: Any, show_progress: bool | None) -> Floats:
        """Shaped (rows, classes)."""
        rows = self.rows(data)
        about_class = rows.class_potential()
        rows.class_place = None  # The estimator knows nothing of it, so it is applied here.
        out = np.empty((len(rows), self.domain.n_classes))
        for place, block in self.blocks(rows, self.filler.most_rows(self.n_draws), show_progress):
            out[place] = self.probabilities(block).T
        if about_class is not None:
            class_evidence = about_class.logs[about_class.choices].T
            uncertain = class_evidence.any(axis=0)
            order = [self.filler.domain.classes.index(label) for label in self.domain.classes]
            out[uncertain] = softmax(log(out[uncertain].T) + class_evidence[order][:, uncertain]).T
        return out


class MarginalizingSubject(Subject):
    """A fitted ``MarginalizingClassifier``. It has no f to read, so only the questions that can sample take it."""

    without_cpds = "A MarginalizingClassifier only calls its estimator, which has none."

    def __init__(self, marginalizer: Marginalizer) -> None:
        self.marginalizer = marginalizer

    @property
    def domain(self) -> Domain:
        return self.marginalizer.domain

    @property
    def model(self) -> MarkovClassifier:
        raise InputTypeError(
            "This needs the terms of f, and a MarginalizingClassifier only calls its estimator. Use explain without a "
            "background or value_of_information, which take it, and pickle to store it. Or pass its model_, an exact "
            "model of the same table, whose f is its own."
        )
