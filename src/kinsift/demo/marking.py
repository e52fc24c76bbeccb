"""The demo's verdicts beside the truth."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kinsift.demo.fetch import Pin
from kinsift.model.verdicts import Verdict

# Programs in these languages have a large runtime linked in, which strangers share.
_ON_A_RUNTIME = ("Cython", "Go", "Rust")


def marked(verdict: Verdict, pins: Sequence[Pin]) -> dict[str, Any]:
    """The verdict's record, with what the file truly is and whether the verdict is right."""
    pin = next((pin for pin in pins if pin.sha256 == verdict.sha256), None)
    if pin is None:
        truth, right = "a dropper of no family", verdict.verdict == "unknown"
    elif pin.role == "unseen":
        truth, right = _stranger(pin, pins), verdict.verdict == "unknown"
    else:
        truth, right = f"{pin.family}, in {pin.language}", verdict.family == pin.family
    return verdict.record() | {"file": Path(verdict.id).name, "truth": truth, "right": "yes" if right else "NO"}


def _stranger(stranger: Pin, pins: Sequence[Pin]) -> str:
    alike = [pin.family for pin in pins if pin.role == "train" and pin.language == stranger.language]
    if alike and stranger.language in _ON_A_RUNTIME:
        return f"a stranger on {alike[-1]}'s {stranger.language} runtime"
    return f"a stranger in {stranger.language}"
