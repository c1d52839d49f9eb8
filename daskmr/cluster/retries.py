"""How often a task is tried."""

#: Hadoop gives a task four attempts.
RETRIES = 3
