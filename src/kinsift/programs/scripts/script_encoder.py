"""Microsoft's Script Encoder (.vbe, .jse): three substitution alphabets, taken in a fixed order."""

from __future__ import annotations

import re

import numpy as np

MARK = "#@~^"
_BLOCK = re.compile(r"#@~\^[\w+/]{6}==(.*?)(?:[\w+/]{6}==\^#~@|\Z)", re.DOTALL)
_ESCAPES = {"@&": "\n", "@#": "\r", "@*": ">", "@!": "<", "@$": "@"}
_ORDER = "0120121221210212021200122102122100212120200120210212001220012021"
# What a tab and the characters 32 to 127 stand for.
_ALPHABETS = (
    "572E477A56426A2F26494134325B7672433839704568714F09624423753C7E3E5E40774A615D224B6F4E3B4C50672A7D74"
    "542B2D2C306E6B66352521644D52633F7B7829287359337F6D55537C3A5F65465831696C5A48275C3D24793760512036",
    "6E2D755260715E495C627D2936207C7A7F6B63332B68516676316454433C3A3E7E40452C2A7427374479592F6F26726A39"
    "7B3F387767534734785D30235A5B6C485570692E4C21244E5009567335614B583B57226D4D2528464A32413D5F4F4265",
    "7B323021295B38333D583A3565395C5673664E456B6259785E7D4A6D713C603E5340422748727531374D5222546A47642D"
    "207F2E4C5D7E6C6F797443267625242B28234134092A443F773B55696163506751494F46687C36706E7A2F5F4B5A2C57",
)


def with_blocks_decoded(text: str) -> str:
    return _BLOCK.sub(lambda block: _decoded(block[1]), text)


def _decoded(block: str) -> str:
    tables = np.tile(np.arange(128, dtype=np.uint8), (len(_ALPHABETS), 1))
    tables[:, [9, *range(32, 128)]] = [list(bytes.fromhex(alphabet)) for alphabet in _ALPHABETS]
    unescaped = re.sub("@[&#*!$]", lambda escape: _ESCAPES[escape[0]], block)
    codes = np.frombuffer(unescaped.encode(errors="replace"), np.uint8).copy()
    is_ascii = codes < 128  # other characters stay, and take no turn
    turns = np.resize(np.array(list(_ORDER), np.uint8), np.count_nonzero(is_ascii))
    codes[is_ascii] = tables[turns, codes[is_ascii]]
    return codes.tobytes().decode().replace("\r\n", "\n")
