"""``compare``: how often and where two classifiers disagree, and whether they ever do."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.audit.compare.decision_proof import DecisionProof
from pgm_discrim.audit.compare.groups import changes_of, groups_of
from pgm_discrim.audit.compare.report import Comparison
from pgm_discrim.core import decisions
from pgm_discrim.core.alignment import aligned, state_order
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import distinct, select
from pgm_discrim.errors import InputError, TooLargeError, UndecidedError, warn
from pgm_discrim.fitting.population import Loss, Population, own_rows
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.render.one_row import percent
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import clock
from pgm_discrim.support.arguments import require_number, warn_unused
from pgm_discrim.support.arrays import Codes, Floats, Mask, Seed
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing, option

_DRAWS, _FEWEST_DRAWS = 2**16, 2**13
_WORK = 2**24  # Variables times draws. A large model gets fewer draws.
_MOST_LISTED = 2**18  # A model with no more rows than this is averaged over exactly.
_MOST_FILLED = 1000  # Disagreements whose missing values are filled, in the hope of a ready witness.
_LEAST_EXCESS = 0.02  # Nats. A state that adds less is about as common among the disagreements as elsewhere.
_TIE = 1e-9  # Log-odds this near are equal but for rounding.
_KINDS = {"MarkovClassifier": "the model", "DiscriminationFunction": "the function"}
_SIDES = ("the second classifier", "the first")


class _Side:
    """One classifier, seen over the variables of both."""

    def __init__(self, given: Any, target: Hashable | None) -> None:
        subject = subject_of(given, target if is_network(given) else None)
        self.scorer, self.models = subject.scorer, subject.distributions
        self.own: Domain = self.scorer.domain
        if target is not None and self.own.predictors.has(target):
            raise InputError(f"{target!r} is a predictor of a classifier of {self.own.target_name!r}, not its target.")
        self._functions = [model.function for model in self.models] or [subject.function.coded]

    def join(self, domain: Domain) -> None:
        """Match this classifier's states to the shared domain's, or raise an error that names the difference."""
        self._places = [domain.positions[name] for name in self.own.predictors.variables] + [domain.target]
        self._orders = [
            np.array([*state_order(self.own, i, domain, j, _SIDES), -1]) for i, j in enumerate(self._places)
        ]
        self._domain, first = domain, self._functions[0]
        self.variables = {self._places[i] for f in self._functions for i in f.layout.variables}
        tables = aligned(first.tables, self.own, domain, _SIDES)
        self.function = CodedFunction(domain, tuple(tables), first.precision) if len(self._functions) == 1 else None

    def shared(self, codes: Codes) -> Codes:
        """This classifier's own rows in the shared domain's codes, with missing values for what it lacks."""
        result = np.full((len(self._domain), codes.shape[1]), -1, dtype=np.int16)
        for row, place, order in zip(codes, self._places, self._orders, strict=True):
            result[place] = np.append(np.argsort(order[:-1]), -1)[row]
        return result

    def scores(self, codes: Codes) -> Floats:
        """The scores of rows in the shared domain's codes, with the classes in its order."""
        return np.asarray(self.scorer.class_scores(Evidence(self._own_codes(codes)))[self._orders[-1][:-1]])

    def completed(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Rows in the shared domain's codes, with this model's variables drawn wherever they lack them."""
        return np.maximum(codes, self.shared(self.models[0].draw(Evidence(self._own_codes(codes)), rng)))

    def _own_codes(self, codes: Codes) -> Codes:
        places = zip(self._places, self._orders, strict=True)
        return np.array([order[codes[place]] for place, order in places], dtype=np.int16)


@interruptible
def compare(
    a: Any,
    b: Any,
    data: Any = None,
    *,
    time_limit: float = 10.0,
    seed: Seed = 0,
    target: Hashable | None = None,
    on_unknown: OnUnknown = "error",
    names: Sequence[str] | None = None,
) -> Comparison:
    """Say how often and where two classifiers disagree, and prove or refute that they never do.

    Variables, states and classes are matched by name. Either may have predictors that the other lacks. Rows on which
    ``a`` rules out every class do not count, and a proof ignores margins within rounding of a tie.

    Parameters
    ----------
    a, b
        Each a ``MarkovClassifier``, a fitted estimator, a ``DiscriminationFunction``, or with ``target`` a network.
    data
        The rows to compare on, whose missing values each model sums out. Beside a function, rows with a missing value
        in its variables are left out, with a warning. By default, the rows of the first model that has all the
        variables: all of them if there are at most 262,144, and otherwise a sample. If neither has, ``b`` completes
        ``a``'s. If both are functions, all rows count alike.
    time_limit
        Seconds for the proof. After that, ``same_decisions`` is None.
    seed
        For the sample.
    target
        The class variable of any network.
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
    seconds, first, second = require_number("time_limit", time_limit), _Side(a, target), _Side(b, target)
    called = _names(a, b, names)
    if first.own.predictors.has(second.own.target_name) or second.own.predictors.has(first.own.target_name):
        raise InputError(
            f"The two predict different variables, {first.own.target_name!r} and {second.own.target_name!r}. "
            "Compare classifiers of one target."
        )
    classes = (first.own.target_name, second.own.target_name)
    warn_unused(f"neither is a network, and the class is {classes[0]!r}", target=target not in (None, *classes))
    states = first.own.predictors.state_names()
    states |= {name: own for name, own in second.own.predictors.state_names().items() if name not in states}
    domain = Domain.join(StateSpace.of(states), first.own.target_name, first.own.classes)
    first.join(domain)
    second.join(domain)
    if data is None:
        (rows, described), index = _own_rows(first, second, domain, np.random.default_rng(seed)), None
    else:
        matched = [side.scorer.rows(data, on_unknown, domain.variables) for side in (first, second)]
        codes = np.maximum(
            *(side.shared(own.codes("nearest")) for side, own in zip((first, second), matched, strict=True))
        )
        index, described = matched[0].frame.index, f"the {counted(codes.shape[1], 'row')} of the data"
        rows = Population(codes, np.ones(codes.shape[1]))
    notes: list[str] = []
    needed = sorted(i for side in (first, second) if not side.models for i in side.variables)
    whole = rows.codes[needed].min(axis=0, initial=0) >= 0
    if not whole.all():
        problem = f"A function cannot sum missing values out, and {(~whole).sum():,} rows lack some of its variables"
        way_out = "To use them, make it a model with fit_fixed_discrimination."
        if not whole.any():
            raise InputError(f"{problem}. {way_out}")
        warn(note := f"{problem}, so they are left out. {way_out}")
        rows, notes = Population(select(rows.codes, whole), rows.shares[whole]), [note]
        index, described = index[whole], f"the data's other {counted(len(rows), 'row')}"  # type: ignore[index]
    ours = first.scores(rows.codes)
    counts = ours.max(axis=0) > -np.inf
    if not counts.any():
        raise InputError("There is no row to compare on that the first classifier allows. Pass some as data=.")
    if not counts.all():
        notes.append(f"The first rules out every class for {counted(int((~counts).sum()), 'row')}, which do not count.")
    rows = Population(select(rows.codes, counts), rows.shares[counts] / rows.shares[counts].sum(), rows.n_draws)
    ours, theirs = ours[:, counts], second.scores(rows.codes)
    loss, variables = Loss.between(ours, theirs, rows), sorted(first.variables | second.variables)
    picks = np.array([decisions.winners(ours), decisions.winners(theirs)])
    if tied := _share_of_ties(ours, theirs, rows, picks):
        notes.append(f"In {percent(tied)} of the disagreements, one of the two has a tie between both decisions.")
    table = _disagreements(domain, variables, rows, picks, None if index is None else index[counts])
    same, witness = _verdict(first, second, select(rows.codes, picks[0] != picks[1]), seconds, notes)
    where = _where(domain, variables, rows, picks[0] != picks[1])
    named = None if witness is None else domain.predictors.row(domain.predictor_codes(witness).tolist())
    figures = (1 - loss.changed, loss.nats, loss.changed_error, loss.nats_error)
    groups = groups_of(domain, variables, rows, picks, listed=data is None and not math.isfinite(rows.n_draws))
    summary = (called, tuple(groups), tuple(changes_of(domain, rows, picks)))
    return Comparison(domain.target_name, *figures, table, where, same, named, described, tuple(notes), *summary)


def _names(a: Any, b: Any, given: Any) -> tuple[str, str]:
    def own(model: Any) -> str:
        if is_network(model):
            name = getattr(model, "name", None)
            return name if isinstance(name, str) and name not in ("", "unknown") else "the network"
        return _KINDS.get(kind := type(model).__name__, kind)

    if given is not None and (not isinstance(given, list | tuple) or len(given) != 2):
        raise InputError(f'names must be two texts, such as ("old", "new"); got {given!r}.')
    first, second = (own(a), own(b)) if given is None else map(str, given)
    kind = first.removeprefix("the ")
    return (first, second) if first != second else (f"the first {kind}", f"the second {kind}")


def _share_of_ties(ours: Floats, theirs: Floats, rows: Population, picks: Any) -> float:
    """Among the disagreements, the share in which either side's scores of the two decisions are equal."""
    at = np.flatnonzero((picks[0] != picks[1]) & (picks[1] >= 0))
    tied = [np.isclose(own[picks[0, at], at], own[picks[1, at], at], rtol=0, atol=_TIE) for own in (ours, theirs)]
    return float(rows.shares[at] @ np.any(tied, axis=0) / rows.shares[picks[0] != picks[1]].sum()) if len(at) else 0.0


def _own_rows(first: _Side, second: _Side, domain: Domain, rng: np.random.Generator) -> tuple[Population, str]:
    """The rows to compare on when there is no data, and their description."""
    n = int(np.clip(_WORK // len(domain), _FEWEST_DRAWS, _DRAWS))
    modelled = [side for side in (first, second) if side.models]
    if not modelled:
        return own_rows(Distribution(CodedFunction(domain, ())), n, _MOST_LISTED, rng), "all rows, counted alike"
    # A variable that no row has could never make the two disagree.
    covering = [side for side in modelled if len(side.own) == len(domain)]
    if not covering and len(modelled) == 2:
        return _rows_of_both(first, second, n, rng), f"{n:,} draws from the first classifier, completed by the second"
    side = (covering or modelled)[0]
    parts = [own_rows(model, -(-n // len(side.models)), _MOST_LISTED // len(side.models), rng) for model in side.models]
    codes, other = side.shared(np.hstack([part.codes for part in parts])), second if side is first else first
    if not other.models and (absent := [i for i in sorted(other.variables) if codes[i, 0] < 0]):
        raise InputError(
            f"The function needs {listing(domain.names(absent))}, which the model lacks. Pass rows as data=."
        )
    rows = Population(codes, np.concatenate([part.shares for part in parts]), sum(part.n_draws for part in parts))
    whose = "first" if side is first else "second"
    return rows, f"the {whose} classifier's own rows" + f", by {rows.n_draws:,} draws" * math.isfinite(rows.n_draws)


def _rows_of_both(first: _Side, second: _Side, n: int, rng: np.random.Generator) -> Population:
    """Rows of the first, with the variables that only the second has drawn from that, given the rest and the class."""
    drawn = np.hstack([model.sample(-(-n // len(first.models)), rng) for model in first.models])[:, :n]
    codes = second.completed(first.shared(drawn), rng)
    codes[-1] = -1
    rows, copies = distinct(codes)
    return Population(rows, np.bincount(copies) / n, n)


def _disagreements(domain: Domain, variables: list[int], rows: Population, picks: Any, index: Any) -> pd.DataFrame:
    """Rows count as one if they differ only outside both functions, unless a missing value lets that matter."""
    differ = picks[0] != picks[1]
    codes = select(rows.codes, differ)
    shown = variables if codes[variables].min(initial=0) >= 0 else list(range(domain.n_predictors))
    _, copies = distinct(codes[shown])
    shares = np.bincount(copies, rows.shares[differ])
    order = np.argsort(-shares, kind="stable")
    firsts = np.unique(copies, return_index=True)[1][order]
    table = StateSpace(domain.names(shown), tuple(domain.states[i] for i in shown)).frame(codes[shown][:, firsts])
    results = [decisions.labels(own[differ][firsts], domain.classes) for own in picks] + [shares[order]]
    for name, values in zip(("decision_a", "decision_b", "share"), results, strict=True):
        while domain.has(name):
            name += "_"
        table[name] = values
    return table if index is None else table.set_axis(index[differ][firsts])


def _where(domain: Domain, variables: list[int], rows: Population, differ: Mask) -> list[dict[str, Any]]:
    """Each variable's state that adds most to the divergence of the disagreements from all rows; the largest first."""
    found, whole = [], float(rows.shares[differ].sum())
    for i in variables if whole else ():
        usual, among = (
            np.bincount(rows.codes[i] + 1, own, domain.sizes[i] + 1)[1:] for own in (rows.shares, rows.shares * differ)
        )
        excess = among / whole * np.log(np.maximum(among / whole, 1e-300) / np.maximum(usual, 1e-300))
        if excess[k := int(excess.argmax())] > _LEAST_EXCESS:
            entry = {"variable": domain.variables[i], "state": domain.states[i][k]}
            found.append((excess[k], entry | {"rate": float(among[k] / usual[k]), "share": float(among[k] / whole)}))
    return [entry for _, entry in sorted(found, key=lambda item: -round(item[0], 12))]


def _verdict(
    first: _Side, second: _Side, differing: Codes, seconds: float, notes: list[str]
) -> tuple[bool | None, Codes | None]:
    """``same_decisions`` and the witness. What stopped a proof is added to ``notes``."""
    filled = np.maximum(differing[:, :_MOST_FILLED], 0)
    ours, theirs = (decisions.winners(side.scores(filled)) for side in (first, second))
    if (found := (ours != theirs) & (ours >= 0)).any():
        return False, filled[:, found.argmax()]
    undecided = "Whether they agree on every complete row is undecided"
    if first.function is None or second.function is None:
        notes.append(f"{undecided}: an average of models, as in AODE, has no single f to prove that with.")
        return None, None
    try:
        witness = DecisionProof(first.function, second.function, clock.now() + seconds).witness()
    except TimeoutError:
        notes.append(f"{undecided} after {seconds:g} seconds. Allow more with {option('time_limit')}.")
    except (UndecidedError, TooLargeError) as error:
        notes.append(f"{undecided}. {error}")
    else:
        return witness is None, witness
    return None, None
