"""A job's properties: their old and new names, their types, and those that cannot be honoured."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from daskmr.base.errors import JobError

#: From an old name to today's, for the properties that we read or that children do.
RENAMED = {
    "dfs.block.size": "dfs.blocksize",
    "fs.default.name": "fs.defaultFS",
    "key.value.separator.in.input.line": "mapreduce.input.keyvaluelinerecordreader.key.value.separator",
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.cache.archives": "mapreduce.job.cache.archives",
    "mapred.cache.files": "mapreduce.job.cache.files",
    "mapred.input.dir": "mapreduce.input.fileinputformat.inputdir",
    "mapred.input.dir.formats": "mapreduce.input.multipleinputs.dir.formats",
    "mapred.input.dir.mappers": "mapreduce.input.multipleinputs.dir.mappers",
    "mapred.input.pathFilter.class": "mapreduce.input.pathFilter.class",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
    "mapred.linerecordreader.maxlength": "mapreduce.input.linerecordreader.line.maxlength",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.mapoutput.key.class": "mapreduce.map.output.key.class",
    "mapred.mapoutput.value.class": "mapreduce.map.output.value.class",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.output.key.class": "mapreduce.job.output.key.class",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.output.value.class": "mapreduce.job.output.value.class",
    "mapred.output.value.groupfn.class": "mapreduce.job.output.group.comparator.class",
    "mapred.partitioner.class": "mapreduce.job.partitioner.class",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.tip.id": "mapreduce.task.id",
    "mapred.work.output.dir": "mapreduce.task.output.dir",
    "job.local.dir": "mapreduce.job.local.dir",
}
_OLD_NAMES = {new: old for old, new in RENAMED.items()}

INPUT_FORMAT, OUTPUT_FORMAT = "mapred.input.format.class", "mapred.output.format.class"
PARTITIONER, COMPARATOR = "mapreduce.job.partitioner.class", "mapreduce.job.output.key.comparator.class"
CODEC, REDUCERS = "mapreduce.output.fileoutputformat.compress.codec", "mapreduce.job.reduces"

#: The classes of Hadoop's own that a property may name.
CLASSES: dict[str, Collection[str]] = {
    INPUT_FORMAT: ("TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat"),
    OUTPUT_FORMAT: ("TextOutputFormat",),
    PARTITIONER: ("HashPartitioner", "KeyFieldBasedPartitioner"),
    COMPARATOR: ("KeyFieldBasedComparator", "Text$Comparator"),
    # Streaming groups by whole keys under either of these.
    "mapreduce.job.output.group.comparator.class": ("KeyFieldBasedComparator", "Text$Comparator"),
    "mapreduce.job.output.key.class": ("Text",),
    "mapreduce.job.output.value.class": ("Text",),
    "mapreduce.map.output.key.class": ("Text",),
    "mapreduce.map.output.value.class": ("Text",),
}
# Any other class that MapReduce would load is refused, except these, which never touch a record's bytes.
_CLASS_PROPERTY = re.compile(r"(mapred|mapreduce|stream)\..*\.class")
_HARMLESS_CLASS_PROPERTY = re.compile(r".*(committer|collector|shuffle|speculator|estimator|factory).*")
#: Properties that would change the answer, each with the values at which it does not.
_NOT_HONOURED: dict[str, Collection[str]] = {
    "aggregate.max.num.unique.values": (),
    "fs.defaultFS": ("local", "file:/", "file:///"),
    "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs": ("false",),
    "mapreduce.input.linerecordreader.line.maxlength": (str(2**31 - 1),),
    "mapreduce.input.multipleinputs.dir.formats": (),
    "mapreduce.input.multipleinputs.dir.mappers": (),
    "stream.map.input": ("text",),
    "stream.map.output": ("text",),
    "stream.reduce.input": ("text",),
    "stream.reduce.output": ("text", "keyonlytext"),
    "textinputformat.record.delimiter": (),
}


class ConfigurationError(JobError):
    """A property is malformed, or asks for something that needs Hadoop itself."""

    exit_status = 3


def hadoop_class(given: str) -> str:
    """The short name of one of Hadoop's classes. Any other name stays as it is.

    >>> hadoop_class("org.apache.hadoop.io.Text"), hadoop_class("com.example.Text")
    ('Text', 'com.example.Text')
    """
    given = given.strip()
    return given.rpartition(".")[2] if given.startswith("org.apache.hadoop.") else given


def no_java(role: str, name: str, known: Collection[str] = ()) -> ConfigurationError:
    others = f" Those that are built in are {', '.join(known)}." if known else ""
    return ConfigurationError(f"{role}: the Java class {name} cannot run here.{others}")


class Properties:
    """Text by name. An old name and its new one are the same property."""

    def __init__(self, *layers: Mapping[str, str]) -> None:
        """Later layers win."""
        self.values = {RENAMED.get(name, name): value for layer in layers for name, value in layer.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(name, default)

    def class_name(self, name: str) -> str:
        return hadoop_class(self.text(name))

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.text(name, str(default)).strip().lower()
        if value not in ("true", "false"):
            raise self.invalid(name, "it must be true or false")
        return value == "true"

    def number(self, name: str, default: int, minimum: int = 0) -> int:
        value = self.text(name, str(default)).strip()
        if not re.fullmatch(r"[+-]?[0-9]{1,19}", value) or int(value) < minimum:
            raise self.invalid(name, f"it must be a whole number, {minimum} or more")
        return int(value)

    def separator(self, name: str, *, may_be_empty: bool = False) -> bytes:
        value = self.text(name, "\t")
        if "\n" in value or "\r" in value or not (value or may_be_empty):
            raise self.invalid(name, "a separator cannot be empty or hold a line end")
        return value.encode(errors="surrogateescape")

    def invalid(self, name: str, reason: str) -> ConfigurationError:
        return ConfigurationError(f"{self._names(name)}={self.text(name)!r}: {reason}")

    def check(self) -> None:
        """Refuse whatever would give another answer here than on Hadoop."""
        for name, value in self.values.items():
            if name in _NOT_HONOURED and value.strip().lower() not in _NOT_HONOURED[name]:
                raise self.invalid(name, "this would change the job's answer, and daskmr cannot honour it")
            if _CLASS_PROPERTY.fullmatch(name) and not _HARMLESS_CLASS_PROPERTY.fullmatch(name):
                known = CLASSES.get(name, ())
                if hadoop_class(value) not in known:
                    raise no_java(self._names(name), value, known)

    def as_environment(self) -> dict[str, str]:
        """The variables that a child gets: each property under both names, with `_` for punctuation."""
        return {
            re.sub(r"[^A-Za-z0-9]", "_", alias): value
            for name, value in self.values.items()
            for alias in (name, _OLD_NAMES.get(name, name))
        }

    @staticmethod
    def _names(name: str) -> str:
        return f"{name} (or {_OLD_NAMES[name]})" if name in _OLD_NAMES else name
