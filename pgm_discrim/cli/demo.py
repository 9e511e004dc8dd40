"""The README's three ways in, on real data: a network, a table with a classifier, and the paper."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

import pgm_discrim as pgd
from pgm_discrim.examples import VOTES_CREDIT

_TARGET = "Class"  # The party's column in the votes.
_LINE_WIDTH = 100  # The columns at which the tour's paragraphs wrap.

_Say = Callable[[str], None]
"""Shows one line or one paragraph."""


def run(echo: _Say) -> None:
    """Run the demonstration, passing each line of its output to ``echo``."""
    from sklearn.model_selection import train_test_split

    def say(text: str) -> None:
        echo(textwrap.fill(text, _LINE_WIDTH, initial_indent="   ", subsequent_indent="     ", break_on_hyphens=False))

    echo("1. I have a network")
    _tour_network(say)

    votes = pgd.load_votes()
    train, test = train_test_split(votes, test_size=0.4, random_state=0, stratify=votes[_TARGET])
    ban = _learn_ban(train.dropna().astype(object))
    echo("\n2. I have a table or a classifier")
    _tour_table(say, train, test, pgd.moral_graph(ban, _TARGET))

    echo("\n3. I am reading the paper")
    _tour_paper(say, ban)
    echo("\nFor your own files, see pgm-discrim --help.")


def _learn_ban(rows: pd.DataFrame) -> Any:
    """A network with the class as a parent of every vote, and up to two more parents found by hill climbing."""
    from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    votes = [name for name in rows if name != _TARGET]
    # Edges run from earlier votes to later ones, so that no tie between directions is left to chance.
    knowledge = ExpertKnowledge(
        required_edges=[(_TARGET, vote) for vote in votes],
        forbidden_edges=[(later, earlier) for i, earlier in enumerate(votes) for later in votes[i + 1 :]],
    )
    search = HillClimbSearch(
        "aic-d", max_indegree=3, expert_knowledge=knowledge, return_type="dag", show_progress=False
    )
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(rows.columns)
    network.add_edges_from(sorted(search.fit(rows).causal_graph_.edges))
    return network.fit(rows, DiscreteBayesianEstimator(prior_type="K2"))


def _tour_network(say: _Say) -> None:
    """Put one patient to the asia network: why, what to test, another prevalence, and how sure."""
    asia = pgd.example_network("asia")
    patient = {"smoke": "yes", "dysp": "yes"}
    say("Asia is Lauritzen and Spiegelhalter's network for a chest clinic. A smoker comes in, short of breath.")

    model = pgd.MarkovClassifier.from_pgmpy(asia, target="lung")
    posterior = model.predict_proba(patient)["yes"].item()
    prior = model.predict_proba({})["yes"].item()
    contributions = pgd.explain(asia, patient, target="lung", positive="yes", scale="probability").iloc[0]
    reasons = ", ".join(f"{name} adds {100 * contributions[name]:.1f} points" for name in patient)
    say(f"Why? Lung cancer goes from {prior:.1%} to {posterior:.1%}: {reasons}. (case_report)")

    for price in (30, 300):
        plan = pgd.Diagnosis(asia, "lung", tests={"xray": price}, errors=1000).plan(patient)
        answer = "No" if plan.next_test(patient) is None else "Yes"
        say(f"Is an X-ray worth {price}, if a wrong decision costs 1,000? {answer}. (Diagnosis)")

    clinic = model.with_prevalence({"yes": 0.2, "no": 0.8})
    say(f"At a clinic where 20% have it? {clinic.predict_proba(patient)['yes'].item():.1%}. (with_prevalence)")

    _, low, high = pgd.credible_interval(asia, patient, "lung", sample_size=500, positive="yes").iloc[0]
    say(
        f"How sure is {posterior:.1%}, if 500 cases stand behind the network? {low:.0%} to {high:.0%}. "
        "(credible_interval)"
    )
    say("To hand it to a colleague as a page to click on: pgm-discrim export asia.bif --target lung -o lung.html")


def _tour_table(say: _Say, train: pd.DataFrame, test: pd.DataFrame, graph: Any) -> None:
    """Turn a logistic regression on the votes into a network on this graph, and try it on missing values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # pgmpy imports its own deprecated modules here.
        from pgmpy.inference import VariableElimination
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    say(f"The congressional votes of 1984. {VOTES_CREDIT}.")
    votes = [name for name in train if name != _TARGET]
    complete = train.dropna().astype(object)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    regression = LogisticRegression()
    pipeline = make_pipeline(encoder, regression).fit(complete[votes], complete[_TARGET])

    f = pgd.from_sklearn(pipeline, target=_TARGET)
    model = pgd.fit_fixed_discrimination(f, train, graph, equivalent_sample_size=10, show_progress=False)
    differences = np.abs(model.predict_proba(complete).to_numpy() - pipeline.predict_proba(complete[votes]))
    say(
        f"A logistic regression of the party becomes a network, fitted on {len(train)} rows. On complete rows, their "
        f"probabilities differ by at most {differences.max():.0e}."
    )

    incomplete = test[test[votes].isna().any(axis=1)]
    say(f"On the {len(incomplete)} held-out rows that have real missing values:")
    imputed = _mean_imputed(encoder, incomplete[votes], complete[votes])
    probabilities_by_method = {
        "Missing values summed out": model.predict_proba(incomplete).to_numpy(),
        "Mean imputation": regression.predict_proba(imputed),
    }
    for method, probabilities in probabilities_by_method.items():
        accuracy = (regression.classes_[probabilities.argmax(axis=1)] == incomplete[_TARGET]).mean()
        say(f"  {method}: log-loss {log_loss(incomplete[_TARGET], probabilities):.3f}, accuracy {accuracy:.3f}")

    evidence = {"V3": "n", "V11": "y"}
    answer = VariableElimination(model.to_bayesian_network()).query([_TARGET], evidence, show_progress=False)
    by_pgmpy = answer.get_value(**{_TARGET: "democrat"})
    by_model = model.predict_proba(evidence)["democrat"].item()
    say(f"P(democrat | V3 = n, V11 = y) is {by_pgmpy:.6f} by pgmpy's VariableElimination, and {by_model:.6f} here.")


def _mean_imputed(encoder: Any, rows: pd.DataFrame, complete: pd.DataFrame) -> Any:
    """The rows' one-hot columns, in which a missing value takes its columns' means over the ``complete`` rows."""
    one_hot = encoder.transform(rows.astype(object))
    n_states = [len(states) for states in encoder.categories_]
    is_missing = np.repeat(rows.isna().to_numpy(), n_states, axis=1)
    return np.where(is_missing, encoder.transform(complete).mean(axis=0), one_hot)


def _tour_paper(say: _Say, ban: Any) -> None:
    """Check the paper's Theorem 1 on a network, and factorise its log-odds."""
    graph = pgd.moral_graph(ban, _TARGET)
    f = pgd.from_pgmpy(ban, _TARGET)
    say("Theorem 1 of Markov Property in Generative Classifiers, on a network that pgmpy learnt from those votes.")
    say(f"Moral graph: {_joined(graph.edges, '-')}")
    moral_edges = [edge for edge in graph.edges if graph.edges[edge]["moral"]]
    say(f"Added by moralising: {_joined(moral_edges, '-')}")

    say(f"Markov check against the moral graph. {pgd.check_markov(f, graph)}")
    naive_check = pgd.check_markov(f, [])
    if naive_check:
        say("It fits naive Bayes too.")
    else:
        say(f"Against naive Bayes: no. For one, {naive_check.violations[0]}.")

    terms = pgd.factorize(f, graph).terms
    ranges = ", ".join(f"{_joined([scope], ' ')} ({np.ptp(term):.2f})" for scope, term in terms.items())
    say(f"Clique terms of the log-odds, with the range of each: {ranges}")


def _joined(groups: Iterable[Iterable[Any]], separator: str) -> str:
    """Groups of names as text, such as "V1-V2, V2-V3", or "none" if there are no groups."""
    return ", ".join(separator.join(map(str, group)) for group in groups) or "none"
