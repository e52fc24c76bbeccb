"""Opening archives, wrappers and carriers to any depth, in a worker's memory. No member reaches the disk."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kinsift.filetypes.filetype import HEAD_BYTES, LONGEST_HEAD_BYTES
from kinsift.filetypes.identify import executable_type, may_carry, type_to_open
from kinsift.inputs.containers.carriers import open_executable
from kinsift.inputs.containers.members import Budget, Emit, Members, PastArchiveLimit, hashed, typed
from kinsift.inputs.containers.opening import open_as
from kinsift.inputs.containers.other_carriers import open_other
from kinsift.inputs.formats.detection import data_format
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.unsupported import unsupported
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Kind

_HUGE_BYTES = 256 << 20


def unpack(emit: Emit, file: File, options: ReadOptions, kind: Kind | None = "program") -> None:
    """The worker's task: emit every line and innermost member, or why it cannot be had. `kind` is the model's."""
    _Unpacker(options, Budget(options.limits, file.size), kind).open(file, 0, emit)


@dataclass
class _Unpacker:
    options: ReadOptions
    budget: Budget
    kind: Kind | None

    def open(self, file: File, depth: int, report: Emit) -> None:
        head = file.read(LONGEST_HEAD_BYTES)
        opens_programs = self.kind in (None, "program")
        is_table = not opens_programs or (self.kind is None and file.given)
        members = Members(file, self.options, self.budget, depth, report, self.open, is_table)
        with _guarded(members):
            if type := type_to_open(head, file.name, opens_programs):
                open_as(type, members)
            elif not (opens_programs and may_carry(head, file.name)) or self._is_sample_of_data(file, head):
                report(file)
            elif executable_type(head):
                open_executable(members)
            elif file.size > _HUGE_BYTES and not head.strip(head[:1]):
                # The filling of a bomb, which is not worth the copies that handing it over would make.
                report(unsupported(hashed(typed(file, "data"))))
            else:
                open_other(members)

    def _is_sample_of_data(self, file: File, head: bytes) -> bool:
        """While the kind is open, a picture or a table in an archive is one to learn from, and no carrier."""
        may_be = self.kind is None and not file.origin.wrapped
        return may_be and data_format(file.id, head[:HEAD_BYTES], wanted=None, given=file.given) is not None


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
