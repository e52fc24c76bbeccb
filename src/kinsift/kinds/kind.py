"""What every kind of input provides. Featurizers and methods are imported late, so a kind loads only its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kinsift.errors import InputError, SettingError
from kinsift.features.featurizer import Featurizer
from kinsift.inputs.options import ReadOptions
from kinsift.openset.methods.registry import METHODS
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Recognizer, Vectors
from kinsift.samples import PLURALS, Batch, Kind, Origin

MOST_PARTS = 48


@dataclass(frozen=True)
class Parts:
    """One sample as parts that an explanation can take away."""

    kind: str
    names: list[str]
    vectors: Callable[[np.ndarray], Vectors]  # from masks of the parts kept, one row each
    size: int  # what one variant costs to make, in tokens, edges or cells


@dataclass(frozen=True)
class Probe:
    """A sample to explain. Where a part cannot be removed, as a table's cell cannot, `donors` fill in for it."""

    featurizer: Featurizer
    sample: Any
    x: Vectors  # the sample's vector, as one row
    donors: Vectors
    rng: np.random.Generator

    def removable(self, kind: str, names: list[str], without: Callable[[np.ndarray], Any], size: int) -> Parts:
        """Parts that can be cut out of the sample itself. `without` makes it anew from a mask of those kept."""
        return Parts(kind, names, lambda masks: self.featurizer.transform(list(map(without, masks))), size)


class InputKind(ABC):
    name: ClassVar[Kind]
    usual_encoder: ClassVar[str] = "mlp"
    extractor_version: ClassVar[int | None] = None
    has_files: ClassVar[bool] = False  # whether a sample is a file whose bytes a rule could match
    has_pictures: ClassVar[bool] = False
    takes_goodware: ClassVar[bool] = False  # whether the default method uses background samples
    pretrains: ClassVar[bool] = False  # whether its encoders learn from unlabelled samples

    @property
    def plural(self) -> str:
        return PLURALS[self.name]

    @abstractmethod
    def featurizer(self) -> Featurizer:
        """The vectors that any method can take."""

    def default_featurizer(self, views: tuple[str, ...] | None = None) -> Featurizer:
        """What the default method takes."""
        if views is not None:
            raise SettingError("views apply only to programs under the default method")
        return self._default_featurizer()

    def _default_featurizer(self) -> Featurizer:
        return self.featurizer()

    def splitting_featurizer(self) -> Featurizer:
        """What tells duplicates and orders samples for a split, which must not move when the default is retuned."""
        return self.featurizer()

    def behaviour_featurizer(self) -> Featurizer:
        """The features of Dahl et al., for the kinds that show behaviour."""
        return self.featurizer()

    def packed_featurizer(self, reads: Kind, options: dict[str, Any], seed: int) -> Featurizer | None:
        """For an encoder of whole graphs or traces, if it can read this kind. Takes its options out of `options`."""
        return None

    def default_method(self, **options: Any) -> Recognizer:
        return METHODS["default"].build(**options)

    def reading(self, options: ReadOptions, featurizer: Featurizer) -> ReadOptions:
        """How to read files for a model that has this featurizer."""
        return options

    def resembles(self, guess: Kind) -> bool:
        """Whether a list that looks like the guessed kind may be of this one. Ragged rows look like traces."""
        return guess in (self.name, "sequence")

    def collected(self, samples: Any) -> Any:
        """What a Python caller gave, in the form that a batch holds."""
        return np.asarray(samples) if isinstance(samples, list) else samples

    def from_json(self, featurizer: Featurizer, origins: list[Origin], values: list[Any]) -> Batch:
        """Samples that came to the service as JSON values."""
        raise InputError(f"this model takes {self.plural}: send them as files")

    def condensed(self, featurizer: Featurizer, samples: Any) -> Any:
        """Stand-ins that hold all that training needs of the samples."""
        return samples

    def opaque_reasons(self, samples: Any) -> dict[int, str]:
        """By position, why a sample says nothing of its family."""
        return {}

    def digests(self, origins: list[Origin], parts: Iterable[Any]) -> np.ndarray:
        """A 64-bit hash of each sample's content. The samples come as `parts`, one in memory at a time."""
        return np.concatenate([self._digests(part) for part in parts])

    def _digests(self, samples: Any) -> np.ndarray:
        return row_digests(samples)

    def warnings_for_evaluation(self, samples: Any, labels: np.ndarray) -> list[str]:
        """What about these samples may flatter a model."""
        return []

    @abstractmethod
    def parts(self, probe: Probe) -> Parts: ...

    def picture(self, x: Vectors) -> np.ndarray | None:
        """One row as channels x height x width, if it is a picture."""
        return None

    def attention(self, featurizer: Featurizer, recognizer: Recognizer, sample: Any) -> np.ndarray | None:
        """The attention on each step of the sample, summing to 1, if the model has any."""
        return None


def taken_from(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
