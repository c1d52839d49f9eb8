"""File formats, each with its reader and its writer."""
