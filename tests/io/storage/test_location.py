"""What some file systems do differently, on stand-ins that copy those ways."""

import threading
import uuid

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from daskmr.io.storage.location import Location


class SlowCopies(MemoryFileSystem):
    """As with adlfs, `cp_file` returns while the target is still empty."""

    protocol = ("abfs", "az")

    def cp_file(self, source, target):
        self.pipe_file(target, b"")
        threading.Timer(0.05, super().cp_file, (source, target)).start()


class FailingListings(MemoryFileSystem):
    def ls(self, path, **options):
        if path.endswith("/deep"):
            raise OSError("the name node is busy")
        return super().ls(path, **options)


def test_a_move_keeps_its_source_until_the_copy_has_ended():
    folder = Location(SlowCopies(), f"/{uuid.uuid4().hex}")
    (folder / "a").write(b"data")
    (folder / "a").move_to(folder / "b")
    assert (folder / "b").read() == b"data" and not (folder / "a").exists()


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty():
    """An undo would restore nothing from it, and the old output would then be removed."""
    folder = Location(FailingListings(), f"/{uuid.uuid4().hex}")
    (folder / "deep/a").write(b"data")
    with pytest.raises(OSError, match="busy"):
        list(folder.files())
