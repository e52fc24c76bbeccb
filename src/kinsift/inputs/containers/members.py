"""Where an opener puts the members of one file, and the limits that all files within a submitted one share."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from kinsift.errors import InputError
from kinsift.inputs.containers import volumes
from kinsift.inputs.options import DEFAULT_PASSWORD, Limits, ReadOptions, describe_size
from kinsift.inputs.unsupported import is_program
from kinsift.inputs.walk import File, printable_name
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Failure, Origin

Emit = Callable[[File | Failure], None]
REST = "(rest)"  # the name of all that an error left unread
# What a member of an inner archive counts for besides its size. Otherwise a few kilobytes could nest to millions.
_INNER_MEMBER_BYTES = 32 << 10


class PastArchiveLimit(BaseException):
    """Ends the submitted file. It is no Exception, so that the handlers of single members let it through."""


@dataclass
class Budget:
    limits: Limits
    packed_bytes: int
    members: int = 0
    unpacked_bytes: int = 0
    expanded_bytes: int = 0

    def charge(self, members: int, size: int, depth: int) -> None:
        limits = self.limits
        self.members += members
        self.unpacked_bytes += size
        self.expanded_bytes += size + (members * _INNER_MEMBER_BYTES if depth else 0)
        if self.members > limits.members:
            raise PastArchiveLimit(f"past the limit of {limits.members:,} members")
        if self.unpacked_bytes > limits.unpacked_bytes:
            raise PastArchiveLimit(f"past the unpacked size limit of {describe_size(limits.unpacked_bytes)}")
        if self.expanded_bytes > max(limits.file_bytes, limits.expansion * self.packed_bytes):
            raise PastArchiveLimit(f"past the expansion limit of {limits.expansion:,} times the archive's size")


@dataclass
class Members:
    """An opener charges for its members before it unpacks them, and then adds each."""

    file: File
    options: ReadOptions
    budget: Budget
    depth: int
    report: Emit
    open_member: Callable[[File, int, Emit], None]
    is_table: bool = False  # if it is a workbook, whose macros then do not count
    holder_line: File | Failure | None = None  # of a wrapper or carrier: reported just before its first member
    count: int = 0  # of lines reported
    _programs_only: bool = False
    _names: Counter[str] = field(default_factory=Counter)
    _volumes: list[tuple[volumes.Volume, Origin, bytes]] = field(default_factory=list)

    @property
    def limits(self) -> Limits:
        return self.options.limits

    @property
    def passwords(self) -> list[str]:
        return [*self.options.passwords, DEFAULT_PASSWORD]

    @property
    def holder(self) -> Origin:
        return (self.holder_line or self.file).origin

    def charge(self, members: int, size: int) -> None:
        if self.depth >= self.limits.nesting:
            raise InputError(f"past the nesting limit of {self.limits.nesting} archives")
        self.budget.charge(members, size, self.depth)

    def check_count(self, count: int) -> None:
        """For before a listing, which may itself be too much work."""
        if count > self.limits.members:
            self.charge(count, 0)

    def add(self, name: str, size: int, read: Callable[[], bytes], *, companion: bool = False) -> None:
        """A failure of `read` costs only this member."""
        origin = self._origin(name, companion)
        try:
            self.limits.check_file_size(size)
            data = read()
        except Exception as error:
            return self._report(Failure(origin, describe_error(error)))
        volume = volumes.volume_named(printable_name(name))
        is_held = volume and volume.scheme != "rar"  # the library finds a RAR file's volumes only on disk
        if volume and is_held and (volume.number != volumes.LAST or volumes.is_last_of_split_zip(data)):
            self._volumes.append((volume, origin, data))
        else:
            self._open(origin, data)

    def add_split_archives(self) -> None:
        """Their parts have waited for one another. Each goes by the name of the part that one would open."""
        archives = defaultdict(list)
        while self._volumes:
            part = self._volumes.pop()
            archives[part[0].whole, part[0].scheme].append(part)
        for (_, scheme), parts in sorted(archives.items()):
            names, origins, contents = zip(*sorted(parts, key=lambda part: part[0].number), strict=True)
            if not volumes.belong_together(scheme, contents, list(map(len, contents))):
                for origin, data in zip(origins, contents, strict=True):
                    self._open(origin, data)
                continue
            origin = origins[-1 if scheme == "zip" else 0]
            try:
                volumes.check_complete(names)
                self.limits.check_file_size(sum(map(len, contents)))
                self._open(origin, volumes.joined(scheme, contents))
            except InputError as error:
                self._report(Failure(origin, str(error)))

    def _open(self, origin: Origin, data: bytes) -> None:
        self.open_member(File.described(origin, data), self.depth + 1, self._report)

    def add_bytes(self, name: str, data: bytes, *, companion: bool = False) -> None:
        self.charge(1, len(data))
        self.add(name, len(data), lambda: data, companion=companion)

    @contextmanager
    def only_programs(self, wanted: bool = True) -> Iterator[None]:
        """Meanwhile, members that hold no code get no line."""
        before, self._programs_only = self._programs_only, wanted
        try:
            yield
        finally:
            self._programs_only = before

    def finish(self, line: File | Failure) -> None:
        """`line` stands for the file if nothing has come of it."""
        self.add_split_archives()
        if not self.count:
            self.count += 1
            self.report(line)

    def refuse(self, name: str, reason: str) -> None:
        self._report(Failure(self._origin(name, companion=False), reason))

    def mention(self, name: str, reason: str) -> None:
        """Of something that is no fault, and no sample either."""
        if not self._programs_only:
            self._report(Failure(self._origin(name, companion=False), reason, "unsupported"))

    def fail(self, reason: str) -> None:
        """The rest cannot be read. A file that has a line of its own gets no second one."""
        if self.holder_line and (self.count or isinstance(self.holder_line, File)):
            self.refuse(REST, reason)
        else:
            self.report(Failure(replace(self.holder, has_members=False), reason))

    def _origin(self, name: str, companion: bool) -> Origin:
        holder, name = self.holder, printable_name(name)
        if holder.has_members or holder.wrapped:
            companion = companion or self.file.origin.companion
            self._names[name] += 1  # installers hold one file for each system under the same name
            name += f" ({self._names[name]})" if self._names[name] > 1 else ""
        return Origin(f"{holder.id}!{name}", family=self._family_of(name), holder=holder, companion=companion)

    def _family_of(self, name: str) -> str | None:
        if self.holder_line or not self.file.given:
            return self.file.family
        folders = [part for part in re.split(r"[/\\]", name)[:-1] if part not in ("", ".", "..")]
        # `zip -r set.zip set` wraps the families in a folder with the archive's name.
        if len(folders) > 1 and self.file.name.startswith(f"{folders[0]}."):
            del folders[0]
        return folders[0] if folders else None

    def _report(self, item: File | Failure) -> None:
        if self._programs_only and _holds_no_code(item):
            return
        if self.holder_line and not self.count:
            self.report(self.holder_line)
        self.count += 1
        self.report(item)


def _holds_no_code(item: File | Failure) -> bool:
    if isinstance(item, Failure):
        return item.verdict == "unsupported"
    return not (item.origin.has_members or is_program(item))


def typed(file: File, type: str) -> File:
    return replace(file, details=replace(file.origin, type=type))


def hashed(file: File) -> Origin:
    return file.origin if file.origin.sha256 else file.origin.with_hashes(file.read())


def container_line(file: File, type: str, title: str) -> Failure:
    return Failure(replace(hashed(file), type=type, has_members=True), f"{title}, with no code of its own", "container")
