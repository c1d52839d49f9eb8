import os
from pathlib import Path

import pytest


@pytest.fixture
def real():
    """The folder of the Bureau's own files, which are not part of the project."""
    if not (folder := os.environ.get("DASKMR_TEST_DATA")):
        pytest.skip("DASKMR_TEST_DATA is not set")
    return Path(folder, "census")


@pytest.fixture
def write(tmp_path):
    """Write a file of lines, or of bytes, into the test's folder."""

    def write(name, *lines, encoding="utf-8", end="\n"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_raw = len(lines) == 1 and isinstance(lines[0], bytes)
        path.write_bytes(lines[0] if is_raw else "".join(line + end for line in lines).encode(encoding))
        return path

    return write
