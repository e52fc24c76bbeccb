"""Where samples can be found again. A model keeps only hashes and paths, and a rule needs text and bytes."""

from __future__ import annotations

import hashlib
import os.path
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from kinsift.errors import InputError
from kinsift.inputs.file_reader import Reader
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.program_extractor import Extractor
from kinsift.inputs.store import Store, cache_folder
from kinsift.inputs.walk import File, walk
from kinsift.inputs.workers.pool import Workers
from kinsift.programs.program import Program


@dataclass(frozen=True)
class Sample:
    """A file, or an innermost member of one, unpacked."""

    sha256: str
    file: File  # in memory
    path: Path  # of the file that it is or lies in

    @property
    def data(self) -> bytes:
        return self.file.read()


@dataclass(frozen=True)
class FilesAtHand:
    """`inputs` are the batch, and all under `known` is what a rule must not match."""

    reading: ReadOptions
    inputs: Sequence[Path] = ()
    known: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if absent := [path for path in self.known if not path.exists()]:
            raise InputError(f"{absent[0]}: no such file or folder")

    def samples(self, paths: Iterable[Path]) -> Iterator[Sample]:
        """Copies come once."""
        seen = set()
        with Reader(self.reading) as reader:
            for outermost in walk(list(dict.fromkeys(paths))):
                if not isinstance(outermost, File) or not isinstance(outermost.content, Path):
                    continue
                for file in reader.unpack(outermost):
                    sample = self._in_memory(file, outermost.content) if isinstance(file, File) else None
                    if sample and sample.sha256 not in seen:
                        seen.add(sample.sha256)
                        yield sample

    def _in_memory(self, file: File, path: Path) -> Sample | None:
        if file.size > self.reading.limits.file_bytes:
            return None
        try:
            data = file.read()
        except OSError:
            return None
        return Sample(file.origin.sha256 or hashlib.sha256(data).hexdigest(), replace(file, content=data), path)

    def programs(
        self, paths: Iterable[Path], wanted: Collection[str], workers: Workers
    ) -> Iterator[tuple[Sample, Program]]:
        """Of those of the samples under `paths` that have the wanted hashes."""
        extractor, missing = Extractor(self.reading, workers), set(wanted)
        for sample in self.samples(paths) if missing else ():
            if sample.sha256 in missing:
                missing.remove(sample.sha256)
                batch, _ = extractor.read(sample.file)
                yield from ((sample, program) for program in batch.samples)
            if not missing:
                return

    def stored(self, sha256: str) -> Program | None:
        """What the store has kept of a sample: its code and text, but not its bytes."""
        if not self.reading.cache or not sha256.isalnum():
            return None
        store = Store(cache_folder())
        # An entry's name may go on with a suffix or a base address.
        names = sorted(path.name for path in store.path_of(sha256).parent.glob(f"{sha256}*"))
        return next(filter(None, map(store.get, names)), None)


def path_of(id: str) -> Path | None:
    """The file that a training sample was or lay in, if one still lies there."""
    # A model may come from anywhere, and on Windows merely looking at a network path contacts its host.
    if id.replace("\\", "/").startswith("//"):
        return None
    holders = accumulate(id.split("!"), lambda outer, inner: f"{outer}!{inner}")
    return next(map(Path, filter(os.path.isfile, holders)), None)


def paths_of(ids: Iterable[str]) -> list[Path]:
    return sorted(set(filter(None, map(path_of, ids))))
