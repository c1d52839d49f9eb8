"""CSV."""

MAX_ROW_BYTES = 32 * 2**20
