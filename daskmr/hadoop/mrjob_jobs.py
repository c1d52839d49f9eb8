"""From an `MRJob` class to steps.

mrjob's local runner is built but never run: it says what each task's command, files and properties are.
The job's own script reads and writes its records, so every protocol and hook is mrjob's.
"""

from __future__ import annotations

import logging
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dask.bag import Bag

from daskmr.base.errors import JobError, blame
from daskmr.hadoop.attempt import PYTHON
from daskmr.hadoop.child import Command
from daskmr.hadoop.files import JobFiles
from daskmr.hadoop.inputs import map_tasks_of
from daskmr.hadoop.key_fields import KeyFields, parse_selections
from daskmr.hadoop.lines import TAB
from daskmr.hadoop.mrjob_task import not_launching
from daskmr.hadoop.properties import (
    CLASSES,
    INPUT_FORMAT,
    OUTPUT_FORMAT,
    PARTITIONER,
    REDUCERS,
    Properties,
    hadoop_class,
    no_java,
)
from daskmr.hadoop.step import BuiltIn, JobSettings, StreamingStep, make_step
from daskmr.hadoop.tasks import run_step
from daskmr.io.storage.listing import list_files, list_stored_files

if TYPE_CHECKING:
    from argparse import Namespace

    from mrjob.job import MRJob
    from mrjob.local import LocalMRJobRunner
    from mrjob.step import MRStep

_LAUNCHER = "_daskmr_task.py"
# Each worker has a Python of its own, which the driver does not know.
_WORKERS_PYTHON = ["/bin/sh", "-c", f'exec "${PYTHON}" "$@"', "python"]
# A pipeline's status is its last command's, so a filter that failed would pass for one that matched nothing.
# grep exits with 1 for no match, and 141 means that the job stopped reading.
_CHECKED_FILTER = "{{ ( {}\n) || case $? in 1|141) ;; *) echo 'the pre-filter failed' >&2; kill $$;; esac; }}"
_ROLES = ("mapper", "combiner", "reducer")
_BY_FIRST_FIELD = KeyFields(parse_selections("-k1,1"))


@contextmanager
def loading_script(script: str, arguments: Sequence[str]) -> Iterator[type]:
    """Gives `MRJob`. A script that is imported inside sees the job's arguments, and launches nothing."""
    try:
        from mrjob.job import MRJob
    except ImportError as error:
        raise JobError(f"mrjob cannot be imported ({error}). Run: pip install 'daskmr[mrjob]'") from None
    ours, sys.argv = sys.argv, [script, *arguments]
    try:
        with not_launching():
            yield MRJob
    finally:
        sys.argv = ours


def lines_of(steps: Sequence[StreamingStep], inputs: Sequence[str]) -> Bag:
    """The output of some steps, each of which reads the one before."""
    first, *rest = steps
    # `mapper_raw` gets an archive whole.
    files = list_stored_files(inputs) if first.takes_whole_files else list_files(inputs)
    lines = run_step(first, map_tasks_of(first, files, block_bytes=None))
    for step in rest:
        lines = run_step(step, lines, first=False)
    return lines


def steps_of(
    kind: type[MRJob], script: str, arguments: Sequence[str], *, as_main: bool, quiet: bool
) -> list[StreamingStep]:
    """The steps of a job with these options. Tasks run the script's main block only if it is `as_main`."""
    name = kind.__name__
    with _blaming(name):
        job = kind(args=list(arguments))
        _check_options(job.options)
        _check_steps(name, job)
        settings = job._runner_kwargs()
        descriptions = settings["steps"]
        with _local_runner(settings, script, [_LAUNCHER, name, "__main__" if as_main else "job"]) as runner:
            environment = {
                **runner._cmdenv(),
                "daskmr_script_folder": os.path.dirname(os.path.abspath(script)),
            }
            shared = JobSettings(_files_of(runner), environment, quiet, file_scheme="file://")
            classes = _java_classes(name, settings, runner)
            steps = []
            for number, description in enumerate(descriptions):
                own = {
                    key: value
                    for key, value in classes.items()
                    if number == {INPUT_FORMAT: 0, OUTPUT_FORMAT: len(descriptions) - 1}.get(key, number)
                }
                step = make_step(
                    f"{name}_{number + 1}" if len(descriptions) > 1 else name,
                    shared,
                    Properties(own, runner._jobconf_for_step(number)),
                    *_commands(runner, script, number, description),
                )
                steps.append(_as_mrjob_runs_it(step, description, job.steps()[number]))
    return steps


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except JobError:
        raise
    except Exception as error:
        if isinstance(error, ValueError | OSError) and _raised_by_mrjob(error):  # a bad option or path
            raise JobError(f"{name}: {error}") from None
        raise blame(name, error) from error


def _raised_by_mrjob(error: BaseException) -> bool:
    frame: Any = error.__traceback__
    while frame.tb_next:
        frame = frame.tb_next
    return frame.tb_frame.f_globals.get("__package__") == "mrjob"


def _check_options(options: Namespace) -> None:
    if options.runner not in (None, "inline", "local"):
        raise JobError(f"-r {options.runner}: daskmr is the runner. To use a cluster, pass --scheduler.")
    if options.output_dir or options.step_output_dir or options.args:
        raise JobError("the job's inputs and -o go before --, and there is no --step-output-dir")


def _check_steps(name: str, job: MRJob) -> None:
    if not job.steps():
        raise JobError(f"{name} has no steps: it defines no mapper, reducer or steps()")
    for number, step in enumerate(job.steps()):
        description = step.description(number)
        if description["type"] != "streaming":
            raise JobError(
                f"{name}: step {number + 1} is a {type(step).__name__}, which needs "
                f"{'Spark' if 'spark' in description['type'] else 'Hadoop'}. Only an MRStep can run here."
            )
        if number and description.get("input_manifest"):
            raise JobError(f"{name}: step {number + 1} has a mapper_raw, which only the first step may have")


def _local_runner(settings: dict[str, Any], script: str, launcher: list[str]) -> LocalMRJobRunner:
    from mrjob.local import LocalMRJobRunner

    class Runner(LocalMRJobRunner):
        def _combine_confs(self, sources: list[Any]) -> Any:
            options = super()._combine_confs(sources)
            if not (options["python_bin"] or options["task_python_bin"]):
                options.update(python_bin=_WORKERS_PYTHON, task_python_bin=_WORKERS_PYTHON + launcher)
                options["bootstrap_mrjob"] = bool(options["bootstrap_mrjob"])  # that Python has mrjob
            options.update(sh_bin=options["sh_bin"] or ["/bin/sh", "-e"], libjars=[], cleanup=["ALL"])
            return options

    logging.getLogger("mrjob.conf").setLevel(logging.ERROR)  # it warns whenever there is no mrjob.conf
    used = LocalMRJobRunner.OPT_NAMES | {"extra_args", "sort_values"}
    return Runner(
        **{name: value for name, value in settings.items() if name in used},
        conf_paths=settings["conf_paths"] or [],
        mr_job_script=script,
        steps=list(map(_for_the_runner, settings["steps"])),
    )


def _for_the_runner(description: dict[str, Any]) -> dict[str, Any]:
    """We fetch the files of `mapper_raw` ourselves, and watch the pre-filters."""
    changed = {**description, "input_manifest": False}
    for role in _ROLES:
        if pre_filter := description.get(role, {}).get("pre_filter"):
            changed[role] = {**description[role], "pre_filter": _CHECKED_FILTER.format(pre_filter)}
    return changed


def _files_of(runner: LocalMRJobRunner) -> JobFiles:
    runner._create_setup_wrapper_scripts()
    files, folders = JobFiles(), {archive: folder for folder, archive in runner._dir_to_archive_path.items()}
    files.add(os.path.join(os.path.dirname(__file__), "mrjob_task.py"), _LAUNCHER)
    for name, path in runner._working_dir_mgr.name_to_path("file").items():
        files.add(path, name)
    for name, path in runner._working_dir_mgr.name_to_path("archive").items():
        files.add(folders.get(path, path), name, unpack=True)
    return files


def _java_classes(name: str, settings: dict[str, Any], runner: LocalMRJobRunner) -> dict[str, str]:
    """The job's Java classes, by property. Running without one would give another answer than Hadoop's."""
    declared = {
        INPUT_FORMAT: ("HADOOP_INPUT_FORMAT", settings["hadoop_input_format"]),
        OUTPUT_FORMAT: ("HADOOP_OUTPUT_FORMAT", settings["hadoop_output_format"]),
        PARTITIONER: ("PARTITIONER", settings["partitioner"] or runner._sort_values_partitioner()),
    }
    for key, (attribute, given) in declared.items():
        if given and hadoop_class(given) not in CLASSES[key]:
            raise no_java(f"{name}.{attribute}", given, CLASSES[key])
    return {key: given for key, (_, given) in declared.items() if given}


def _commands(
    runner: LocalMRJobRunner, script: str, number: int, description: dict[str, Any]
) -> tuple[Command | BuiltIn, Command | None, Command | BuiltIn]:
    commands = {}
    for role in filter(description.__contains__, _ROLES):
        shown = description[role].get("command") or shlex.join(
            ["python", os.path.basename(script), *runner._args_for_task(number, role)]
        )
        if pre_filter := description[role].get("pre_filter"):
            shown = f"{pre_filter} | {shown}"
        commands[role] = Command(runner._substep_args(number, role), shown)
    return (
        commands.get("mapper", BuiltIn.CAT),
        commands.get("combiner"),
        commands.get("reducer", BuiltIn.IDENTITY),
    )


def _as_mrjob_runs_it(step: StreamingStep, description: dict[str, Any], declared: MRStep) -> StreamingStep:
    """Lines reach the next program, and the output, just as they were printed: with no TAB added."""
    reducers = step.reducers if "reducer" in description else 0
    if reducers and REDUCERS not in step.properties and _can_share_out(step, description, declared):
        reducers = None
    framing = replace(step.map_output, keeps_separator=True)
    if step.map_output.separator == step.reduce_input_separator == step.output_separator == TAB:
        step = replace(
            step,
            map_output=framing,
            combiner_output=framing,
            reduce_input_separator=b"",
            reduce_output=None,
            output_separator=b"",
        )
    return replace(
        step,
        reducers=reducers,
        takes_whole_files=bool(description.get("input_manifest")),
        keeps_idle_output=reducers == 1,
        rules=replace(step.rules, must_read_all=False),  # a command such as head may stop early
    )


def _can_share_out(step: StreamingStep, description: dict[str, Any], declared: MRStep) -> bool:
    """Whether reducers for consecutive ranges of keys print the same as one for all, which is the default."""
    return (
        description["reducer"] == {"type": "script"}
        and not (declared["reducer_init"] or declared["reducer_final"])
        and step.map_output.separator == TAB
        and step.comparator is None
        and step.partitioner in (None, _BY_FIRST_FIELD)
    )
