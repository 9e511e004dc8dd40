"""``Diagnosis``: several faults, tests with prices, and errors with costs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core import decisions
from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.core.virtual_evidence import VirtualEvidence
from pgm_discrim.diagnosis.facts import gather
from pgm_discrim.diagnosis.model import DiagnosisModel, DiagnosisSubject
from pgm_discrim.diagnosis.plan import Plan
from pgm_discrim.diagnosis.planning.information import ranked_tests
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.planning.simulation import follow
from pgm_discrim.diagnosis.planning.solution import seconds_of, solve
from pgm_discrim.diagnosis.report import DiagnosisReport
from pgm_discrim.diagnosis.roles import listed
from pgm_discrim.errors import InputError
from pgm_discrim.model.case_query import row_seed
from pgm_discrim.model.subject import ModelArgument, Subject
from pgm_discrim.render.about import (
    About,
)
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Ints, Seed
from pgm_discrim.support.progress import counting_rows, progress_bar
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, dropping, listing


@public
class Diagnosis(ModelArgument):
    """Finds faults at the least cost: what to decide, which test to order next, and when to stop.

    Tests and errors are priced in one unit of your choice. Rows may have missing values, uncertain findings, and faults
    that are known. A row that the model gives probability zero gets NaN or None, with one warning.

    A number with a curve or a density counts exactly once it is observed. Until then, it is valued as if only its bin
    would be: ``next_tests`` gives lower bounds for it, and ``plan`` an upper bound on the least cost.

    Parameters
    ----------
    model
        A pgmpy or pyAgrum network, a ``MarkovClassifier`` or a fitted estimator. Later changes to it play no part.
    faults
        The nodes to decide on. By default a classifier's class, the targets that the network's file marks, or its
        ``outcomes``.
    tests
        ``{node: cost}``, or nodes at the file's prices or at no cost. By default the file's ranked observations, or
        else every node; but no fault, no deterministic descendant of one, no ``fixed`` node and no latent one.
    errors
        What a wrong decision costs: one number, or by fault a number, ``{true state: the cost of deciding anything
        else}``, or a DataFrame of true states by decisions, which need not be states. Every fault and state needs one.
        The faults' costs add up. Without it, the most probable states are chosen, and priced tests get no plan.
    fixed
        Nodes that no one can change, such as age. ``case_report`` never offers one as a change.
    labels
        ``{node: the words to show}`` in reports. By default the file's.
    normal
        ``{fault: its normal state}``, which reports on several faults pass over. By default the one that the file or
        a name such as "absent" shows, or else the one with the highest prior.
    smoothing
        As in ``from_pgmpy``, for a network.

    Attributes
    ----------
    model
        As given.

    References
    ----------
    Howard, *Information Value Theory* (1966). Turney, *Cost-Sensitive Classification* (1995). The plan is found by
    Bellman's backward induction.

    Examples
    --------
    >>> asia = pgd.example_network("asia")
    >>> d = pgd.Diagnosis(asia, ["tub", "lung"], tests={"smoke": 1, "dysp": 1, "xray": 30}, errors=1000)
    >>> plan = d.plan({"dysp": "yes"})
    >>> plan
    Plan(expected_cost=84.65, optimal=True)
        test smoke, at a cost of 1
            yes (63.4%): test xray, at a cost of 30
                yes (20.1%): decide lung = yes, and no other fault
                no (79.9%): decide no fault
            no (36.6%): decide no fault
    >>> plan.next_test({"dysp": "yes"})
    'smoke'
    """

    @interruptible
    def __init__(
        self,
        model: Any,
        faults: Any = None,
        *,
        tests: Any = None,
        errors: Any = None,
        fixed: Any = (),
        labels: Mapping[Any, str] | None = None,
        normal: Mapping[Any, Any] | None = None,
        smoothing: float = 0.0,
    ) -> None:
        self.model = model
        self._coded = DiagnosisModel.of(
            model, faults, smoothing, tests=tests, errors=errors, fixed=fixed, labels=labels, normal=normal
        )
        self._smoothing = smoothing

    def __subject__(self, target: Hashable | None) -> Subject:
        return DiagnosisSubject(self._coded, self.model, target, self._smoothing)

    @property
    def faults(self) -> list[Hashable]:
        """The nodes to decide on."""
        return self._coded.faults

    @property
    def tests(self) -> dict[Hashable, float]:
        """``{node: cost}``."""
        return self._coded.tests

    @property
    def fixed(self) -> list[Hashable]:
        """The nodes that no one can change."""
        return self._coded.fixed

    @property
    def labels(self) -> dict[Hashable, str]:
        """``{node: the words to show}``."""
        return dict(self._coded.roles.labels)

    @interruptible
    def predict_proba(
        self,
        data: Any,
        *,
        on_unknown: OnUnknown = "error",
        show_progress: bool | None = None,
        virtual_evidence: Any = None,
    ) -> pd.DataFrame:
        """The probability of each state of each fault, given each row's findings.

        Parameters
        ----------
        data
            The rows: a DataFrame, or a dict for one row. A fault that some rows have is a finding there. One that all
            of several rows have is refused, since those are recorded cases.
        on_unknown, show_progress, virtual_evidence
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        pandas.DataFrame
            The data's index, and a column for each (fault, state).
        """
        rows = self._coded.rows(data, on_unknown)
        problem = self._coded.problem
        _refuse_recorded_cases(rows, problem)
        virtual = VirtualEvidence(virtual_evidence, problem.domain)

        def posteriors_of_block(evidence: Evidence) -> Floats:
            return problem.model.posteriors(problem.faults, virtual.applied(evidence)).states.clip(max=1.0)

        probabilities = rows.map(posteriors_of_block, show_progress)
        warn_of_impossible(int(np.isnan(probabilities[0]).sum()), "Their probabilities are NaN")
        return pd.DataFrame(probabilities.T, index=rows.index, columns=_fault_state_index(problem), copy=False)

    @interruptible
    def predict(self, data: Any, *, on_unknown: OnUnknown = "error", show_progress: bool | None = None) -> pd.DataFrame:
        """The decision of least expected cost on each fault. A tie goes to the earlier one.

        Parameters
        ----------
        data, on_unknown, show_progress
            As in ``predict_proba``.

        Returns
        -------
        pandas.DataFrame
            The data's index, and a column per fault.
        """
        rows = self._coded.rows(data, on_unknown)
        problem = self._coded.problem
        _refuse_recorded_cases(rows, problem)
        decision_codes = rows.map(partial(_best_decisions, problem), show_progress)
        return self._decision_table(decision_codes, rows)

    def _decision_table(self, decision_codes: Ints, rows: Rows) -> pd.DataFrame:
        """A column of decisions for each fault.

        ``decision_codes`` is shaped (faults, rows), with -1 in an impossible row.
        """
        warn_of_impossible(int((decision_codes[0] < 0).sum()), "They have no decision")
        dtype = object if (decision_codes < 0).any() else None  # Any other type would turn None into NaN.
        columns = {}
        for k, fault in enumerate(self._coded.roles.faults):
            columns[k] = pd.Series(decisions.labels(decision_codes[k], fault.decisions), dtype=dtype)
        return pd.DataFrame(columns).set_axis(name_index(self.faults), axis=1).set_axis(rows.index)

    @interruptible
    def next_tests(self, row: Any = None, *, seed: Seed = 0, on_unknown: OnUnknown = "error") -> pd.DataFrame:
        """What each test that is not done yet would be worth by itself.

        Tests that each save nothing may save much together, so ask ``plan`` when to stop.

        Parameters
        ----------
        row
            The findings so far: a dict, a Series or a DataFrame of one row. By default, none.
        seed
            For the information, which is sampled if the faults have over 4,096 joint states.
        on_unknown
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        pandas.DataFrame
            By test: its ``cost``; its ``information`` about the faults together, in nats; and its ``saving``, the
            expected error cost that it removes. Mandatory tests come first. The order is by saving less cost, then by
            information. If the model has labels, each test's ``label`` comes last.
            ``.attrs["standard_error"]`` is the information's.
        """
        problem, _ = self._coded.case(row, on_unknown)
        table = ranked_tests(problem, problem.row, row_seed(seed))
        warn_of_impossible(int(table["saving"].isna().any()), "Its tests' values are NaN")
        if self.labels:
            table["label"] = [self.labels.get(name, str(name)) for name in table.index]
        return table

    @interruptible
    def plan(
        self, row: Any = None, *, time_limit: float | None = None, seed: Seed = 0, on_unknown: OnUnknown = "error"
    ) -> Plan:
        """The cheapest way to a decision: the plan of least expected cost, of tests and errors together.

        It is exact and proved if the tests' partial results fit the time and memory limits, as some millions do. With
        more, each step solves for the most promising tests, and the expected cost is in part sampled.

        Parameters
        ----------
        row
            The findings to start from: a dict, a Series or a DataFrame of one row. By default, none.
        time_limit
            Seconds. A first step that would take longer than that, and over a second, raises ``TooLargeError``. By
            default the plan counts its work, about ten seconds of it, so it is the same on any machine.
        seed
            For a sampled cost.
        on_unknown
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        Plan
            Its ``expected_cost``, whether it is ``optimal``, and its ``next_test`` in any row.
        """
        problem, _ = self._coded.case(row, on_unknown)
        return Plan(self._coded, solve(problem, time_limit, row_seed(seed)))

    @interruptible
    def simulate(
        self,
        data: Any,
        *,
        known: Any = (),
        time_limit: float | None = None,
        on_unknown: OnUnknown = "error",
        show_progress: bool | None = None,
    ) -> pd.DataFrame:
        """Follow the plan on recorded cases, which show it a result only once it orders the test.

        A test whose result a case lacks is passed over, at no cost. After a raw number, the plan is made anew for that
        case.

        Parameters
        ----------
        data
            The cases, with their tests' results, and their true faults where those are known.
        known
            Columns that are known from the start, at no cost. Others that are no tests play no part.
        time_limit
            As in ``plan``: about how long one exact plan may take. It does not bound the whole call.
        on_unknown, show_progress
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        pandas.DataFrame
            The data's index; the ``tests`` done, as a list in order; their ``test_cost``; the decision on each fault;
            and the ``error_cost``, which is NaN where a true fault is not recorded.
        """
        rows = self._coded.rows(data, on_unknown)
        problem = self._coded.problem
        problem.roles.require_all_costs(problem.domain)
        known_at_start = self._known_columns(known, rows)
        seconds = seconds_of(time_limit)
        recorded = rows.all_evidence()
        known_at_start += rows.assumed  # A case that departs from a default state says so at the start.
        with progress_bar(len(rows), show_progress) as bar, bar.block(len(rows)), counting_rows() as advance:
            final_findings, tests_done = follow(problem, recorded, known_at_start, seconds, advance)
            decision_codes = _best_decisions(problem, final_findings)

        test_names = pd.Series([list(problem.domain.names(tests)) for tests in tests_done], dtype=object)
        test_costs = np.array([sum(problem.roles.costs[i] for i in tests) for tests in tests_done], dtype=np.float64)
        error_costs = _error_costs(problem, recorded.codes, decision_codes)

        # A fault may have the name of one of these columns.
        table = self._decision_table(decision_codes, rows)
        table.insert(0, "tests", test_names.array, allow_duplicates=True)
        table.insert(1, "test_cost", test_costs, allow_duplicates=True)
        table.insert(table.shape[1], "error_cost", error_costs, allow_duplicates=True)
        return table

    def _known_columns(self, known: Any, rows: Rows) -> list[int]:
        """The positions of the variables that ``known`` names. Each must have a column in the data."""
        domain = self._coded.domain
        left_out = self._coded.left_out
        positions = list(domain.scope([name for name in listed(known, domain.variables) if name not in left_out]))
        absent = domain.names(i for i in positions if i not in rows.places)
        if absent:
            raise InputError(
                f"known names {listing(absent)}, but the data has no such column. Add it, or leave it out."
            )
        return positions

    @interruptible
    def report(
        self, row: Any = None, *, time_limit: float | None = None, seed: Seed = 0, on_unknown: OnUnknown = "error"
    ) -> DiagnosisReport:
        """Report on one row: the ranked faults, the decision and its expected cost, the next test, and the plan's top.

        Parameters
        ----------
        row, time_limit, seed, on_unknown
            As in ``plan``.

        Returns
        -------
        DiagnosisReport
            Print it, show it in a notebook, or call its ``to_dict`` or ``to_html``.
        """
        problem, rows = self._coded.case(row, on_unknown)
        first_seed = row_seed(seed)
        solution = solve(problem, time_limit, first_seed)
        return DiagnosisReport(gather(problem, solution, rows, first_seed), About((self._coded.with_costs_in_words,)))

    def __repr__(self) -> str:
        return f"Diagnosis(faults=({listing(self.faults)}); {counted(len(self.tests), 'test')})"


def coded_diagnosis(diagnosis: Diagnosis) -> DiagnosisModel:
    """A diagnosis's model and roles, in positions."""
    return diagnosis._coded  # noqa: SLF001


def _refuse_recorded_cases(rows: Rows, problem: Problem) -> None:
    """Refuse several rows that all have some fault. Its "prediction" would only repeat the record."""
    if len(rows) <= 1:
        return
    always_known = [i for i in problem.faults if rows.is_always_known(i)]
    if always_known:
        names = rows.domain.names(always_known)
        raise InputError(
            f"Every row has the fault {listing(names)} already, so the answer would only repeat it. To score recorded "
            f"cases, use evaluate or Diagnosis.simulate. To predict it, {dropping(names[0])}."
        )


def _fault_state_index(problem: Problem) -> pd.MultiIndex:
    """Each (fault, state), in the order of the faults' posteriors."""
    domain = problem.domain
    faults = [domain.variables[i] for i in problem.faults for _ in domain.states[i]]
    states = [state for i in problem.faults for state in domain.states[i]]
    return pd.MultiIndex.from_arrays([name_index(faults), name_index(states)], names=["fault", "state"])


def _best_decisions(problem: Problem, evidence: Evidence) -> Ints:
    """The decisions of least expected cost, shaped (faults, rows), with -1 in an impossible row."""
    probabilities = problem.model.posteriors(problem.faults, evidence).states
    decision_codes, _ = problem.decisions(probabilities)
    return decision_codes


def _error_costs(problem: Problem, recorded: Codes, decision_codes: Ints) -> Floats:
    """What each case's decisions cost under its true faults; or NaN if a fault is not recorded, or not decided."""
    total = np.zeros(recorded.shape[1])
    for fault, decided in zip(problem.roles.faults, decision_codes, strict=True):
        truth = recorded[fault.variable]
        can_be_judged = (truth > MISSING) & (decided >= 0)
        total += np.where(can_be_judged, fault.losses[truth.clip(0), decided], np.nan)
    return total
