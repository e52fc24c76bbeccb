"""How ARM64 code forms an address: `adrp` gives its page, to which an `add` or a load adds the rest."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.native.forms import bits, signed
from kinsift.programs.native.image import Image

# As (mask, pattern).
ADRP, ADD, LOAD = (0x9F000000, 0x90000000), (0xFFC00000, 0x91000000), (0xFFC00000, 0xF9400000)
_PAGE = 4096


def adr_distances(words: NDArray[np.int64]) -> NDArray[np.int64]:
    """In bytes for `adr`, and in pages for `adrp`."""
    return signed(bits(words, 5, 19) << 2 | bits(words, 29, 2), 21)


def adrp_pages(image: Image, places: NDArray[np.int64], words: NDArray[np.int64]) -> NDArray[np.int64]:
    """The image's base need not begin a page."""
    own_pages = places - (places + image.base % _PAGE) % _PAGE
    return own_pages + _PAGE * adr_distances(words)
