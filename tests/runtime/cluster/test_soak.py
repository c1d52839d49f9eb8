"""A few seeds of the soak test."""

import subprocess
import sys
from pathlib import Path


def test_jobs_are_right_under_random_faults():
    script = Path(__file__).parents[3] / "benchmarks" / "soak.py"
    ended = subprocess.run([sys.executable, script, "1", "12"], capture_output=True, text=True)
    assert ended.returncode == 0 and "12 of 12 runs right" in ended.stdout, ended.stdout + ended.stderr
