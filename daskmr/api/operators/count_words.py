"""`count_words`: Hadoop's word count."""

from __future__ import annotations

import dask.bag as db

from daskmr.api.bag import Bag, plan_of
from daskmr.execution.aggregate.words import CountWords
from daskmr.plan.steps import Shuffle


def count_words(
    lines: db.Bag, *, normalize: bool = False, reducers: int | None = None
) -> Bag[tuple[str, int]]:
    """Count the words in a Bag of text, and give `(word, count)` pairs in word order.

    Words are cut at space, TAB, LF, CR and form feed, as Hadoop's WordCount cuts them. With `normalize`,
    a word is a run of letters in the lower-cased text.

    >>> from daskmr import from_sequence
    >>> count_words(from_sequence(["To be,", "or not to be"]), normalize=True).compute(scheduler="sync")
    [('be', 2), ('not', 1), ('or', 1), ('to', 2)]
    """
    operation = CountWords(normalize, reducers)
    return Bag.of(
        Shuffle(name="count_words", inputs=(plan_of(lines),), operation=operation, reducers=reducers)
    )
