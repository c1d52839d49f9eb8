"""From the plan that the user built to the tasks of one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from dask.typing import Key

from daskmr.plan.explain import explain
from daskmr.plan.fusion import Plan, make_plan
from daskmr.plan.lowering import Lowering
from daskmr.plan.purity import is_pure
from daskmr.plan.rewrites import rewrite
from daskmr.plan.steps import Read, Step, rewritten
from daskmr.run.options import RunOptions, check_options
from daskmr.storage.sources import InputSource

if TYPE_CHECKING:
    from daskmr.cache.planning import Recipes
    from daskmr.run.caching import Caching


class Prepared(NamedTuple):
    plan: Plan
    #: The keys of the partitions that were asked for, for each step.
    wanted: list[list[Key]]
    explained: str
    recipes: Recipes | None
    is_pure: Callable[[], bool]


def caching_for(options: RunOptions) -> Caching | None:
    if options.get("cache") is None:
        return None
    from daskmr.run.caching import Caching

    return Caching(options)


def pinned(steps: Sequence[Step], options: RunOptions) -> list[Step]:
    """The plan with each input listed now, so that all that follows reads one version of it."""
    caching, pin = caching_for(options), partial(rewritten, rewrite=_pinned)
    return caching.pinned(steps, pin) if caching else pin(steps)


def _pinned(step: Step) -> Step:
    return replace(step, source=InputSource.fixed(step.source.listing())) if isinstance(step, Read) else step


def prepare(
    steps: Sequence[Step],
    options: RunOptions,
    job_id: str,
    caching: Caching | None,
    *,
    partitions: slice = slice(None),
    in_this_process: bool = False,
) -> Prepared:
    """Rewrite, lower and fuse some pinned steps."""
    steps, explained, translated = _rewritten(steps, options)
    purity = partial(is_pure, steps, translated)
    lowering = Lowering()
    steps = caching.split(steps) if caching else steps
    wanted = [lowering.keys(step)[partitions] for step in steps]
    kept = caching.checkpoints(steps, lowering) if caching else []
    plan = make_plan(lowering, [key for keys in wanted for key in keys], job_id, kept)
    recipes = caching.recipes(lowering, in_this_process=in_this_process) if caching else None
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
    if (caching := caching_for(options)) is None:
        return _rewritten(steps, options)[1]
    caching.open(steps, None)
    plan, _, text, recipes, _ = prepare(steps, options, "", caching)
    assert recipes is not None
    return "\n  ".join([f"{text}\nIn the cache {caching.folder.location}:", *recipes.explain(plan)])
