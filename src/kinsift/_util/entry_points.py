"""What other installed packages have registered. Looking takes tens of milliseconds, so callers look last."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from kinsift.errors import SettingError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Group: TypeAlias = Literal["methods", "detectors", "losses", "readers", "outputs", "types"]


@cache
def registered(group: Group) -> dict[str, EntryPoint]:
    """The entry points of `kinsift.<group>`, by name. None is imported."""
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in sorted(entry_points(group=f"kinsift.{group}"), key=lambda each: each.name)}


def load_plugin(group: Group, name: str) -> Any:
    entry = registered(group)[name]
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise SettingError(f"the plug-in {name} ({entry.value}) cannot be loaded: {error}") from error
