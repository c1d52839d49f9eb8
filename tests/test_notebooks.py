"""Each notebook runs, and gives the outputs that it is stored with.

To store new ones: jupyter execute --inplace notebooks/*.ipynb
"""

import re
import shutil
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
INCIDENTAL = re.compile(r"\d+ counters>|<Figure size \S+")


class Runner(nbclient.NotebookClient):
    """Keeps each state of a progress display, where a notebook keeps only the last."""

    def __init__(self, notebook, folder):
        super().__init__(notebook, timeout=120, resources={"metadata": {"path": str(folder)}})
        self.frames = []

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            self.frames.append(msg["content"]["data"]["text/html"])
        return super().process_message(msg, cell, cell_index)


def answers(notebook):
    """What each cell printed and returned. Progress displays are left out, since they hold times."""
    return [
        "".join(
            output.text if output.output_type == "stream" else INCIDENTAL.sub("", output.data["text/plain"])
            for output in cell.outputs
            if output.output_type != "display_data"
        )
        for cell in notebook.cells
        if cell.cell_type == "code"
    ]


def media(notebook):
    return {
        kind for cell in notebook.cells for one in cell.get("outputs", []) for kind in one.get("data", {})
    }


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_gives_its_stored_outputs_and_shows_progress(path, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    stored, fresh = nbformat.read(path, 4), nbformat.read(path, 4)
    runner = Runner(fresh, tmp_path / "notebooks")
    runner.execute()
    assert answers(fresh) == answers(stored)
    assert media(fresh) == media(stored) >= {"text/html"}
    assert ("image/png" in media(fresh)) == ("county" in path.name)
    assert set(re.findall(r'<progress value="(.*?)"', runner.frames[-1])) == {"1.0"}
    if "cluster" in path.name:
        live = {count for frame in runner.frames for count in re.findall(r"Whole</td><td>([\d,]+)", frame)}
        assert len(live) > 1


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_no_path_of_the_machine_that_ran_it(path):
    assert not re.findall(r"(?<![\w.+/=])/(?:home|Users|root|tmp|var|work)/[\w./-]*", path.read_text("utf-8"))
