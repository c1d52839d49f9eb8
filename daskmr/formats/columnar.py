"""Tables as Arrow columns, for readers of your own. It is `daskmr.columnar`."""

from daskmr.data.buffers import (
    as_binary,
    distinct_texts,
    from_bytes,
    from_numpy,
    from_text,
    offsets_of,
    run_starts,
    to_numpy,
)

__all__ = [
    "as_binary",
    "distinct_texts",
    "from_bytes",
    "from_numpy",
    "from_text",
    "offsets_of",
    "run_starts",
    "to_numpy",
]
