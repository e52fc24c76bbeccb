"""The model files that an estimator has read or written, by which `save` tells what others have done since."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from pathlib import Path

from kinsift._util import destinations
from kinsift.errors import KinsiftWarning
from kinsift.model import saving
from kinsift.model.file.container import locked
from kinsift.model.model import Model


@dataclass(frozen=True)
class FilesMet:
    source: Path | None = None  # None for a model that was fitted here
    stamps: dict[Path, str | None] = field(default_factory=dict)

    @classmethod
    def on_loading(cls, path: Path) -> FilesMet:
        return cls(path.resolve(), {path.resolve(): saving.stamp_of(path)})

    def after_saving(self, model: Model, path: Path, replace: bool) -> FilesMet:
        file = path.resolve()
        file.parent.stat()  # or the lock would make the folder
        with locked(file):
            stamp = saving.stamp_of(file)
            is_as_met = stamp is not None and stamp in self.stamps.values()
            if not replace and not is_as_met:
                self._protect(model, path)
            if is_as_met or file == self.source:
                model.save(path)
            else:
                saving.save_as_output(model, path)
            return FilesMet(self.source, self.stamps | {file: saving.stamp_of(file)})

    def _protect(self, model: Model, path: Path) -> None:
        file = path.resolve()
        if file == self.source:
            saving.check_same(path, self.stamps[file])
        elif self.source is None or file in self.stamps:
            saving.check_no_later_work(path, model)
        elif saving.holds_later_work(path, model):  # one model is being copied over another
            message = f"{path} held enrolments or corrections of its own: it is now {destinations.set_aside(path)}"
            warnings.warn(message, KinsiftWarning, stacklevel=4)
