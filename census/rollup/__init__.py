"""From the rows of files to areas: repeats, sums, margins and bounds."""
