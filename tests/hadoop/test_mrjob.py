"""mrjob jobs, against mrjob's own local runner."""

import gzip
import io
import json
import random
import re
import subprocess
import sys
import tarfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import mrjob.examples
import pytest
from support import write

from daskmr.hadoop.mrjob_task import build_json_coders_once

EXAMPLES = Path(mrjob.examples.__file__).parent
POEMS = sorted((EXAMPLES / "docs-to-classify").iterdir())
OPTIONS = {"mr_grep": ["-e", "the.*of"], "mr_log_sampler": ["--sample-size", "1000"]}
REFUSED = {
    "mr_boom": "Exception: BOOM",
    "mr_jar_step_example": "step 1 is a JarStep",
    "mr_nick_nack": "nicknack.MultipleValueOutputFormat cannot run here",
    "mr_nick_nack_input_format": "nicknack.ManifestTextInputFormat cannot run here",
    "mr_spark_most_used_word": "step 1 is a SparkStep",
    "mr_spark_wordcount": "step 1 is a SparkStep",
    "mr_spark_wordcount_script": "step 1 is a SparkScriptStep",
    "mr_sparkaboom": "step 1 is a SparkStep",
}
RUNNABLE = sorted({path.stem for path in EXAMPLES.glob("mr_*.py")} - REFUSED.keys())


def on_local_runner(script, *arguments):
    """One core makes two map tasks and two reduce tasks."""
    command = [sys.executable, script, "--no-conf", "-r", "local", "--no-bootstrap-mrjob", "--num-cores=1"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def script_of(folder, body, *, before="", after='if __name__ == "__main__":\n    Job.run()\n'):
    head = "import os\nfrom mrjob.job import MRJob, MRStep\nfrom mrjob.protocol import *\n"
    indented = "".join(f"    {line}\n" for line in dedent(body).splitlines())
    return write(folder / "job" / "job.py", f"{head}{before}\nclass Job(MRJob):\n{indented}\n{after}")


def crawl(path):
    pages = {
        "http://a.example/": "Call 415-555-0100 now",
        "http://b.example/x": "415 555 0100 or 212.555.0199",
    }
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Type: text/plain\r\n"
    records = (
        f"{head}WARC-Target-URI: {url}\r\nContent-Length: {len(text)}\r\n\r\n{text}\r\n\r\n"
        for url, text in pages.items()
    )
    return write(path, gzip.compress("".join(records).encode()))


@pytest.mark.parametrize("name", RUNNABLE)
def test_an_example_gives_the_records_of_the_local_runner(mrjob, tmp_path, name):
    # Neither runner cuts a gzip file, so even mr_count_lines_wrong has the same map tasks in both.
    inputs = [write(tmp_path / f"{at}.gz", gzip.compress(POEMS[at].read_bytes())) for at in (2, 7)]
    if name == "mr_phone_to_url":
        pytest.importorskip("warcio")
        inputs = [crawl(tmp_path / "pages.wet.gz")]
    elif name == "mr_text_classifier":
        inputs = [POEMS[at] for at in (2, 5, 8, 11, 13)]
    script, options = EXAMPLES / f"{name}.py", OPTIONS.get(name, [])
    with ThreadPoolExecutor() as pool:
        expected = pool.submit(on_local_runner, script, *inputs, *options)
        found = mrjob(script, *inputs, options=options).stdout.splitlines()
    assert found
    if name == "mr_text_classifier":  # whose dicts are in the order of a set, which differs in each process
        assert decoded(found) == decoded(expected.result().stdout.splitlines())
    else:
        assert sorted(found) == sorted(expected.result().stdout.splitlines())


def decoded(lines):
    return {key: json.loads(value) for key, value in (line.split("\t") for line in lines)}


@pytest.mark.parametrize("name", REFUSED)
def test_an_example_that_cannot_run_says_why(mrjob, name):
    status = 3 if "nicknack" in REFUSED[name] else 1
    assert REFUSED[name] in mrjob(EXAMPLES / f"{name}.py", POEMS[0], status=status).stderr


def test_hooks_protocols_options_files_commands_and_counters(mrjob, tmp_path, client):
    script = script_of(
        tmp_path,
        """
        FILES, DIRS, ARCHIVES = ["data/a.txt#renamed"], ["lib"], ["t.tar.gz#t"]
        INTERNAL_PROTOCOL, OUTPUT_PROTOCOL = PickleProtocol, ReprValueProtocol
        JOBCONF = {"my.setting": "job"}

        def configure_args(self):
            super().configure_args()
            self.add_passthru_arg("--factor", type=int)
            self.add_file_arg("--table")

        def steps(self):
            return [
                MRStep(mapper_cmd="tr a-z A-Z"),
                MRStep(
                    mapper_pre_filter="grep -av SKIP", mapper_init=self.start, mapper=self.split,
                    combiner=self.add, reducer=self.add, jobconf={"my.setting": "step"},
                ),
                MRStep(reducer_cmd="sort"),
                MRStep(mapper=self.pair, mapper_final=self.finish),
            ]

        def start(self):
            from lib.helper import NAME
            texts = [open(path).read() for path in ("renamed", self.options.table, "t/a.txt")]
            variables = [os.environ[name] for name in ("my_setting", "GIVEN", "SET_UP")]
            yield " ".join([NAME, *texts, *variables]), 0

        def split(self, _, line):
            self.increment_counter("a,b", "lines")
            for word in line.split():
                yield word, self.options.factor

        def add(self, word, counts):
            yield word, sum(counts)

        def pair(self, word, count):
            yield None, (word, count)

        def finish(self):
            self.increment_counter("a,b", "finished", 0)
        """,
    )
    write(tmp_path / "job/lib/helper.py", "NAME = 'helper'")
    with tarfile.open(tmp_path / "job/t.tar.gz", "w:gz") as tar:
        tar.add(write(tmp_path / "job/data/a.txt", "file"), "a.txt")
    write(tmp_path / "my table", "table")
    write(tmp_path / "in", b"a b a\nskip a\ncaf\xe9\n")
    options = ["--factor", "-2", "--table", "my table", "--cmdenv", "GIVEN=x y", "--setup", "export SET_UP=z"]
    run = mrjob(script, "in", "-o", "out", options=options, scheduler=client.scheduler.address)
    expected = on_local_runner(script, "in", *options)
    assert sorted(run.output.decode().splitlines()) == sorted(expected.stdout.splitlines())
    assert "('helper file table file step x y z', 0)" in expected.stdout and "('A', -4)" in expected.stdout
    assert run.counters["a;b"] == {"lines": 2, "finished": 0}


@pytest.mark.parametrize("reducers", [[], ["-D", "mapreduce.job.reduces=3"]])
def test_sorted_values_of_a_key_reach_one_reducer_among_several(mrjob, tmp_path, reducers):
    body = """
        SORT_VALUES = True
        def mapper(self, _, line):
            yield line.split()
        def combiner(self, key, values):
            return ((key, value) for value in values)
        def reducer(self, key, values):
            yield key, list(values)
        """
    pick = random.Random(1)
    pairs = [(f"k{pick.randrange(12)}", f"v{pick.randrange(10**6)}") for _ in range(3000)]
    write(tmp_path / "in", "".join(f"{key} {value}\n" for key, value in pairs))
    run = mrjob(script_of(tmp_path, body), "in", "-o", "out", options=["-D", "mapred.map.tasks=3", *reducers])
    assert len(list(filter(None, run.parts))) == 3
    lines = run.output.decode().splitlines()
    assert len(lines) == 12 and (reducers or lines == sorted(lines))
    assert decoded(lines) == {f'"{key}"': sorted(v for k, v in pairs if k == key) for key, _ in pairs}


@pytest.mark.parametrize(("text", "distinct"), [("a\nb\nc\nd\na\n", 4), ("", 0)])
def test_a_reducer_with_a_final_hook_sees_every_key(mrjob, tmp_path, text, distinct):
    body = """
        seen = 0
        def mapper(self, _, line):
            yield line, 1
        def reducer(self, key, values):
            self.seen += 1
        def reducer_final(self):
            yield "distinct", self.seen
        """
    run = mrjob(script_of(tmp_path, body), "-", stdin=text, options=["-D", "mapreduce.job.maps=2"])
    assert run.stdout == f'"distinct"\t{distinct}\n'


def test_mapper_raw_gets_each_file_whole(mrjob, tmp_path):
    body = """
        def mapper_raw(self, path, uri):
            yield uri, [os.path.basename(path), os.path.getsize(path)]
            os.remove(path)
        """
    write(tmp_path / "in/a b.txt", "12\r\n")
    write(tmp_path / "in/c.txt.gz", gzip.compress(b"12345"))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("1", "x")
        archive.writestr("2", "y")
    write(tmp_path / "in/d.zip", packed.getvalue())
    assert decoded(mrjob(script_of(tmp_path, body), "in").stdout.splitlines()) == {
        f'"{tmp_path}/in/a b.txt"': ["a b.txt", 4],
        f'"{tmp_path}/in/c.txt.gz"': ["c.txt", 5],
        f'"{tmp_path}/in/d.zip"': ["d.zip", len(packed.getvalue())],
    }
    assert len(list((tmp_path / "in").iterdir())) == 3


ECHO = "def mapper(self, _, line):\n    yield line, VALUE"


@pytest.mark.parametrize(
    ("before", "after", "suffix", "value"),
    [
        ("VALUE = 1", 'if __name__ == "__main__":\n    VALUE = 2\n    Job().execute()', "", 2),
        ("from beside import VALUE", "", "", 3),
        ("VALUE = 1", 'class Other(MRJob): pass\nif __name__ == "__main__":\n    Other.run()', ":Job", 1),
    ],
    ids=["main block", "no main block", "named class"],
)
def test_how_a_task_runs_the_script(mrjob, tmp_path, before, after, suffix, value):
    write(tmp_path / "job/beside.py", "VALUE = 3")
    script = script_of(tmp_path, ECHO, before=before, after=after)
    assert mrjob(f"{script}{suffix}", "-", stdin="a").stdout == f'"a"\t{value}\n'


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (ECHO, [], "(?s)command: python job.py --step-num=0 --mapper.*yield line, VALUE.*NameError"),
        (ECHO, ["--nonsense"], "unrecognized arguments: --nonsense"),
        (ECHO, ["-r", "hadoop"], "-r hadoop: daskmr is the runner"),
        (ECHO, ["--output-dir", "x"], "-o go before --"),
        (f"FILES = ['gone.txt']\n{ECHO}", [], "gone.txt: no such file"),
        ("pass", [], "has no steps"),
        ("def mapper_pre_filter(self): return 'no-such-filter'", [], "(?s)not found.*the pre-filter failed"),
        ("def steps(self): return 1 / 0", [], "(?s)Job failed with ZeroDivisionError.*job.py"),
    ],
)
def test_an_error_says_what_is_wrong(mrjob, tmp_path, body, options, message):
    status = 2 if "gone" in body else 1
    run = mrjob(script_of(tmp_path, body), "-", "-o", "out", stdin="a", options=options, status=status)
    assert re.search(message, run.stderr), run.stderr
    assert not run.folder.exists()


def test_a_missing_mrjob_names_the_extra(mrjob, monkeypatch):
    monkeypatch.setitem(sys.modules, "mrjob.job", None)
    assert "pip install 'daskmr[mrjob]'" in mrjob("job.py", "in", status=1).stderr


def test_the_shipped_example(mrjob):
    counts = Counter(POEMS[0].read_text().lower().split())
    script = Path(__file__).parents[2] / "examples" / "streaming" / "top_words.py"
    run = mrjob(script, POEMS[0], options=["--top", "2"])
    assert run.stdout == "".join(f'"{word}"\t{count}\n' for word, count in counts.most_common(2))


def test_the_quicker_json_coders_agree_with_the_standard_ones(monkeypatch):
    from mrjob.protocol import StandardJSONProtocol

    for name in ("_dumps", "_loads"):
        monkeypatch.setattr(StandardJSONProtocol, name, getattr(StandardJSONProtocol, name))
    build_json_coders_once()
    protocol = StandardJSONProtocol()
    for value in [1, True, None, -(10**30), 1.5, float("nan"), 'é\t"\ud800', (1, [{}]), {1: 2.0, "b": None}]:
        line = protocol.write(value, value)
        assert line.decode() == f"{json.dumps(value)}\t{json.dumps(value)}"
        assert repr(protocol.read(line)[1]) == repr(json.loads(json.dumps(value)))
    assert protocol.read(b' "a"\t[1] ') == ("a", [1])
    for bad in (b"1\t", b"1\t2 3", b"1\tx"):
        with pytest.raises(json.JSONDecodeError):
            protocol.read(bad)
    with pytest.raises(TypeError, match="set is not JSON serializable"):
        protocol.write(1, {2})


@pytest.mark.parametrize("attribute", ["HADOOP_INPUT_FORMAT", "HADOOP_OUTPUT_FORMAT", "PARTITIONER"])
def test_a_java_class_that_is_not_built_in_is_refused(mrjob, tmp_path, attribute):
    script = script_of(tmp_path, f"{attribute} = 'com.example.Own'\ndef mapper(self, _, line): yield line, 1")
    done = mrjob(script, write(tmp_path / "in.txt", "a\n"), status=3)
    assert f"Job.{attribute}: the Java class com.example.Own cannot run here" in done.stderr


@pytest.mark.parametrize("named", ["", ":Job"])
@pytest.mark.parametrize("launch", ["Job.run()", "Job().execute()"])
def test_a_script_with_no_main_guard_runs(mrjob, tmp_path, launch, named):
    body = """
        def configure_args(self):
            super().configure_args()
            self.add_passthru_arg("--times", type=int, required=True)
        def mapper(self, _, line):
            yield line, self.options.times
    """
    script = script_of(tmp_path, body, after=f"{launch}\n")
    done = mrjob(f"{script}{named}", write(tmp_path / "in.txt", "a\n"), options=["--times", "3"])
    assert done.stdout == '"a"\t3\n'
