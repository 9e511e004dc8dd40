"""Plots, with matplotlib from the ``plot`` extra. Each draws on ``ax``, or on a new figure, and returns it.

Every distinction shows in a line, mark or number as well as in colour. Names are drawn as they are written.
"""

from pgm_discrim.plot.curves_plot import curves
from pgm_discrim.plot.effects_plot import effects
from pgm_discrim.plot.explanation_plot import explanation
from pgm_discrim.plot.graph_plot import graph
from pgm_discrim.plot.line_plots import convergence, simplification
from pgm_discrim.plot.terms_plot import terms
from pgm_discrim.plot.trust_plots import calibration, roc, sensitivity

__all__ = [
    "calibration",
    "convergence",
    "curves",
    "effects",
    "explanation",
    "graph",
    "roc",
    "sensitivity",
    "simplification",
    "terms",
]
