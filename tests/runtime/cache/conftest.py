import pytest


class Calls:
    """A file that gets a line for each call. Tasks only write it, so it is not one of their side files."""

    def __init__(self, path):
        self.path = str(path)
        self.taken()

    def __call__(self, what):
        with open(self.path, "a") as file:
            print(what, file=file)

    def taken(self):
        with open(self.path, "a+") as file:
            file.seek(0)
            lines = file.read().splitlines()
            file.truncate(0)
        return lines


@pytest.fixture
def calls(tmp_path):
    return Calls(tmp_path / "calls")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def days(tmp_path):
    """Five files. Each line starts with its file's number."""
    (folder := tmp_path / "days").mkdir()
    for day in range(1, 10, 2):
        (folder / f"{day}.txt").write_text("".join(f"{day} w{n % 7} w{n * day % 11}\n" for n in range(30)))
    return folder
