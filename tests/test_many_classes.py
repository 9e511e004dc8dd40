"""What holds a number for each pair of classes is refused at the memory limit."""

import numpy as np
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import pgm_discrim as pgd

N_CLASSES = 30_000


@pytest.fixture(scope="module")
def network():
    network = DiscreteBayesianNetwork([("y", "x")])
    shares = np.linspace(0.1, 0.9, N_CLASSES)
    network.add_cpds(
        TabularCPD("y", N_CLASSES, np.full((N_CLASSES, 1), 1 / N_CLASSES)),
        TabularCPD("x", 2, [shares, 1 - shares], ["y"], [N_CLASSES]),
    )
    return network


def test_evaluate(network):
    with pytest.raises(pgd.TooLargeError, match="confusion matrix of 30,000 classes"):
        pgd.evaluate(network, {"x": [0, 1, 1], "y": [5, 6, 7]}, target="y")


def test_diagnosis(network):
    with pytest.raises(pgd.TooLargeError, match="30,000 states of 'y'"):
        pgd.Diagnosis(network, "y")
