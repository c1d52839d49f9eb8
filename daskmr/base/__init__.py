"""What every layer uses: errors, counters, the running task's context, and pickling users' code."""
