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
        """Any input, with its columns matched to the training columns."""
        return self.filler.rows(self.table(data))

    def blocks(self, rows: Rows, block_rows: int, show_progress: bool | None) -> Iterator[tuple[slice, Block]]:
        """The rows in blocks, each with its place among all rows, under a progress bar."""
        with progress_bar(len(rows), show_progress) as bar:
            for number, block in enumerate(self.filler.blocks(rows, block_rows)):
                start = number * block_rows
                with bar.block(len(block)), counting_rows():
                    yield slice(start, start + len(block)), block

    def at_fillings(self, block: Block, fillings: Fillings) -> Floats:
        """The estimator's probabilities, shaped (classes, fillings)."""
        table = self.filler.table(block, fillings)
        try:
            probabilities = np.asarray(self.estimator.predict_proba(table), dtype=np.float64)
        except ValueError as error:
            withheld = self.filler.withheld_in(block)
            if not withheld:
                raise
            raise InputError(
                f"The estimator refused rows that lack {listing(withheld)}. That looked like identifiers or free text, "
                "so none of its values were kept, and a placeholder took their place. If it holds categories, fit with "
                f"it categorical. It said: {error}"
            ) from error

        n_rows = len(fillings.owners)
        n_classes = self.domain.n_classes
        if probabilities.shape != (n_rows, n_classes):
            raise InputError(
                f"The estimator's predict_proba gave shape {probabilities.shape} for {n_rows:,} rows of {n_classes:,} "
                "classes. It must give one probability for each row and each class of y."
            )
        return probabilities.T

    def probabilities(self, block: Block, seeds: Ints | None = None, n_draws: int | None = None) -> Floats:
        """The estimator's mean probabilities over each row's fillings, shaped (classes, rows).

        With ``seeds``, one for each row, the draws are other than a prediction's.
        """
        n_draws = n_draws or self.n_draws
        batch_rows = self.filler.most_rows(n_draws)
        means = np.empty((self.domain.n_classes, len(block)))
        for start in range(0, len(block), batch_rows):
            place = slice(start, start + batch_rows)
            batch = block.taken(place)
            fillings = self.filler.fillings(batch, n_draws, self.seed if seeds is None else seeds[place])
            weighted = self.at_fillings(batch, fillings) * fillings.weights
            means[:, place] = [np.bincount(fillings.owners, of_class, len(batch)) for of_class in weighted]
        return means.clip(0.0, 1.0)  # The weights sum to 1 only up to rounding.

    def predict_proba(self, data: Any, show_progress: bool | None) -> Floats:
        """The mean probabilities for a raw table, shaped (rows, classes)."""
        rows = self.rows(data)
        # The estimator knows nothing of an uncertain finding on the class, so that is applied afterwards.
        class_potential = rows.class_potential()
        rows.class_place = None

        probabilities = np.empty((len(rows), self.domain.n_classes))
        for place, block in self.blocks(rows, self.filler.most_rows(self.n_draws), show_progress):
            probabilities[place] = self.probabilities(block).T

        if class_potential is not None:
            log_likelihoods = class_potential.logs[class_potential.choices].T
            has_finding = log_likelihoods.any(axis=0)
            estimator_order = [self.filler.domain.classes.index(label) for label in self.domain.classes]
            scores = log(probabilities[has_finding].T) + log_likelihoods[estimator_order][:, has_finding]
            probabilities[has_finding] = softmax(scores).T
        return probabilities


class MarginalizingSubject(Subject):
    """A fitted ``MarginalizingClassifier``. It has no f to read, so only the questions that can sample take it."""

    without_cpds = "A MarginalizingClassifier only calls its estimator, which has none."
    has_tables = False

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
