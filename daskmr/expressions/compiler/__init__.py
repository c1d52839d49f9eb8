"""From a user's function to a `Program`, and what can be told from one without running it."""
