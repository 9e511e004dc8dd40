"""``compare``: how often and where two classifiers disagree, and whether they ever do."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from pgm_discrim.audit.compare.compared_rows import allowed_rows, rows_of_data, rows_of_models, scorable_rows
from pgm_discrim.audit.compare.decision_proof import DecisionProof, decide_differently
from pgm_discrim.audit.compare.groups import groups_of
from pgm_discrim.audit.compare.log_loss import compared_log_loss
from pgm_discrim.audit.compare.network_differences import differences_of
from pgm_discrim.audit.compare.number_proof import NumberProof, with_short_numbers
from pgm_discrim.audit.compare.report import Comparison, without_decisions
from pgm_discrim.audit.compare.shared_numbers import SharedNumber, shared_numbers, with_every_number
from pgm_discrim.audit.compare.sides import Shared, Side, join_sides
from pgm_discrim.audit.compare.tallies import changes_of, disagreement_table, overrepresented_states, share_of_ties
from pgm_discrim.core.decisions import winners
from pgm_discrim.errors import InputError, TooLargeError, UndecidedError
from pgm_discrim.fitting.population import Loss, Population
from pgm_discrim.model.adapters.pgmpy.network_graphs import outcomes_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_bayesian, is_network, network_of
from pgm_discrim.model.network import distinct_labels
from pgm_discrim.render.about import (
    About,
    data_in_words,
    network_in_words,
)
from pgm_discrim.render.one_row import percent
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.budget import report_budget
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import option

_MOST_FILLED = 1000
"""How many disagreements have their missing values filled, in the hope of a witness that spares the proof."""
_NAME_BY_TYPE = {"MarkovClassifier": "the model", "DiscriminationFunction": "the function"}

_USUAL_SECONDS = 10.0  # About how long the counted work of the proof takes.


@interruptible
def compare(
    a: Any,
    b: Any,
    data: Any = None,
    *,
    time_limit: float | None = None,
    seed: Seed = 0,
    target: Hashable | None = None,
    on_unknown: OnUnknown = "error",
    names: Sequence[str] | None = None,
) -> Comparison:
    """Say how often and where two classifiers disagree, and prove or refute that they never do.

    Variables, states and classes are matched by name. Either may have predictors that the other lacks, or other states
    or bins. Rows on which ``a`` rules out every class do not count, and a proof ignores margins within rounding of a
    tie. For two Bayesian networks it also lists the nodes, arcs, states and CPDs that differ.

    Curves and densities count at the raw numbers. With them, a proof holds for every number, and ``same_decisions`` is
    None if bounds give no proof and a search finds no row.

    Parameters
    ----------
    a, b
        Each a ``MarkovClassifier``, a fitted estimator, a ``DiscriminationFunction``, or with ``target`` a network.
    data
        The rows to compare on, whose missing values each model sums out. Beside a function, rows with a missing value
        in its variables are left out, with a warning. By default, the rows of the first model that has all the
        variables: all of them if there are at most 262,144, and otherwise a sample. If neither has, ``b`` completes
        ``a``'s. If both are functions, all rows count alike. Models with other bins need data. With a column of labels,
        the log-losses are compared too. Without data, a raw number is drawn from its densities, or else evenly on each
        side of its bin's median; so two functions with curves need data.
    time_limit
        Seconds for the proof. After that, ``same_decisions`` is None. By default it counts its work, about ten seconds
        of it, so the result is the same on any machine.
    seed
        For the sample.
    target
        The class variable of any network. Without it, two Bayesian networks get only the list of what differs.
    on_unknown
        For a value in ``data`` that is none of the states: ``"error"``, or ``"missing"`` to sum it out.
    names
        What the report calls the two. By default a network's own name, or else the kind of model.

    Returns
    -------
    Comparison
        Print it, show it in a notebook, or read its attributes.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1, 2]}, {("a",): [-1.0, 0.5, 2.0]})
    >>> pgd.compare(f, 3 * f).same_decisions, pgd.compare(f, f - 1).witness
    (True, {'a': 1})
    """
    if time_limit is not None:
        require_number("time_limit", time_limit)
    report_names = _report_names(a, b, names)
    if is_bayesian(a) and is_bayesian(b) and target is None and data is None and len(outcomes_of(a)) != 1:
        networks = (network_of(a), network_of(b))
        labels = {**networks[1].annotations.get("labels", {}), **networks[0].annotations.get("labels", {})}
        nodes = {*networks[0].nodes, *networks[1].nodes}
        about = About(tuple(map(network_in_words, networks)), labels=distinct_labels(labels, nodes))
        return without_decisions(differences_of(*networks), report_names, about)
    first = Side(a, target)
    second = Side(b, target)
    shared = join_sides(first, second, target)
    domain = shared.domain
    numbers = shared_numbers(first, second, domain)

    notes = list(_notes_on_states(first, second))
    if data is None:
        compared = rows_of_models(first, second, shared, numbers, np.random.default_rng(seed))
    else:
        compared = rows_of_data(first, second, shared, data, on_unknown, notes)
    compared = scorable_rows(compared, first, second, notes)
    compared, first_scores = allowed_rows(compared, first, notes)
    rows = compared.population

    second_scores = second.scores(rows)
    loss = Loss.between(first_scores, second_scores, rows)
    decisions = np.array([winners(first_scores), winners(second_scores)])
    tied_share = share_of_ties(first_scores, second_scores, rows, decisions)
    if tied_share:
        notes.append(f"In {percent(tied_share)} of the disagreements, one of the two has a tie between both decisions.")

    variables = sorted(first.variables | second.variables | set(rows.numbers))
    differing_rows = rows.where(decisions[0] != decisions[1])
    same_decisions, witness = _verdict(first, second, shared, numbers, differing_rows, time_limit, notes)
    named_witness = None
    if witness is not None:
        named_witness = _named_row(with_short_numbers(witness, first, second, numbers), shared)

    log_loss = None if compared.labels is None else compared_log_loss(first_scores, second_scores, compared.labels)
    differences = None
    if first.network is not None and second.network is not None:
        differences = differences_of(first.network, second.network)
    all_rows_listed = data is None and not math.isfinite(rows.n_draws)
    return Comparison(
        target=domain.target_name,
        agreement=1 - loss.changed,
        divergence=loss.nats,
        standard_error=loss.changed_error,
        divergence_error=loss.nats_error,
        disagreements=disagreement_table(domain, variables, rows, decisions, compared.index),
        where=overrepresented_states(domain, variables, rows, decisions),
        same_decisions=same_decisions,
        witness=named_witness,
        rows=compared.description,
        notes=tuple(notes),
        names=report_names,
        groups=tuple(groups_of(domain, variables, rows, decisions, listed=all_rows_listed)),
        changes=tuple(changes_of(domain, rows, decisions)),
        log_loss=log_loss,
        differences=differences,
        about=About((first.in_words, second.in_words), data_in_words(data), second.labels | first.labels),
    )


def _notes_on_states(first: Side, second: Side) -> Iterator[str]:
    """A sentence for each variable of which one classifier has states that the other lacks."""
    for of_first, of_second in zip(first.translations, second.translations, strict=True):
        name = first.domain.variables[of_first.variable]
        old_states = list(compress(first.domain.states[of_first.variable], of_first.is_unshared))
        new_states = list(compress(second.domain.states[of_second.variable], of_second.is_unshared))
        if not old_states and not new_states:
            yield f"The states of {name} are matched by their order, since its CPD is the same."
        elif not old_states or not new_states:
            only_one_knows = " or ".join(map(str, old_states + new_states))
            yield f"Only one of the two knows {name} = {only_one_knows}. The other takes it as missing."
        else:
            old, new = (" or ".join(map(str, states)) for states in (old_states, new_states))
            doubt = " The figures say nothing of how those states differ." if of_first.is_ambiguous else ""
            yield f"{name} = {old} in the first is taken as {new} in the second.{doubt}"


def _report_names(a: Any, b: Any, names: Any) -> tuple[str, str]:
    """What the report calls the two classifiers. Equal names are told apart as the first and the second."""
    if names is None:
        names = (_default_name(a), _default_name(b))
    elif not isinstance(names, list | tuple) or len(names) != 2:
        raise InputError(f'names must be two texts, such as ("old", "new"); got {names!r}.')
    first, second = map(str, names)
    if first != second:
        return first, second
    kind = first.removeprefix("the ")
    return f"the first {kind}", f"the second {kind}"


def _default_name(classifier: Any) -> str:
    """A network's own name if it has one, and otherwise the kind of classifier."""
    if is_network(classifier):
        name = getattr(classifier, "name", None)
        return name if isinstance(name, str) and name not in ("", "unknown") else "the network"
    type_name = type(classifier).__name__
    return _NAME_BY_TYPE.get(type_name, type_name)


def _named_row(row: Population, shared: Shared) -> dict[Hashable, Hashable]:
    """One row as ``{variable: state}``. A raw number takes the place of its bin, and of its twin's."""
    domain = shared.domain
    codes = domain.predictor_codes(row.codes)[:, 0]
    named = {domain.variables[i]: domain.states[i][codes[i]] for i in np.flatnonzero(codes >= 0)}
    for place, (number,) in row.numbers.items():
        if not np.isnan(number):
            name = domain.variables[place]
            named[name] = float(number)
            if name in shared.twins:
                named.pop(shared.twins[name], None)
    return named


def _verdict(
    first: Side,
    second: Side,
    shared: Shared,
    numbers: list[SharedNumber],
    differing_rows: Population,
    time_limit: float | None,
    notes: list[str],
) -> tuple[bool | None, Population | None]:
    """Whether the decisions are equal on every complete row, and if they are not, a row that shows it.

    Both are None if that is undecided. What stopped the proof is then added to ``notes``.
    """
    # Where the two have other states for a variable in f, only a real row or a raw number shows which go together.
    in_terms = first.variables | second.variables
    settled_places = {number.place for number in numbers if number.is_binned_by_all}
    disputed = [pair for pair in shared.disputed if pair[0] not in settled_places and not in_terms.isdisjoint(pair)]
    for pair in disputed:
        differing_rows = differing_rows.where(differing_rows.codes[list(pair)].max(axis=0) >= 0)
    differing_rows = differing_rows.where(np.arange(len(differing_rows)) < _MOST_FILLED)
    codes = np.maximum(differing_rows.codes, 0)  # Each missing value becomes the first state.
    for pair in disputed:
        codes[list(pair)] = differing_rows.codes[list(pair)]
    filled = with_every_number(replace(differing_rows, codes=codes), numbers)
    is_lost = (filled.codes < 0) & (codes >= 0)  # A number may be outside the other's bins.
    filled = filled.where(np.asarray(~is_lost.any(axis=0)))
    still_differs = decide_differently(first.scores(filled), second.scores(filled))
    if still_differs.any():
        return False, filled.where(np.arange(len(filled)) == still_differs.argmax())

    undecided = "Whether they agree on every complete row is undecided"
    if disputed:
        notes.append(f"{undecided}, since they have other states or bins.")
        return None, None
    if first.function is None or second.function is None:
        notes.append(f"{undecided}: an average of models, as in AODE, has no single f to prove that with.")
        return None, None
    budget = report_budget(time_limit, _USUAL_SECONDS)
    try:
        if numbers:
            witness = NumberProof(first, second, shared.domain, numbers, budget).witness()
        else:
            row = DecisionProof(first.function, second.function, budget).witness()
            witness = None if row is None else Population(row[:, None], np.ones(1))
    except TimeoutError:
        notes.append(f"{undecided}: the search reached its limit. Allow more with {option('time_limit')}.")
        return None, None
    except (UndecidedError, TooLargeError) as error:
        notes.append(f"{undecided}. {error}")
        return None, None
    return witness is None, witness
