"""Python does not say in which folder a file is opened with `dir_fd`."""

import os

import daskmr as mr


def test_a_file_that_is_found_by_its_folders_descriptor_is_never_stale(tmp_path, cache):
    (side := tmp_path / "side").mkdir()

    def rate(_):
        folder = os.open(side, os.O_RDONLY)
        with open(os.open("rate.txt", os.O_RDONLY, dir_fd=folder)) as file:
            os.close(folder)
            return file.read()

    for text in ("1", "2"):
        (side / "rate.txt").write_text(text)
        result = mr.compute(mr.from_sequence([0]).map(rate), cache=cache, scheduler="sync")
        assert result.value == [text]
    assert "descriptor" in str(result.counters["Cache"])
