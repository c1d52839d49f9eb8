"""What reaches each program and the part files, against naive references."""

import gzip
import math
import random
import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support import FRAMEWORK, write

from daskmr.hadoop.lines import Framing
from daskmr.io.formats.text.blocks import TextBlock

EXAMPLES = Path(__file__).parents[2] / "examples" / "streaming"
SMALL_SPLITS = "mapreduce.input.fileinputformat.split.maxsize"
SUM = """awk -F '\t' '$1 != k && NR > 1 {print k "\t" n; n = 0} {k = $1; n += $2} END {print k "\t" n}'"""


@pytest.fixture
def tiny_buffers(monkeypatch):
    monkeypatch.setattr("daskmr.runtime.task.buffer_bytes", lambda *_: 2**16)


@pytest.mark.parametrize("separator", [b"\t", b"::", b"ab", "é".encode(), b"\0"])
@pytest.mark.parametrize("key_fields", [1, 2, 5])
def test_a_line_is_cut_at_its_nth_separator(separator, key_fields):
    pick = random.Random(key_fields).choices
    pieces = [separator, separator[:1], b"a", b" ", b"\xff", b"\n", b"\r", b"\r\n"]
    data = b"".join(pick(pieces, k=3000))
    fields = [line.split(separator) for line in data.splitlines()]
    records = Framing(separator, key_fields).cut(TextBlock(data))
    assert records.keys.to_pylist() == [separator.join(line[:key_fields]) for line in fields]
    assert records.values.to_pylist() == [separator.join(line[key_fields:]) for line in fields]
    whole = Framing(separator, key_fields, keeps_separator=True).cut(TextBlock(data))
    assert whole.joined(b"").records() == data.splitlines()


@pytest.mark.parametrize("combiner", [[], ["-combiner", SUM]])
@pytest.mark.parametrize("reducers", [1, 3])
def test_word_count_with_many_splits_and_spills(streaming, tiny_buffers, combiner, reducers):
    pick = random.Random(1)
    words = [f"w{int(pick.paretovariate(0.4)) % 3000}" for _ in range(150_000)]
    run = streaming(
        *[
            "-mapper",
            f"{sys.executable} mapper.py",
            "-reducer",
            SUM,
            "-file",
            EXAMPLES / "mapper.py",
            *combiner,
        ],
        data="\n".join(" ".join(words[at : at + 10]) for at in range(0, len(words), 10)).encode(),
        properties={SMALL_SPLITS: 250_000, "mapreduce.job.reduces": reducers},
        scheduler="threads",
    )
    expected = [f"{word}\t{count}".encode() for word, count in sorted(Counter(words).items())]
    assert sorted(run.output.splitlines()) == expected
    assert [part.splitlines() for part in run.parts] == [sorted(part.splitlines()) for part in run.parts]
    counted = run.counters[FRAMEWORK]
    assert (counted["Map input records"], counted["Map output records"]) == (15_000, 150_000)
    assert counted["Reduce input groups"] == counted["Reduce output records"] == len(expected)
    assert counted["Reduce input records"] == counted.get("Combine output records", 150_000)
    assert (counted["Reduce input records"] < 20_000) == bool(combiner)


def test_one_reducer_sees_everything_with_values_in_input_order(streaming):
    lines = [b"%d\t%d\n" % (number * 7 % 5, 999 - number) for number in range(1000)]
    run = streaming(
        "-mapper", "cat", "-reducer", "cat -n", data=b"".join(lines), properties={SMALL_SPLITS: 999}
    )
    ordered = sorted(lines, key=lambda line: line[:1])
    assert run.parts == [b"".join(b"%6d\t%b" % pair for pair in enumerate(ordered, 1))]


def test_bytes_pass_through_and_line_ends_are_hadoops(streaming):
    run = streaming("-mapper", "cat", "-reducer", "cat", data=b"\xef\xbb\xbfb\t\xff\0\r\n\ra\tx\ty")
    assert run.output == b"\t\na\tx\ty\nb\t\xff\0\n"
    assert streaming("-mapper", r"printf b\ra").output == b"a\t\nb\t\n"


def test_each_separator_applies_in_its_own_place(streaming):
    properties = {
        "stream.map.output.field.separator": ",",
        "stream.reduce.input.field.separator": "=>",
        "stream.reduce.output.field.separator": ";",
        "stream.num.reduce.output.key.fields": 2,
        "mapred.textoutputformat.separator": " | ",
    }
    run = streaming("-mapper", "cat", "-reducer", "cat", data=b"b,1;2;3\na\n", properties=properties)
    assert run.output == b"a=> | \nb=>1;2 | 3\n"


def test_the_trailing_tab_can_be_turned_off(streaming):
    job = "-mapper", "cat", "-reducer", "cut -f1"
    assert streaming(*job, data=b"a\n").output == b"a\t\n"
    assert streaming(*job, data=b"a\n", properties={"stream.reduce.output": "keyonlytext"}).output == b"a\n"


@pytest.mark.parametrize(
    "how",
    [["-reducer", "NONE"], ["-numReduceTasks", 0, "-reducer", "false"], ["-D", "mapred.reduce.tasks=0"]],
)
def test_a_map_only_job_has_a_part_for_each_file_and_no_combiner(streaming, tmp_path, how):
    write(tmp_path / "in/1.txt", "b\na\n")
    write(tmp_path / "in/2.txt", "c\td\n")
    run = streaming("-input", "in", "-mapper", "cat", "-combiner", "false", *how)
    assert run.parts == [b"b\t\na\t\n", b"c\td\n"]
    assert "Reduce input records" not in run.counters[FRAMEWORK]


@pytest.mark.parametrize("named", [False, True])
def test_the_identity_mapper_keeps_offsets_which_sort_and_hash_as_numbers(streaming, named):
    stock = "org.apache.hadoop.mapred.lib.Identity"
    job = ["-mapper", f"{stock}Mapper", "-reducer", f"{stock}Reducer"] if named else []
    run = streaming(*job, "-numReduceTasks", 2, data=b"z\r\nyyyy\nx\nw\n")
    assert run.parts == [b"0\tz\n8\tx\n10\tw\n", b"3\tyyyy\n"]


def test_key_value_input(streaming):
    job = "-inputformat", "org.apache.hadoop.mapred.KeyValueTextInputFormat"
    comma = {"key.value.separator.in.input.line": ","}
    assert streaming(*job, data=b"b,1,2\na\n", properties=comma).output == b"a\t\nb\t1,2\n"
    assert streaming(*job, "-mapper", "cut -f2", data=b"b,1,2\n", properties=comma).output == b"1,2\t\n"


def test_n_line_input_starts_a_mapper_for_each_few_lines(streaming):
    job = "-inputformat", "NLineInputFormat", "-mapper", "cat", "-reducer", "NONE"
    run = streaming(*job, data=b"a\nb\r\nc\n", properties={"mapreduce.input.lineinputformat.linespermap": 2})
    assert run.parts == [b"0\ta\n2\tb\n", b"5\tc\n"]


def test_a_file_under_a_block_is_not_cut_so_a_mapper_can_skip_its_header(streaming):
    job, data = ("-mapper", "sed -n $=", "-reducer", "NONE"), b"0123456789\n" * 300_000
    assert streaming(*job, data=data).parts == [b"300000\t\n"]
    assert streaming(*job, data=data, properties={"mapred.map.tasks": 3}).output == b"100000\t\n" * 3
    assert (
        len(
            streaming(
                *job, data=data, properties={"mapred.map.tasks": 3, "mapred.min.split.size": 10**9}
            ).parts
        )
        == 1
    )


def test_gzip_in_and_out(streaming, tmp_path):
    write(tmp_path / "in.gz", gzip.compress(b"b\t1\na\t2\n"))
    codec = "org.apache.hadoop.io.compress.GzipCodec"
    properties = {"mapred.output.compress": "true", "mapred.output.compression.codec": codec}
    streaming("-input", "in.gz", "-mapper", "cat", properties=properties)
    assert gzip.decompress((tmp_path / "out/part-00000.gz").read_bytes()) == b"a\t2\nb\t1\n"


def test_an_idle_reducer_is_started_but_not_heard(streaming, tmp_path):
    reducer = f"sh -c 'echo >> {tmp_path}/starts; echo reporter:counter:g,n,1 >&2; wc -l'"
    job = "-mapper", "cat", "-reducer", reducer, "-numReduceTasks", 3
    run = streaming(*job, data=b"a\n")
    assert (run.parts, run.counters["g"]) == ([b"", b"", b"1\t\n"], {"n": 1})
    assert (tmp_path / "starts").read_text() == "\n" * 3
    streaming(*job, "-lazyOutput", data=b"a\n")
    assert [part.name for part in run.folder.glob("part*")] == ["part-00002"]


def test_an_empty_folder_gives_empty_parts(streaming, tmp_path):
    (tmp_path / "in").mkdir()
    assert (
        streaming("-input", "in", "-mapper", "false", "-reducer", "aggregate", "-numReduceTasks", 2).parts
        == [b""] * 2
    )


def test_aggregates_of_keys_that_span_splits_and_blocks(streaming, tiny_buffers, monkeypatch):
    monkeypatch.setattr("daskmr.execution.shuffle.merge.MAX_BLOCK_BYTES", 2**14)

    def histogram(values):
        times = sorted(Counter(values).values())
        return [
            len(times),
            times[0],
            times[len(times) // 2],
            times[-1],
            statistics.mean(times),
            statistics.pstdev(times),
        ]

    references = {
        "LongValueSum": lambda values: [sum(map(int, values))],
        "LongValueMax": lambda values: [max(map(int, values))],
        "LongValueMin": lambda values: [min(map(int, values))],
        "DoubleValueSum": lambda values: [math.fsum(map(float, values))],
        "StringValueMax": lambda values: [int(max(values))],
        "StringValueMin": lambda values: [int(min(values))],
        "UniqValueCount": lambda values: [len(set(values))],
        "ValueHistogram": histogram,
    }
    pick, groups, lines = random.Random(2), defaultdict(list), []
    for _ in range(30_000):
        function, value = pick.choice(list(references)), str(pick.randint(-900, 900))
        key = f"{function}:{function}:{int(pick.paretovariate(1))}"
        groups[key].append(f"{value}.1" if function == "DoubleValueSum" else value)
        lines.append(f"{key}\t{groups[key][-1]}\n")
    job = "-mapper", "cat", "-reducer", "aggregate"
    run = streaming(*job, data="".join(lines).encode(), properties={SMALL_SPLITS: 200_000})
    found = [line.split("\t") for line in run.output.decode().splitlines()]
    assert [name for name, *_ in found] == [key.partition(":")[2] for key in sorted(groups)]
    for key, (_, *results) in zip(sorted(groups), found, strict=True):
        assert list(map(float, results)) == pytest.approx(
            references[key.partition(":")[0]](groups[key]), 1e-12
        )


def test_an_integer_sum_does_not_wrap(streaming):
    run = streaming("-mapper", "cat", "-reducer", "aggregate", data=b"LongValueSum:a\t%d\n" % (2**63 - 1) * 3)
    assert run.output == b"a\t%d\n" % (3 * (2**63 - 1))


@pytest.mark.parametrize(
    "line", ["Mean:a\t1", "LongValueSum\t1", "LongValueSum:a\t1.5", "DoubleValueSum:a\tx", "LongValueMax:a\t"]
)
def test_a_line_that_cannot_be_aggregated_is_shown(streaming, line):
    run = streaming("-mapper", "cat", "-reducer", "aggregate", data=line.encode(), status=1)
    assert repr(line) in run.stderr and "in.txt" in run.stderr
