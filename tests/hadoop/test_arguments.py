"""Options, properties, files, the environment and exit statuses."""

import gzip
import io
import os
import re
import sys
import tarfile
import zipfile

import fsspec
import pytest
from support import report, write

from daskmr.hadoop.hadoop import split_command


def environments(run):
    return [
        dict(line.rstrip("\t").partition("=")[::2] for line in part.decode().splitlines())
        for part in run.parts
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  cut   -f1 ", ["cut", "-f1"]),
        ("""sh -c "echo 'a b'" ''""", ["sh", "-c", "echo 'a b'", ""]),
        ("a'b c'd", ["a", "b c", "d"]),
        ("a\tb \\ $HOME|c", ["a\tb", "\\", "$HOME|c"]),
    ],
)
def test_a_command_is_cut_by_hadoops_rules(text, words):
    assert split_command(text) == words


def test_there_is_no_shell_and_the_error_says_so(streaming):
    assert streaming("-mapper", "echo $HOME * ; `id`").output == b"$HOME * ; `id`\t\n"
    assert "sh -c" in streaming("-mapper", "cat | sort", status=1).stderr


def test_the_environment_of_a_mapper(streaming, tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    monkeypatch.setenv("PYTHONPATH", "lib")
    write(tmp_path / "a b.txt", "12345\n" * 2)
    run = streaming(
        *["-input", "a b.txt", "-mapper", "env", "-reducer", "NONE", "-jobconf", "my.odd-name=a=b c"],
        *["-cmdenv", "A=1 B=2", "-cmdenv", "C=two words", "-cmdenv", "my_own=cmdenv"],
        properties={"mapred.max.split.size": 6, "my.own": "property", "mapred.job.name": "Nightly"},
    )
    first, second = environments(run)
    expected = {
        "mapreduce_map_input_file": f"file:{tmp_path}/a b.txt",
        "map_input_file": f"file:{tmp_path}/a b.txt",
        "mapreduce_map_input_start": "6",
        "map_input_length": "6",
        "mapreduce_task_partition": "1",
        "mapred_task_is_map": "true",
        "mapreduce_job_reduces": "0",
        "mapreduce_job_name": "Nightly",
        "my_odd_name": "a=b c",
        "my_own": "cmdenv",
        "INHERITED": "yes",
        "PYTHONPATH": f"{tmp_path}/lib",
        "A": "1",
        "B": "2",
        "C": "two words",
    }
    assert {name: second.get(name) for name in expected} == expected
    job = re.fullmatch(r"job_(\d+_0001)", first["mapreduce_job_id"])[1]
    assert second["mapred_tip_id"] == f"task_{job}_m_000001"
    assert second["mapreduce_task_attempt_id"] == f"attempt_{job}_m_000001_0"
    assert first["TMPDIR"] != second["TMPDIR"] and not os.path.exists(first["TMPDIR"])
    assert report(run.folder)["name"] == "Nightly"


def test_the_environment_of_a_reducer(streaming):
    run = streaming(
        "-mapper",
        "cat",
        "-reducer",
        "env",
        "-numReduceTasks",
        3,
        data=b"a\n",
        properties={"mapreduce.job.reduces": 9},
    )
    seen = environments(run)[2]
    names = "mapreduce_task_ismap", "mapreduce_task_partition", "mapreduce_job_reduces", "map_input_file"
    assert [seen.get(name) for name in names] == ["false", "2", "3", None]


def test_every_line_of_many_small_files_knows_its_own(streaming, tmp_path):
    names = [f"{number:02}.txt" for number in range(20)] + ["z.gz"]
    for name in names:
        write(tmp_path / "in" / name, gzip.compress(name.encode()) if name == "z.gz" else name)
    mapper = """awk '{print $0, ENVIRON["mapreduce_map_input_file"], ENVIRON["mapreduce_task_partition"]}'"""
    run = streaming("-input", "in", "-mapper", mapper)
    assert run.output.decode() == "".join(
        f"{name} file:{tmp_path}/in/{name} {at}\t\n" for at, name in enumerate(names)
    )


@pytest.mark.parametrize(
    "inputs",
    [
        ["a,b"],
        ["a", "b"],
        ["a", "-input", "b"],
        ["{a,b,missing}"],
        ["[ab]"],
        ["{a,x},{b,y}"],
        ["a", "--input=b"],
    ],
)
def test_ways_to_name_inputs(streaming, tmp_path, inputs):
    for name in "abc":
        write(tmp_path / name, name)
    assert streaming("-input", *inputs, "-mapper", "cat").output == b"a\t\nb\t\n"


def test_files_folders_and_archives_are_in_the_tasks_folder(streaming, tmp_path):
    write(
        tmp_path / "src/show",
        "#!/bin/sh\ncat plain.txt alias remote lib/deep/a t/x.txt z.jar/x.txt\nz.jar/run\n",
    )
    write(tmp_path / "src/plain.txt", "1\n")
    write(tmp_path / "src/other.txt", "2\n")
    write(tmp_path / "src/lib/deep/a", "4\n")
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/remote", b"3\n")
    with tarfile.open(tmp_path / "t.tgz", "w:gz") as tar:
        tar.add(write(tmp_path / "src/x.txt", "5\n"), "x.txt")
    with zipfile.ZipFile(tmp_path / "z.jar", "w") as jar:
        jar.writestr("x.txt", "6\n")
        jar.writestr("run", "echo 7")
    run = streaming(
        *["-files", f"src/plain.txt,src/other.txt#alias,src/lib,memory://{tmp_path.name}/remote"],
        *["-archives", "t.tgz#t,z.jar", "-file", "src/show", "-mapper", "src/show"],
    )
    assert run.output.split() == b"1 2 3 4 5 6 7".split()


def test_a_script_that_a_command_names_comes_along_unasked(streaming, tmp_path):
    write(tmp_path / "bin/m.py", "print('mapped')")
    write(tmp_path / "cat", "data, and no program")
    assert streaming("-mapper", f"{sys.executable} ./bin/m.py", "-reducer", "cat").output == b"mapped\t\n"


def test_an_archive_cannot_write_outside_its_folder(streaming, tmp_path):
    with tarfile.open(tmp_path / "t.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"), io.BytesIO())
    assert "t.tar: cannot be unpacked" in streaming("-archives", "t.tar", "-mapper", "cat", status=1).stderr


def test_files_past_the_limit_are_refused(streaming, tmp_path, monkeypatch):
    monkeypatch.setattr("daskmr.hadoop.files.MAX_BYTES", 10)
    write(tmp_path / "big/a", "x" * 11)
    assert "big: a job's files may come to 10 B" in streaming("-files", "big", status=1).stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [("#!/bin/sh\r\ncat\r\n", "Unix line ends"), ("#!/no/such/perl\n", "'#!/no/such/perl'")],
)
def test_a_script_that_cannot_start_says_why(streaming, tmp_path, script, message):
    write(tmp_path / "m.sh", script)
    assert message in streaming("-file", "m.sh", "-mapper", "m.sh", status=1).stderr


def test_tuning_options_and_properties_are_accepted(streaming, tmp_path):
    entry = "<property><name>mapred.reduce.tasks</name><value>2</value></property>"
    write(tmp_path / "site.xml", f"<configuration>{entry}</configuration>")
    tuning = {
        "mapreduce.map.memory.mb": 4096,
        "mapred.child.java.opts": "-Xmx2g -Dq=h",
        "mapreduce.job.queuename": "etl",
        "mapreduce.map.output.compress.codec": "com.hadoop.compression.lzo.LzoCodec",
        "mapreduce.job.map.output.collector.class": "com.example.Fast",
        "mapreduce.job.output.key.class": "org.apache.hadoop.io.Text",
    }
    job = (
        "-mapper",
        "cat",
        "-verbose",
        "-libjars",
        "a.jar",
        "-jt",
        "local",
        "-fs",
        "local",
        "-conf",
        "site.xml",
    )
    assert streaming(*job, data=b"a\tb\n", properties=tuning).parts == [b"a\tb\n", b""]


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["-mapper", "com.example.MyMapper"], 3, "com.example.MyMapper"),
        (["-reducer", "org.apache.hadoop.mapred.lib.LongSumReducer"], 3, "LongSumReducer"),
        (["-combiner", "org.example.Outer$Inner"], 3, "Outer$Inner"),
        (["-partitioner", "com.example.KeyFieldBasedPartitioner"], 3, "com.example.KeyFieldBasedPartitioner"),
        (["-inputformat", "SequenceFileAsTextInputFormat"], 3, "SequenceFileAsTextInputFormat"),
        (
            ["-outputformat", "org.apache.hadoop.mapred.SequenceFileOutputFormat"],
            3,
            "SequenceFileOutputFormat",
        ),
        (["-inputreader", "StreamXmlRecord,begin=a,end=b"], 3, "StreamXmlRecord"),
        (["-io", "typedbytes"], 3, "typedbytes"),
        (["-D", "mapred.mapper.class=com.example.M2"], 3, "com.example.M2"),
        (["-D", "mapred.output.key.comparator.class=x.Backwards"], 3, "mapred.output.key.comparator.class"),
        (["-D", "textinputformat.record.delimiter=;"], 3, "textinputformat.record.delimiter"),
        (["-D", "mapred.output.compress=true"], 3, "DefaultCodec"),
        (["-D", "mapreduce.job.reduces=many"], 3, "'many'"),
        (["-D", "stream.map.output.field.separator="], 3, "stream.map.output.field.separator"),
        (
            ["-partitioner", "KeyFieldBasedPartitioner", "-Dmapred.text.key.partitioner.options=-k1,x"],
            3,
            "-k1,x",
        ),
        (["-D", "no-value"], 1, "NAME=VALUE"),
        (["-maper", "cat"], 1, "-mapper"),
        (["-numReduceTasks", "-1"], 1, "-numReduceTasks"),
        (["-mapper", "no-such-program"], 1, "no-such-program is not in the task's folder or on PATH"),
        (["-mapper", "sh -c 'touch $mapreduce_task_output_dir/side'"], 1, "wrote side in"),
        (["-archives", "in.txt"], 1, "not a tar, zip or jar"),
        (["-files", "in.txt#../x"], 1, "plain file name"),
        (["-files", "missing.py"], 2, "missing.py"),
        (["-input", "missing"], 5, "missing"),
        (["-input", "{x,y}"], 5, "{x,y}"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_output(streaming, arguments, status, named):
    run = streaming(*arguments, status=status)
    assert named in run.stderr
    assert not run.folder.exists()


def test_an_existing_output_is_status_4_even_with_no_input(invoke, tmp_path):
    (tmp_path / "out").mkdir()
    write(tmp_path / "in", "")
    for source in ("in", "missing"):
        run = invoke(["streaming", "-input", source, "-output", "out", "--scheduler", "sync"], 4)
        assert "already exists" in run.stderr
    assert "-output" in invoke(["streaming", "-input", "in"], 1).stderr


def test_a_relative_program_that_was_not_sent_is_looked_for_on_path(streaming):
    assert streaming("-mapper", "./cat", "-reducer", "NONE", data=b"a\tb\n").output == b"a\tb\n"
