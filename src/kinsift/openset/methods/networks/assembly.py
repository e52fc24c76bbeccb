"""Building the networks of this package from a user's flat options."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from kinsift.errors import SettingError
from kinsift.openset.methods.networks.network import Network, network

N = TypeVar("N", bound=Network)


def assembled(kind: type[N], encoder: Any = None, loss: Any = None, detector: Any = None, **options: Any) -> N:
    """`network`, with the subclass's own default detector. Its `encoder_settings` may stand beside its options."""
    settings = {name: options.pop(name) for name in getattr(kind, "encoder_settings", ()) if name in options}
    for name, owner in {"jump": "jknet", "neighbours": "graphsage"}.items():
        if name in settings and encoder != owner:
            raise SettingError(f"{name} is an option of {owner} only")
    options["encoder_options"] = options.get("encoder_options", {}) | settings
    if detector is None and "detector_options" not in options:
        detector = kind().detector
    return cast(N, network(encoder, loss, detector, kind=kind, **options))
