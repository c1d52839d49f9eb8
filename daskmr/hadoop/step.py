"""A step: one round of map, sort and reduce, with all that its properties mean worked out."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from daskmr.base.redaction import remember
from daskmr.execution.shuffle.partitioners import hash_partitions
from daskmr.execution.shuffle.phases import MAX_REDUCERS
from daskmr.execution.shuffle.routing import Routing
from daskmr.hadoop.child import ChildRules, Command
from daskmr.hadoop.files import JobFiles
from daskmr.hadoop.key_fields import KeyFields, KeyOption, parse_selections
from daskmr.hadoop.lines import Framing
from daskmr.hadoop.properties import COMPARATOR, INPUT_FORMAT, PARTITIONER, REDUCERS, Properties
from daskmr.runtime.cache.fingerprints import NoFingerprintError


class BuiltIn(Enum):
    """What can stand in for a command."""

    #: Hadoop's identity classes. The mapper keeps the input's own key, which is a line's byte offset.
    IDENTITY = "identity"
    #: A mapper that does what `cat` would.
    CAT = "cat"
    AGGREGATE = "aggregate"


@dataclass(frozen=True)
class JobSettings:
    """What the steps of a job share."""

    files: JobFiles = field(default_factory=JobFiles)
    #: Variables that are set for every child, over any others of the same name.
    environment: Mapping[str, str] = field(default_factory=dict)
    quiet: bool = False
    #: What goes before a local path in `mapreduce_map_input_file`.
    file_scheme: str = "file:"
    started: int = field(default_factory=lambda: time.time_ns() // 10**6)


@dataclass(frozen=True)
class StreamingStep:
    name: str
    job: JobSettings
    properties: Properties
    rules: ChildRules
    mapper: Command | BuiltIn
    combiner: Command | None
    reducer: Command | BuiltIn
    #: 0 for a map-only step, or None for as many consecutive ranges of keys as there are map tasks.
    reducers: int | None

    #: How an input line is cut into key and value. With None, its key is its byte offset.
    input: Framing | None
    #: What stands between key and value for the mapper. With None, it reads only the value.
    map_input_separator: bytes | None
    map_output: Framing
    combiner_output: Framing
    reduce_input_separator: bytes
    #: With None, the reducer's lines are written as it printed them.
    reduce_output: Framing | None
    output_separator: bytes

    comparator: KeyFields | None
    partitioner: KeyFields | None
    #: The mapper reads no lines, and is given a file's path and URI as arguments.
    takes_whole_files: bool = False
    #: Keep what a reducer prints even if it had no input.
    keeps_idle_output: bool = False

    def __fingerprint__(self) -> object:
        raise NoFingerprintError("it runs other programs, and what they read cannot be seen")

    @property
    def routing(self) -> Routing:
        by_fields = self.partitioner and self.reducers != 1 and self.partitioner.partitions
        return Routing(self.name, self.reducers, vector_partitioner=by_fields or hash_partitions)


def make_step(
    name: str,
    job: JobSettings,
    properties: Properties,
    mapper: Command | BuiltIn,
    combiner: Command | None,
    reducer: Command | BuiltIn,
) -> StreamingStep:
    """The step that Hadoop Streaming would run."""
    remember({"variables": job.environment, "properties": properties.values})
    properties.check()
    reducers = properties.number(REDUCERS, 1)
    if reducers > MAX_REDUCERS:
        raise properties.invalid(REDUCERS, f"a job has at most {MAX_REDUCERS:,} reducers")
    input_format = properties.class_name(INPUT_FORMAT) or "TextInputFormat"
    input_framing = None
    if input_format == "KeyValueTextInputFormat":  # which looks at only the first byte of its separator
        separator = properties.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
        input_framing = Framing(separator[:1])
    ignores_key = properties.flag("stream.map.input.ignoreKey", input_format == "TextInputFormat")
    reduce_output = _framing(properties, "reduce")
    return StreamingStep(
        name,
        job,
        properties,
        _rules(properties, job),
        mapper,
        combiner if reducers and reducer is not BuiltIn.AGGREGATE else None,
        reducer,
        reducers,
        input=input_framing,
        map_input_separator=None if ignores_key else _joiner(properties, "stream.map.input.field.separator"),
        map_output=_framing(properties, "map"),
        combiner_output=reduce_output,
        reduce_input_separator=_joiner(properties, "stream.reduce.input.field.separator"),
        reduce_output=None
        if properties.text("stream.reduce.output").lower() == "keyonlytext"
        else reduce_output,
        output_separator=_joiner(properties, "mapreduce.output.textoutputformat.separator"),
        comparator=_comparator(properties),
        partitioner=_partitioner(properties),
    )


def _rules(properties: Properties, job: JobSettings) -> ChildRules:
    return ChildRules(
        timeout_seconds=properties.number("mapreduce.task.timeout", 600_000) / 1000,
        must_exit_with_zero=properties.flag("stream.non.zero.exit.is.failure", True),
        must_read_all=properties.number("stream.minRecWrittenToEnableSkip_", 2**63 - 1) == 2**63 - 1,
        reporter_prefix=properties.text("stream.stderr.reporter.prefix", "reporter:").encode(),
        shows_log=not job.quiet,
    )


def _joiner(properties: Properties, name: str) -> bytes:
    return properties.separator(name, may_be_empty=True)


def _framing(properties: Properties, side: str) -> Framing:
    # Hadoop's manual gives the reducer's property without "key", but Hadoop does not read that name.
    key_fields = properties.number(f"stream.num.{side}.output.key.fields", 1)
    return Framing(
        properties.separator(f"stream.{side}.output.field.separator"), min(max(key_fields, 1), 2**31)
    )


def _comparator(properties: Properties) -> KeyFields | None:
    if properties.class_name(COMPARATOR) != "KeyFieldBasedComparator":
        return None
    fields = _key_fields(properties, "mapreduce.partition.keycomparator.options")
    return fields if fields.selections else None


def _partitioner(properties: Properties) -> KeyFields | None:
    if properties.class_name(PARTITIONER) != "KeyFieldBasedPartitioner":
        return None
    fields = _key_fields(properties, "mapreduce.partition.keypartitioner.options")
    if "num.key.fields.for.partition" not in properties:
        return fields
    count = properties.number("num.key.fields.for.partition", 0)
    return KeyFields((KeyOption(last_field=count),) if count else (), fields.separator)


def _key_fields(properties: Properties, name: str) -> KeyFields:
    try:
        selections = parse_selections(properties.text(name))
    except ValueError as error:
        raise properties.invalid(name, str(error)) from None
    return KeyFields(selections, properties.separator("mapreduce.map.output.key.field.separator"))
