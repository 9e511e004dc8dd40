"""Moving advice on arguments out of a report's summary, which is for whoever is sent the report."""

from __future__ import annotations

import re
from dataclasses import replace

from pgm_discrim.render.sections import Section

_ARGUMENTS = "cardinality|data|equivalent_sample_size|errors|estimator|folds|predictors|smoothing|time_limit|variables"
_FLAGS = "data|equivalent-sample-size|error-cost|folds|memory-limit|smoothing|testable|time-limit|variable"
_FUNCTIONS = r"Diagnosis\.\w+|find_xor|fit_fixed_discrimination|from_pgmpy|set_limits|with_prevalence"
_ADVICE = re.compile(rf"(?<!\w)(?:(?:{_ARGUMENTS})=|--(?:{_FLAGS})\b|(?:{_FUNCTIONS})\b)")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")


def with_advice_in_notes(sections: list[Section]) -> list[Section]:
    """The sections, with the summary's sentences on arguments and functions moved to a last section of notes.

    The first sentence of a point says what was found, so it always stays. The note repeats it, for the context.
    """
    summary, *details = sections
    points = []
    notes = []
    for point in summary.sentences:
        finding, *later_sentences = _BETWEEN_SENTENCES.split(point)
        advice = [sentence for sentence in later_sentences if _ADVICE.search(sentence)]
        points.append(" ".join([finding, *(sentence for sentence in later_sentences if sentence not in advice)]))
        if advice:
            notes.append(" ".join([finding, *advice]))
    if not notes:
        return sections
    return [replace(summary, sentences=points), *details, Section("Notes for whoever runs this", notes, folded=True)]
