"""The examples in the README and in docs/ run, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# One program for a page, so that its blocks share their names and one embedded cluster.
RUNNERS = {
    "python": "{code}",
    "sh": "__import__('subprocess').run(['bash', '-eu', '-c', {code!r}], check=True)",
    "pycon": (
        "import doctest as _doctest\n"
        "_test = _doctest.DocTestParser().get_doctest({code!r}, globals(), 'page', None, 0)\n"
        "_runner = _doctest.DocTestRunner(optionflags=_doctest.ELLIPSIS | _doctest.NORMALIZE_WHITESPACE)\n"
        "assert not _runner.run(_test, clear_globs=False).failed\n"
        "globals().update(_test.globs)"
    ),
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program = "\n".join(
        RUNNERS[language].format(code=code) for language, code in BLOCK.findall(page.read_text())
    )
    (tmp_path / "page.py").write_text(program)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
