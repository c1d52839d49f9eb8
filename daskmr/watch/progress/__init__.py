"""Progress bars, in a terminal and in a notebook."""
