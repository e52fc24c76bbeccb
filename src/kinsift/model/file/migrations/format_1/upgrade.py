"""How one class of format 1 becomes a type of format 2."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Fields: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, np.ndarray]


@dataclass(frozen=True)
class Upgrade:
    type: str
    state: str | None = None  # the learned fields, between spaces; None for a record, which has no settings
    constants: Fields = field(default_factory=dict)  # what format 1 left to the code, or may lack, as tree nodes
    renamed: dict[str, str] = field(default_factory=dict)  # old name to new
    rewrite: Callable[[Fields, Arrays], Fields] | None = None  # any other change; it may add arrays

    def node(self, fields: Fields, arrays: Arrays) -> Fields:
        fields = self.constants | {self.renamed.get(key, key): value for key, value in fields.items()}
        if self.rewrite:
            fields = self.rewrite(fields, arrays)
        if self.state is None:
            return {"type": self.type, **fields}
        state = {key: fields[key] for key in self.state.split()}
        settings = {key: value for key, value in fields.items() if key not in state}
        return {"type": self.type, "settings": settings, "state": state}
