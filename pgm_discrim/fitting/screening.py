"""A fit's errors and warnings about its input: no rows, impossible rows, unobserved variables, unused options."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from pgm_discrim.errors import ImpossibleRowsWarning, InputError, warn
from pgm_discrim.support.wording import counted, listing, option

ROWS_NAMED = 8
"""How many impossible rows a message names."""


def require_rows(n_rows: int, any_weight: bool = True) -> None:
    """Refuse data with no rows, or with none of positive weight."""
    if not n_rows:
        raise InputError("The data has no rows. Fitting needs at least one.")
    if not any_weight:
        raise InputError("Every sample_weight is zero. Give at least one row a positive weight.")


def report_impossible(n_impossible: int, places: Sequence[str], any_left: bool) -> None:
    """Warn of the impossible rows, which a fit leaves out. ``places`` names the first few.

    It is an error instead unless ``any_left``, which says that some other row has weight.
    """
    if not n_impossible:
        return
    named = ", ".join(places[:ROWS_NAMED])
    if n_impossible > ROWS_NAMED:
        named += " and more"
    way_out = f"Correct them, or remove the model's zeros with {option('smoothing')}, such as 1e-6."
    if not any_left:
        raise InputError(f"Zeros in the model rule out every row that has any weight: {named}. {way_out}")
    warn(
        f"Zeros in the model rule out {counted(n_impossible, 'row')}, which the fit leaves out: {named}. {way_out}",
        ImpossibleRowsWarning,
    )


def report_unobserved(names: Collection[Hashable], prior: str = "equivalent_sample_size") -> None:
    """Warn of the variables of f that no row has. ``prior`` is the option that weighs the old numbers."""
    if names:
        warn(
            f"f depends on {listing(names)}, which the data never observes. Only decisions on complete rows are "
            f"guaranteed, so those on rows like these may change. A larger {option(prior)} keeps "
            "them closer."
        )
