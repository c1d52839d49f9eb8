"""An output folder: the claim on it, its part files and their commit."""
