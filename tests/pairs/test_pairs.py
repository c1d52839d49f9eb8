"""Each two features work together in a user's script.

A script runs in a fresh process, where nothing is loaded yet. It checks its own results against plain Python.
"""

import os
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"
FEATURES = ["cache", "counters", "rejects", "columns", "head_start", "cluster", "outputs"]


@pytest.mark.parametrize("pair", ["_and_".join(pair) for pair in combinations(FEATURES, 2)])
def test_two_features_work_together(pair, tmp_path):
    if "head_start" in pair and sys.platform != "linux":
        pytest.skip("only Linux has the head start")
    for name in (f"{pair}.py", "plain.py"):
        shutil.copy(SCRIPTS / name, tmp_path)
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    # A cache is for the next process, so a script that has one is run again.
    for _ in range(2 if "cache" in pair else 1):
        done = subprocess.run(
            [sys.executable, f"{pair}.py"],
            cwd=tmp_path,
            env={**os.environ, "TMPDIR": str(temporary)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr and "Warning:" not in done.stderr, done.stderr
        assert os.listdir(temporary) == []
