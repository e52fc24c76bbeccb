"""A loss that was given as a module, in the form in which a model file holds it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from kinsift.errors import SettingError
from kinsift.openset.losses.mmf import MaxFLoss, MinFLoss, MMFLoss, WithMMF
from kinsift.openset.losses.registry import all_losses, parameter_names
from kinsift.openset.training.trainer import CPU, seeded

_PLAIN = bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class SavedLoss:
    """The name of a loss's class, its arguments and its starting weights. `loss=` takes it in place of the module."""

    name: str
    arguments: dict[str, Any] | None  # None for a user's own module, whose code no file holds
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, loss: Any) -> SavedLoss:
        """A class can be made again if it is registered, and keeps each argument in an attribute of the same name."""
        name = type(loss).__name__
        if _classes().get(name) is not type(loss):
            return cls(name, None)
        arguments = {}
        for parameter in parameter_names(type(loss)):
            if not hasattr(loss, parameter):
                return cls(name, None)
            value = getattr(loss, parameter)
            arguments[parameter] = value if isinstance(value, _PLAIN | np.generic) else cls.of(value)
        return cls(name, arguments, {key: value.cpu().numpy().copy() for key, value in loss.state_dict().items()})

    def module(self) -> nn.Module:
        if self.arguments is None or self.name not in _classes():
            raise SettingError(
                f"this model was trained with a loss of your own ({self.name}), and a model file holds no code: "
                "to fit it again, give the module with set_params(loss=...)"
            )
        arguments = {
            name: value.module() if isinstance(value, SavedLoss) else value for name, value in self.arguments.items()
        }
        with seeded(0, CPU):  # making a loss may draw random numbers, and the user's must not move
            loss = _classes()[self.name](**arguments)
        loss.load_state_dict({key: torch.tensor(value) for key, value in self.weights.items()})
        return loss


def _classes() -> dict[str, type[nn.Module]]:
    """By name. Ours come last, so that no plug-in replaces one."""
    named = [loss.on_embeddings for loss in reversed(all_losses().values())]
    classes = [*named, MMFLoss, MaxFLoss, MinFLoss, WithMMF]
    return {cls.__name__: cls for cls in classes if isinstance(cls, type)}
