"""Importing this loads the word kernel, so that workers forked afterwards need not each do so."""

import daskmr.operators.words  # noqa: F401
from daskmr.operators.word_table import WordTable

list(WordTable(0).add(b""))
