"""Words for yes and for no; and so which state is normal, and which of two classes is the positive one."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal

from pgm_discrim.rows.spelling import spelling

_NORMAL_WORDS = {"no", "not", "non", "none", "absent", "false", "negative", "neg", "normal", "ok", "healthy", "benign"}
_NEGATIVE_NUMBERS = {Decimal(0), Decimal(-1), "from_0_to_0", "from_minus_1_to_minus_1"}  # The last two are XDSL's.
# A letter or a sign is negative only beside its partner: "f" beside "m" is a sex, and "n" beside "s" a direction.
_NEGATIVE_OF_PAIR = {frozenset("ny"): "n", frozenset("ft"): "f", frozenset("-+"): "-"}

OPPOSITES = {
    "yes": "no",
    "y": "n",
    "true": "false",
    "1": "0",
    "pos": "neg",
    "positive": "negative",
    "present": "absent",
    "+ve": "-ve",
    "detected": "not detected",
}
"""Each spelling of yes with that of no, in lower case. T and F are not among them, since F may be a sex."""

TRUTHS = dict.fromkeys(OPPOSITES, True) | dict.fromkeys(OPPOSITES.values(), False)
"""For each spelling of yes or no, whether it means yes."""


def truth_of(value: object) -> bool | None:
    """Whether a cell or a state says yes or no, in any spelling; or None if it says neither."""
    key = spelling(value)
    if isinstance(key, Decimal):
        return bool(key) if key in (0, 1) else None
    return TRUTHS.get(key)


def is_normal_word(state: Hashable) -> bool:
    """Whether a state's name says that nothing is wrong, as "absent" and "normal" do."""
    return spelling(state) in _NORMAL_WORDS


def positive_state(states: Sequence[Hashable]) -> int | None:
    """The position of the positive one of two states; or None if there are more, or their names do not tell.

    A state is positive if the other is no, absent, false, negative, normal, 0 or the like. Words that both names
    have are passed over, so "tested_negative" and "non-smoker" are negative beside "tested_positive" and "smoker".
    """
    if len(states) != 2:
        return None
    names = [spelling(state) for state in states]
    for first, second in (names, _differing_words(*map(str, names))):
        first_is_negative = _is_negative(first, beside=second)
        second_is_negative = _is_negative(second, beside=first)
        if first_is_negative != second_is_negative:
            return 1 if first_is_negative else 0
    return None


def _is_negative(name: Decimal | str, beside: Decimal | str) -> bool:
    """Whether a state's spelling marks it as the negative one, when the other state is spelled ``beside``."""
    if name in _NEGATIVE_NUMBERS:
        return True
    if isinstance(name, Decimal):
        return False
    pair = frozenset([name, str(beside)])
    return name in _NORMAL_WORDS or _NEGATIVE_OF_PAIR.get(pair) == name


def _differing_words(first: str, second: str) -> list[str]:
    """Each name without the words that the other has too."""
    words = [re.findall(r"[^\W_]+", name) for name in (first, second)]
    shared = set(words[0]) & set(words[1])
    return [" ".join(word for word in name if word not in shared) for name in words]
