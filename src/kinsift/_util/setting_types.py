"""Checking a setting's value against its annotation, so that each type and range is stated once, in the signature."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from kinsift._util.fields import setting_names
from kinsift.errors import SettingError

P = ParamSpec("P")
T = TypeVar("T")


class Rule(NamedTuple):
    """What a value must be, in words and as a test."""

    words: str
    holds: Callable[[Any], bool]


def between(lowest: float, highest: float) -> Rule:
    return Rule(f"from {lowest} to {highest}", lambda value: lowest <= value <= highest)


def at_least(lowest: float) -> Rule:
    return Rule(f"of at least {lowest}", lambda value: value >= lowest)


_ABOVE_ZERO = Rule("above 0", lambda value: value > 0)
Count = Annotated[int, _ABOVE_ZERO]
CountOrZero = Annotated[int, at_least(0)]
Positive = Annotated[float, _ABOVE_ZERO]
NonNegative = Annotated[float, at_least(0)]
Share = Annotated[float, between(0, 1)]


def check_values(create: Callable[..., Any], values: Mapping[str, Any]) -> None:
    """Refuse any of `values` that does not fit the annotation of its parameter in `create`."""
    annotations = _annotations(create)
    for name, value in values.items():
        rule = _rule(annotations.get(name, Any))
        if not rule.holds(value):
            raise SettingError(f"{name} must be {rule.words}, not {value!r}")


def check_settings(instance: Any) -> None:
    """For a dataclass's `__post_init__`."""
    check_values(type(instance), {name: vars(instance)[name] for name in setting_names(instance)})


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a constructor whose arguments are a user's settings."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*arguments: P.args, **options: P.kwargs) -> T:
        check_values(function, signature.bind(*arguments, **options).arguments)
        return function(*arguments, **options)

    return checking


@functools.cache
def _annotations(create: Any) -> dict[str, Any]:
    is_plain_class = inspect.isclass(create) and not dataclasses.is_dataclass(create)
    try:
        return get_type_hints(create.__init__ if is_plain_class else create, include_extras=True)
    except NameError:  # a plug-in's annotations may name what only a type checker imports
        return {}


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -math.inf < float(value) < math.inf


def _is_dict_of_options(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(name, str) for name in value)


_ANYTHING = Rule("anything", lambda _: True)
_PLAIN_RULES: dict[Any, Rule] = {
    Any: _ANYTHING,
    NoneType: Rule("None", lambda value: value is None),
    bool: Rule("true or false", lambda value: isinstance(value, bool | np.bool_)),
    int: Rule("a whole number", _is_whole),
    float: Rule("a number", _is_number),
    str: Rule("text", lambda value: isinstance(value, str)),
    dict: Rule("a dict of names and values", _is_dict_of_options),
}


def _rule(annotation: Any) -> Rule:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        limits = [part for part in parts[1:] if isinstance(part, Rule)]
        rules = [_rule(parts[0]), *limits]
        return Rule(" ".join(rule.words for rule in rules), lambda value: all(rule.holds(value) for rule in rules))
    if origin in (Union, UnionType):
        rules = [_rule(part) for part in parts]
        return Rule(", or ".join(rule.words for rule in rules), lambda value: any(rule.holds(value) for rule in rules))
    if origin is Literal:
        words = f"one of {', '.join(map(str, parts))}"
        return Rule(words, lambda value: isinstance(value, str | int) and value in parts)
    if origin in (Sequence, list, tuple):
        is_uniform = len(parts) == 1 or ... in parts
        item = _rule(parts[0]) if is_uniform else _ANYTHING
        words = f"a list in which each is {item.words}"
        return Rule(words, lambda value: isinstance(value, list | tuple) and all(map(item.holds, value)))
    if origin in _PLAIN_RULES:
        return _PLAIN_RULES[origin]
    if inspect.isclass(origin):
        return Rule(f"a {origin.__name__}", lambda value: isinstance(value, origin))
    return _ANYTHING
