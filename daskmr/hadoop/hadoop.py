"""From the arguments of `hadoop jar hadoop-streaming.jar` to a step, and running it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from xml.etree import ElementTree

from daskmr.base.errors import InputError, JobError, OutputError, OutputExistsError
from daskmr.hadoop.child import Command
from daskmr.hadoop.files import JobFiles, MissingFileError
from daskmr.hadoop.inputs import list_inputs, map_tasks_of
from daskmr.hadoop.output import write_output
from daskmr.hadoop.properties import (
    INPUT_FORMAT,
    OUTPUT_FORMAT,
    PARTITIONER,
    REDUCERS,
    ConfigurationError,
    Properties,
    hadoop_class,
    no_java,
)
from daskmr.hadoop.step import BuiltIn, JobSettings, StreamingStep, make_step
from daskmr.hadoop.tasks import run_step
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.location import Location
from daskmr.runtime.options import RunOptions
from daskmr.runtime.result import Result

_LAUNCH_FAILURE = 5
# A larger file that a command happens to name is data, and is not sent unasked.
_MAX_UNLISTED_FILE_BYTES = 16 * 2**20
_WORD = re.compile(r""""([^"]*)"?|'([^']*)'?|([^ "']+)""")
_JAVA_CLASS = re.compile(r"([a-z]\w*\.)+[A-Z][\w$]+")
_BUILT_IN_CLASSES = {
    "mapper": {"IdentityMapper": BuiltIn.IDENTITY},
    "combiner": {"IdentityReducer": BuiltIn.IDENTITY, "ValueAggregatorCombiner": BuiltIn.AGGREGATE},
    "reducer": {"IdentityReducer": BuiltIn.IDENTITY, "ValueAggregatorReducer": BuiltIn.AGGREGATE},
}


@dataclass(frozen=True)
class Arguments:
    """The command line, by option."""

    inputs: Sequence[str]
    output: str
    mapper: str | None
    combiner: str | None
    reducer: str | None
    reducers: int | None
    #: The values of -file; of -files and -cacheFile; of -archives and -cacheArchive.
    packed: Sequence[str]
    files: Sequence[str]
    archives: Sequence[str]
    variables: Sequence[str]
    conf_files: Sequence[str]
    definitions: Sequence[str]
    partitioner: str | None
    input_format: str | None
    output_format: str | None
    input_reader: str | None
    io: str | None
    file_system: str | None
    lazy_output: bool


def run(arguments: Arguments, options: RunOptions, *, overwrite: bool = False) -> Result:
    """Run a Streaming job and commit its output."""
    step = _step_of(arguments, quiet=options.get("quiet", False))
    with _launching(InputError):
        map_tasks = map_tasks_of(step, _input_files(arguments, overwrite))
    options = {**options, "name": step.properties.text("mapreduce.job.name") or step.name}
    with _launching(OutputError):
        return write_output(
            run_step(step, map_tasks),
            arguments.output,
            step.properties,
            options,
            overwrite=overwrite,
            lazily=arguments.lazy_output,
        )


@contextmanager
def _launching(kind: type[JobError]) -> Iterator[None]:
    """Give a failure to read or write the status that Hadoop has for it."""
    try:
        yield
    except kind as error:
        if error.exit_status == 1:
            error.exit_status = _LAUNCH_FAILURE
        raise


def _input_files(arguments: Arguments, overwrite: bool) -> list[InputFile]:
    try:
        return list_inputs(arguments.inputs)
    except InputError as error:
        if not overwrite and (output := Location.parse(arguments.output)).exists():  # Hadoop looks here first
            raise OutputExistsError(f"{output}: the output already exists. Also, {error}") from None
        raise


def _step_of(arguments: Arguments, *, quiet: bool) -> StreamingStep:
    if arguments.input_reader:
        raise no_java("-inputreader", arguments.input_reader.partition(",")[0])
    properties, files = _properties(arguments), JobFiles()
    for path in _listed(arguments.packed):
        files.add(path, Location.parse(path).name)
    for named in _listed([*arguments.files, properties.text("mapreduce.job.cache.files")]):
        files.add_named(named)
    for named in _listed([*arguments.archives, properties.text("mapreduce.job.cache.archives")]):
        files.add_named(named, unpack=True)

    def program(role: str, text: str | None) -> Command | BuiltIn:
        by_property = properties.values.pop(f"mapred.{role}.class", "")
        return _program(role, by_property if text is None else text, files, arguments.packed)

    mapper, combiner = program("mapper", arguments.mapper), program("combiner", arguments.combiner)
    reducer = program("reducer", "" if properties.number(REDUCERS, 1) == 0 else arguments.reducer)
    job = JobSettings(files, dict(pair for given in arguments.variables for pair in _variables(given)), quiet)
    return make_step(
        "streaming", job, properties, mapper, combiner if isinstance(combiner, Command) else None, reducer
    )


def _properties(arguments: Arguments) -> Properties:
    by_option = {
        REDUCERS: 0 if arguments.reducer == "NONE" else arguments.reducers,
        PARTITIONER: arguments.partitioner,
        INPUT_FORMAT: arguments.input_format,
        OUTPUT_FORMAT: arguments.output_format,
        "fs.defaultFS": arguments.file_system,
        "mapreduce.input.fileinputformat.inputdir": ",".join(arguments.inputs),
        "mapreduce.output.fileoutputformat.outputdir": arguments.output,
        **{f"stream.{side}.{way}": arguments.io for side in ("map", "reduce") for way in ("input", "output")},
    }
    return Properties(
        {REDUCERS: "1", "mapreduce.job.name": "streaming"},
        *map(_read_conf, arguments.conf_files),
        *(dict([_assignment("-D", given)]) for given in arguments.definitions),
        {name: str(value) for name, value in by_option.items() if value is not None},
    )


def _read_conf(path: str) -> dict[str, str]:
    try:
        entries = ElementTree.parse(path).iter("property")
    except OSError as error:
        raise MissingFileError(f"{path}: cannot be read: {error.strerror}") from None
    except ElementTree.ParseError as error:
        raise ConfigurationError(f"{path}: not a configuration file in XML: {error}") from None
    return {entry.findtext("name", "").strip(): entry.findtext("value", "") for entry in entries}


def _assignment(option: str, given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not (name.strip() and equals):
        raise JobError(f"{option} takes NAME=VALUE")  # what was given may hold a password
    return name.strip(), value


def _variables(given: str) -> list[tuple[str, str]]:
    """Hadoop cuts these at spaces, so one may set several. Any other value with a space is kept whole."""
    words = given.split(" ")
    several = all(re.match(r"\w+=", word) for word in words)
    return [_assignment("-cmdenv", word) for word in (words if several else [given])]


def _listed(lists: Sequence[str]) -> list[str]:
    return [item.strip() for given in lists for item in given.split(",") if item.strip()]


def split_command(text: str) -> list[str]:
    r"""Cut a command as Hadoop does: at spaces, with quotes to group, and no other rule of a shell's.

    >>> split_command('''awk -F'\t' "{print $2}" a\\ b''')
    ['awk', '-F', '\t', '{print $2}', 'a\\', 'b']
    """
    return ["".join(groups) for groups in _WORD.findall(text)]


def _program(role: str, text: str, files: JobFiles, packed: Sequence[str]) -> Command | BuiltIn:
    words = split_command(text)
    if not words:
        return BuiltIn.IDENTITY
    if role == "reducer" and text.lower() == "aggregate":
        return BuiltIn.AGGREGATE
    if os.path.abspath(words[0]) in map(os.path.abspath, _listed(packed)):
        words[0] = os.path.basename(words[0])
    _add_files_named_in(words, files)
    if _JAVA_CLASS.fullmatch(text.strip()) and words[0] not in files:
        known = _BUILT_IN_CLASSES[role]
        if hadoop_class(text) not in known:
            raise no_java(f"-{role}", text, known)
        return known[hadoop_class(text)]
    return Command(words, text)


def _add_files_named_in(words: Sequence[str], files: JobFiles) -> None:
    """Hadoop's local runner starts commands in the launch folder, so jobs tried there list no files."""
    for position, word in enumerate(map(os.path.normpath, words)):
        top = word.partition("/")[0]
        if top in ("", "..") or top in files or not os.path.isfile(word):
            continue
        # A data file called "sort" must not stand in for the program.
        is_program = os.access(word, os.X_OK) or "." in words[0] or "/" in words[0]
        if (position or is_program) and os.path.getsize(word) <= _MAX_UNLISTED_FILE_BYTES:
            files.add(word, word)
