"""The cache: each finished task's result, under a fingerprint of all that went into it.

On the driver, `splits` gives each file tasks of its own, and `planning` fingerprints each task's code and
split. On a worker, `attempts` adds the identities of the results that the task takes, and looks in `entries`.
A result gets a new identity each time it is computed, so whatever was made from an earlier one is not reused.

A result is kept only if all that went into it was seen. `side_reads` watches what a task reads, and `trust`
tells from its code what watching would miss.
"""
