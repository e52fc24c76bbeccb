"""Fetching a public data set."""

from __future__ import annotations

import hashlib
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

from kinsift._util.atomic import replacing
from kinsift._util.progress import Progress
from kinsift.errors import InputError

_CHUNK_BYTES = 1 << 20
_LARGEST_BYTES = 1 << 28
_TIMEOUT_SECONDS = 30


def download(url: str, md5: str, path: Path, progress: Progress) -> None:
    """`path` appears only once its content has the published checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, replacing(path) as partial, partial.open("wb") as file:
            while file.tell() < _LARGEST_BYTES and (chunk := response.read(_CHUNK_BYTES)):
                digest.update(chunk)
                file.write(chunk)
                progress(f"downloading {path.name}", file.tell(), int(response.headers.get("Content-Length", 0)))
            if digest.hexdigest() != md5:
                raise InputError(f"{url} has the checksum {digest.hexdigest()}, not the published {md5}")
    except URLError as error:
        raise InputError(f"could not download {url} ({error.reason}): put the file in {path.parent}") from error
