"""Building the networks of this package from a user's flat options."""

from __future__ import annotations

from typing import Any, TypeVar

from kinsift.openset.methods.networks.network import Network

N = TypeVar("N", bound=Network)


def assembled(kind: type[N], encoder: Any = None, loss: Any = None, detector: Any = None, /, **options: Any) -> N:
    return kind.from_options(encoder, loss, detector, **options)
