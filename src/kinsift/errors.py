"""The errors and warnings that kinsift raises on purpose. Any other exception is a fault in kinsift."""

from __future__ import annotations

from collections.abc import Mapping


class KinsiftError(ValueError):
    """Something that the user can put right. The message names the cause and the way out."""


class InputError(KinsiftError):
    """The input as a whole cannot be used."""


class UnfitSamplesError(InputError):
    """Some samples of a batch cannot be used. `reasons` has one for each, by its position."""

    def __init__(self, reasons: Mapping[int, str]) -> None:
        self.reasons = dict(sorted(reasons.items()))
        super().__init__(self.reasons)

    def __str__(self) -> str:
        position, reason = next(iter(self.reasons.items()))
        others = len(self.reasons) - 1
        return f"sample {position}: {reason}" + (f" ({others} more cannot be used)" if others else "")


class SettingError(KinsiftError):
    """An option or argument is unknown, out of range, or at odds with another."""


class ModelError(KinsiftError):
    """A model cannot be opened, or cannot do what was asked."""


class KinsiftWarning(UserWarning):
    """The base of kinsift's warnings."""


class UnreadableInputWarning(KinsiftWarning):
    """Some of the files could not be read. The others were used."""


class UnusedDataWarning(KinsiftWarning):
    """Background or unlabelled samples were given to a method that makes no use of them."""


class UnusedSettingWarning(KinsiftWarning):
    """A setting was given that has no effect on the verdicts."""


class FailedFitWarning(KinsiftWarning):
    """In a trial on the training samples, the method did not tell unseen families from known ones."""


class ExtractorMismatchWarning(KinsiftWarning):
    """The model's programs were read by a newer extractor than the one installed."""


class OutdatedModelWarning(KinsiftWarning):
    """The model is brought up to date each time that it is opened, until it is saved again."""


class EvaluationWarning(KinsiftWarning):
    """Something about the data may make an evaluation's figures misleading."""
