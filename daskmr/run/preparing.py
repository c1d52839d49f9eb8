"""From the plan that the user built to the tasks of one run."""

from __future__ import annotations

import posixpath
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from dask.typing import Key

from daskmr.cache.attempts import JobCache
from daskmr.cache.entries import CacheFolder
from daskmr.cache.fingerprints import NoFingerprintError
from daskmr.cache.planning import Recipes, checkpoints
from daskmr.cache.splits import split_by_file
from daskmr.cache.upkeep import made_if_accepted, refuse_overlap
from daskmr.errors import JobError
from daskmr.plan.explain import explain
from daskmr.plan.fusion import Plan, make_plan
from daskmr.plan.lowering import Lowering
from daskmr.plan.purity import is_pure
from daskmr.plan.rewrites import rewrite
from daskmr.plan.steps import Read, Step, Write, in_order, rewritten
from daskmr.run.options import RunOptions, check_options
from daskmr.storage.files import InputFile
from daskmr.storage.location import Location
from daskmr.storage.sources import InputSource


class Prepared(NamedTuple):
    plan: Plan
    #: The keys of the partitions that were asked for, for each step.
    wanted: list[list[Key]]
    explained: str
    recipes: Recipes | None
    is_pure: Callable[[], bool]


def cache_folder(options: RunOptions) -> CacheFolder | None:
    given = options.get("cache")
    return None if given is None else CacheFolder(Location.parse(given, options.get("storage_options")))


def pinned(steps: Sequence[Step], options: RunOptions) -> list[Step]:
    """The plan with each input listed now, so that all that follows reads one version of it."""
    if (cache := cache_folder(options)) is None:
        return rewritten(steps, _pinned)
    refuse_overlap(cache.location, "output", [step.location for step in steps if isinstance(step, Write)])
    with made_if_accepted(cache.location):  # first, so that a listing shows whether it lies in an input
        steps = rewritten(steps, _pinned)
        files = {posixpath.dirname(file.name): file.location for file in files_of(steps)}
        refuse_overlap(cache.location, "input", list(files.values()))
    return steps


def _pinned(step: Step) -> Step:
    return replace(step, source=InputSource.fixed(step.source.listing())) if isinstance(step, Read) else step


def files_of(steps: Sequence[Step]) -> list[InputFile]:
    return [file for step in in_order(steps) if isinstance(step, Read) for file in step.source.latest.files]


def job_cache(folder: CacheFolder, steps: Sequence[Step], options: RunOptions, identifier: str) -> JobCache:
    stores = {one.root: one for one in (*(file.location for file in files_of(steps)), folder.location)}
    return JobCache(folder, identifier, "cache_key" in options, list(stores.values()))


def prepare(
    steps: Sequence[Step],
    options: RunOptions,
    job_id: str,
    cache: JobCache | None,
    *,
    partitions: slice = slice(None),
    in_this_process: bool = False,
    will_run: bool = True,
) -> Prepared:
    """Rewrite, lower and fuse some pinned steps."""
    steps, explained, translated = _rewritten(steps, options)
    purity = partial(is_pure, steps, translated)
    lowering = Lowering()
    if cache:
        steps = split_by_file(steps, cache.folder, remember=will_run)
    wanted = [lowering.keys(step)[partitions] for step in steps]
    kept = checkpoints(steps, lowering) if cache else []
    plan = make_plan(lowering, [key for keys in wanted for key in keys], job_id, kept)
    if cache is None:
        return Prepared(plan, wanted, explained, None, purity)
    try:
        salt = options.get("cache_key"), options.get("max_bad_records", 0) > 0
        recipes = Recipes(cache, lowering, salt, in_this_process=in_this_process)
    except NoFingerprintError as error:
        raise JobError(f"cache_key cannot be used: {error}") from None
    return Prepared(plan, wanted, explained, recipes, purity)


def _rewritten(
    steps: Sequence[Step], options: RunOptions
) -> tuple[list[Step], str, Sequence[Callable[..., Any]]]:
    """The steps as they will run, the plan as text, and the functions that were translated."""
    plan = rewrite(
        steps,
        vectorize=options.get("vectorize", True),
        keeps_rejects=options.get("max_bad_records", 0) > 0,
        is_cached=options.get("cache") is not None,
    )
    return [plan.steps[step] for step in steps], explain(steps, plan), plan.translated


def explained(step: Step, options: RunOptions) -> str:
    """A plan as text, as a run with these options would take it."""
    check_options(options)
    steps = rewritten([step], _pinned)
    if (folder := cache_folder(options)) is None:
        return _rewritten(steps, options)[1]
    cache = job_cache(folder, steps, options, uuid.uuid4().hex)
    plan, _, text, recipes, _ = prepare(steps, options, "", cache, will_run=False)
    assert recipes is not None
    return "\n  ".join([f"{text}\nIn the cache {folder.location}:", *recipes.explain(plan)])
