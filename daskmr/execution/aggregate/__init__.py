"""The one aggregate. Every fold, count, `distinct`, `groupby`, combiner, `topk` and summary is made of these.

`protocol.py` says what a kind of aggregate must do, `table.py` holds a map task's keys and spills them, and
`phases.py` runs a kind through the shuffle or over a whole Bag. Each other file is a kind.
"""
