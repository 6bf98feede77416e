"""The public functions state their options, for ``help`` and for type checkers."""

import inspect
from typing import Any, get_args

import pytest

import kinxr
from kinxr.io.tables.layout import Options

FUNCTIONS = [own for name in kinxr.__all__ if inspect.isfunction(own := getattr(kinxr, name))]


def options_of(function):
    """The type of each option, whether it is named or stands in an unpacked ``TypedDict``."""
    options = {}
    for own in inspect.signature(function).parameters.values():
        if own.kind is own.VAR_KEYWORD:
            options |= get_args(own.annotation)[0].__annotations__
        elif own.default is not own.empty:
            options[own.name] = own.annotation
    return options


@pytest.mark.parametrize(
    ("function", "source"),
    [
        (kinxr.open_dataset, Options),
        (kinxr.convert, kinxr.open_dataset),
        (kinxr.append, kinxr.open_dataset),
        (kinxr.write_pairs, kinxr.pairs),
        (kinxr.write_scan, kinxr.associate),
        (kinxr.fit_model, kinxr.model),
        (kinxr.qc, kinxr.Filters),
        (kinxr.classify, kinxr.Filters),
        (kinxr.power_by_loci, kinxr.error_rates),
        (kinxr.snp_panel_power, kinxr.error_rates),
    ],
)
def test_options_that_are_passed_on_are_those_of_their_source(function, source):
    named = inspect.signature(function).parameters
    stated, wanted = (
        {name: kind for name, kind in options_of(own).items() if name not in named}
        for own in (function, source)
    )
    assert stated == wanted


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_argument_or_result_is_untyped(function):
    assert Any not in [*function.__annotations__.values(), *options_of(function).values()]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_storage_options_are_declared_where_they_take_effect(function):
    takes_effect = function.__code__ is kinxr.open_dataset.__code__  # the decorator's wrapper
    assert ("storage_options" in options_of(function)) == takes_effect
