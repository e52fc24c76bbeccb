"""What the openers of documents share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from kinsift.inputs.containers.carried import add_carried
from kinsift.inputs.containers.members import Members
from kinsift.inputs.workers.worker import describe_error


class Content(NamedTuple):
    name: str
    data: bytes
    is_part: bool = False  # of the document itself, such as a picture or a page: it gets a line only if it holds code


def intact(name: str, read: Callable[[], bytes], members: Members) -> Iterator[bytes]:
    """A part that cannot be read gets its error, and costs no other part."""
    try:
        content = read()
    except Exception as error:
        return members.refuse(name, describe_error(error))
    yield content


def add_contents(contents: Iterable[Content], members: Members, searched: bytes = b"") -> None:
    """Then what lies in `searched` without the structure pointing to it, even if that structure is damaged."""
    added = []
    try:
        for content in contents:
            added.append(content.data)
            with members.only_programs(content.is_part):
                members.add_bytes(content.name, content.data)
    finally:
        if searched:
            add_carried(searched, members, added)
