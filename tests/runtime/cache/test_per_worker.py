from support import value, write

import daskmr as mr


def test_it_loads_once_in_each_process_until_the_function_changes(days, calls, client):
    def labels(version):
        def load():
            calls(version)
            return version

        bag = mr.read_text(days, split_size=40).map(lambda line: mr.per_worker(load)).distinct()
        return mr.compute(bag, scheduler=client).value

    assert [labels(one) for one in ["old"] * 3 + ["new"]] == [["old"]] * 3 + [["new"]]
    loads = calls.taken()
    assert 1 <= loads.count("old") <= 2 and 1 <= loads.count("new") <= 2  # there are two processes


def test_it_loads_again_when_its_file_changes_and_the_cache_knows(tmp_path, days, calls, cache):
    def load(path):
        calls("load")
        return path.read_text()

    model = write(tmp_path / "model", "old")
    bag = mr.read_text(days).map(lambda line: mr.per_worker(load, model)).distinct()
    assert value(bag) == value(bag, cache=cache) == ["old"]
    assert calls.taken() == ["load"]
    model.write_text("new")
    assert value(bag, cache=cache) == ["new"]


def test_each_argument_has_its_own_value(days):
    bag = mr.read_text(days).map(lambda line: mr.per_worker(int, line[0])).distinct()
    assert value(bag) == [1, 3, 5, 7, 9]
