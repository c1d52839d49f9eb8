"""Hadoop Streaming and mrjob jobs on the one engine.

A front end (`hadoop.py`, `mrjob_jobs.py`) turns its job into `StreamingStep`s. `tasks.py` makes each step a
shuffle whose two sides pipe blocks of lines through child processes.
"""
