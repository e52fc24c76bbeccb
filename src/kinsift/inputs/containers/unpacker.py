"""Opening archives, wrappers and carriers to any depth, in a worker's memory. No member reaches the disk."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES
from kinsift.filetypes.identify import may_carry, type_to_open
from kinsift.inputs.containers.carriers import open_executable
from kinsift.inputs.containers.members import Budget, Emit, Members, PastArchiveLimit, hashed, typed
from kinsift.inputs.containers.opening import open_as
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.unsupported import unsupported
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error

_HUGE_BYTES = 256 << 20


def unpack(emit: Emit, file: File, options: ReadOptions, opens_programs: bool = True) -> None:
    """The worker's task: emit every line and innermost member, or why it cannot be had."""
    _Unpacker(options, Budget(options.limits, file.size), opens_programs).open(file, 0, emit)


@dataclass
class _Unpacker:
    options: ReadOptions
    budget: Budget
    opens_programs: bool

    def open(self, file: File, depth: int, report: Emit) -> None:
        head = file.read(LONGEST_HEAD_BYTES)
        members = Members(file, self.options, self.budget, depth, report, self.open)
        with _guarded(members):
            if type := type_to_open(head, file.name, self.opens_programs):
                open_as(type, members)
            elif self.opens_programs and may_carry(head, file.name):
                open_executable(members)
            elif self.opens_programs and file.size > _HUGE_BYTES and not head.strip(head[:1]):
                # The filling of a bomb, which is not worth the copies that handing it over would make.
                report(unsupported(hashed(typed(file, "data"))))
            else:
                report(file)


@contextmanager
def _guarded(members: Members) -> Iterator[None]:
    """Whatever goes wrong inside becomes a line."""
    try:
        yield
    except PastArchiveLimit as error:
        if members.depth:
            raise
        members.fail(f"{error}; the rest of the archive was not read")
    except Exception as error:
        members.fail(describe_error(error))
