"""`daskmr streaming`."""

from __future__ import annotations

from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import Any

import click

from daskmr.cli.invocation import Invocation, cluster_options
from daskmr.runtime.options import RunOptions

_BAD_ARGUMENTS, _INTERRUPTED = 1, 6
# Hadoop takes every word up to the next option for these, so a shell may expand a pattern after them.
_TAKE_MANY = ("-input", "-file", "-jobconf", "-cmdenv")


class _HadoopCommand(click.Command):
    """Reads arguments as Hadoop does, and exits with its statuses."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._one_value_each(ctx, args))
        except click.UsageError as error:
            error.show()
            ctx.exit(_BAD_ARGUMENTS)

    def _one_value_each(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: option for option in self.get_params(ctx) for name in option.opts}
        words, result, last = iter(args), [], ""
        for word in words:
            if word.partition("=")[0] not in options and word[1:].partition("=")[0] in options:
                word = word[1:]  # --input is -input
            if not word.startswith("-"):
                result += [last, word] if last in _TAKE_MANY else [word]
                continue
            last = word.partition("=")[0]
            if last not in options and not word.startswith("-D"):
                raise click.NoSuchOption(last, possibilities=get_close_matches(last, options), ctx=ctx)
            result.append(word)
            if word in options and not getattr(options[word], "is_flag", False):
                result += islice(words, 1)
        return result

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("daskmr: interrupted", err=True)
            ctx.exit(_INTERRUPTED)


_many = partial(click.option, multiple=True)
_ignored = partial(click.option, expose_value=False, hidden=True)


@click.command("streaming", cls=_HadoopCommand)
@_many("-input", "inputs", metavar="PATH", required=True, help="Files, folders or patterns. May be repeated.")
@click.option("-output", metavar="FOLDER", required=True, help="The folder for part files.")
@click.option("-mapper", metavar="CMD", help="[default: the identity, keyed by byte offset]")
@click.option("-combiner", metavar="CMD", help="Run on each mapper's sorted output.")
@click.option("-reducer", metavar="CMD", help="Or NONE, or aggregate. [default: the identity]")
@click.option("-numReduceTasks", "reducers", metavar="N", type=click.IntRange(min=0), help="[default: 1]")
@_many(
    "-files", "-cacheFile", "files", metavar="A,B#NAME", help="Put files or folders in each task's folder."
)
@_many("-file", "packed", metavar="PATH", help="The same, for one file.")
@_many("-archives", "-cacheArchive", "archives", metavar="A#NAME", help="Unpack tar, zip or jar files there.")
@_many("-cmdenv", "variables", metavar="NAME=VALUE", help="Set a variable for the commands.")
@_many("-D", "-jobconf", "definitions", metavar="NAME=VALUE", help="Set a property, by old or new name.")
@_many("-conf", "conf_files", metavar="XML", help="Read properties from a file.")
@click.option("-partitioner", metavar="CLASS", help="KeyFieldBasedPartitioner or HashPartitioner.")
@click.option(
    "-inputformat",
    "input_format",
    metavar="CLASS",
    help="TextInputFormat, KeyValueTextInputFormat or NLineInputFormat.",
)
@click.option("-lazyOutput", "lazy_output", is_flag=True, help="Write no empty part files.")
@click.option("-outputformat", "output_format", hidden=True)
@click.option("-inputreader", "input_reader", hidden=True)
@click.option("-io", hidden=True)
@click.option("-fs", "-dfs", "file_system", hidden=True)
@_ignored("-jt", "-libjars", "-mapdebug", "-reducedebug", multiple=True)
@_ignored("-verbose", "-debug", is_flag=True)
@click.help_option("-h", "--help", "-help", "-info")
@cluster_options
def command(options: RunOptions, overwrite: bool, **given: Any) -> None:
    """Run a Hadoop Streaming job. The arguments are those that follow hadoop jar hadoop-streaming.jar."""
    from daskmr.hadoop.hadoop import Arguments, run

    arguments = Arguments(**given)
    result = run(arguments, options, overwrite=overwrite)
    Invocation(arguments.inputs, arguments.output, overwrite, options).report(result)
