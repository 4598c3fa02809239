"""A cached property that does not make threads wait for each other."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

Value = TypeVar("Value")


def cached_property(function: Callable[[Any], Value]) -> "functools.cached_property[Value]":
    """Python 3.11's has one lock for all instances, so samples would be measured one at a time."""
    cached = functools.cached_property(function)
    vars(cached)["lock"] = nullcontext()
    return cached
