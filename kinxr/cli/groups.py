"""Groups of options, which reach a command as one argument and have a heading in its help."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any

import click

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

OUTPUTS = ("path", "plot", "histogram_path", "per_locus", "segments")
"""The parameters that name what a command writes."""


class Option(click.Option):
    """An option that knows the heading under which it is listed."""

    def __init__(self, *arguments: Any, heading: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


class _Command(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """click would keep the last value of a repeated option, and drop the others."""
        if not context.resilient_parsing:
            for own, count in Counter(self.make_parser(context).parse_args(list(args))[2]).items():
                if count > 1 and isinstance(own, click.Option) and not _may_repeat(own):
                    names = "/".join([max(own.opts, key=len), *own.secondary_opts])
                    raise click.UsageError(f"{names} is given more than once.", context)
        return super().parse_args(context, args)

    def invoke(self, context: click.Context) -> Any:
        from kinxr.io.inputs import paths_among
        from kinxr.io.publishing import publishing
        from kinxr.io.streams import copying_streams

        inputs = [value for name, value in context.params.items() if name not in OUTPUTS]
        with copying_streams(), publishing(paths_among(inputs)):
            return super().invoke(context)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (
                record := parameter.get_help_record(context)
            ):
                sections[getattr(parameter, "heading", "Options")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _may_repeat(option: click.Option) -> bool:
    return option.multiple or (option.is_flag and not option.secondary_opts)


def command(function: Command) -> click.Command:
    return click.command(cls=_Command)(function)


def stacked(*decorators: Decorator) -> Decorator:
    """One decorator that acts as these would, written one above the other."""

    def decorate(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def option(*names: str, **settings: Any) -> Callable[..., Decorator]:
    """An option that waits for its heading."""
    return functools.partial(click.option, *names, cls=Option, **settings)


def choice(*choices: str) -> click.Choice:
    return click.Choice(choices, case_sensitive=False)


def option_group(
    name: str,
    build: Callable[..., Any],
    sections: dict[str, dict[str, Callable[..., Decorator]]],
    without: Collection[str] = (),
) -> Decorator:
    """A decorator that adds options, and passes ``build(**their values)`` as ``name``.

    ``sections`` has the options under each heading, by the names of their values.
    """
    options = {
        key: own(heading=heading)
        for heading, section in sections.items()
        for key, own in section.items()
        if key not in without
    }

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def gather(**arguments: Any) -> None:
            values = {key: arguments.pop(key) for key in options}
            function(**arguments, **{name: build(**values)})

        return stacked(*options.values())(gather)

    return decorate


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, so that the function's own defaults hold for the rest."""
    return {name: value for name, value in options.items() if value not in (None, ())}
