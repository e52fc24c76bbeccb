"""The demo's stand-in for a dropper: a shell script that holds a benign program as base64, and only describes it."""

from __future__ import annotations

import base64
from pathlib import Path

from kinsift._util.atomic import replacing

_SCRIPT = """\
#!/bin/sh
# Made by `kinsift demo`. It writes no file, and neither decodes nor starts the benign program that it holds.
cargo="{cargo}"

usage() {{
    echo "usage: $0 lines | letters | preview | about" >&2
    exit 2
}}

case "$1" in
    lines) printf '%s\\n' "$cargo" | wc -l ;;
    letters) printf '%s' "$cargo" | tr -d '\\n' | wc -c ;;
    preview) printf '%s\\n' "$cargo" | head -n 3 | cut -c 1-40 ;;
    about) echo "This harmless script shows how a carrier and its payload get separate verdicts." ;;
    *) usage ;;
esac
"""


def write_dropper(folder: Path, payload: bytes) -> Path:
    path = folder / "dropper.bin"
    script = _SCRIPT.format(cargo=base64.encodebytes(payload).decode())
    with replacing(path, durable=False) as partial:
        partial.write_bytes(script.encode())
    return path
