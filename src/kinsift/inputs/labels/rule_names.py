"""Which family a YARA rule stands for, by the conventions of Malpedia and of the collections in YARA Forge."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_MALPEDIA_PLATFORMS = "win|elf|osx|apk|ios|jar|js|ps1|py|php|pl|vbs|sh|asp|aix|fas|symbian"
_MALPEDIA_LINK = re.compile(r"/details/(\w+\.[\w.-]+)")
_MALPEDIA_RULE = re.compile(rf"(?:malpedia_)?({_MALPEDIA_PLATFORMS})_(\w+)_(?:auto|[agw]\d+)")
_MALPEDIA_NAME = re.compile(rf"^(?:{_MALPEDIA_PLATFORMS})\.")
_FAMILY_FIELDS = ("family", "malware_family", "malpedia_family", "malware", "malware_name", "tc_detection_name")
_THREAT_NAME = re.compile(r"\w+\.\w+\.(.+)")  # platform, category and family
# YARA Forge puts the name of a rule's source in front, and adds a `logic_hash`.
_FORGE_SOURCE = re.compile(
    "^(?:SIGNATURE_BASE|TRELLIX_ARC|ARKBIRD_SOLG|TELEKOM_SECURITY|FIREEYE_RT|CHECK_POINT|DRAGON_THREAT_LABS|[^_]+)_"
)
# A rule with such a word finds a trait of many families.
_NO_FAMILY = re.compile(
    r"(?i)susp|suspicious|hunt|hunting|indicator|generic|gen|heur|heuristic|anomaly|packer|packed|obfusc|obfuscated"
    r"|expl|exploit|vuln|vulndriver|cve|pua|unknown|kinsift"
)
_NO_PART_OF_A_NAME = re.compile(
    r"(?i)win|win32|win64|windows|linux|lnx|elf|pe|macos|osx|mac|android|multi|net|dotnet|msil|bytecode|x86|x64|arm"
    r"|mal|malw|malware|apt|crime|hktl|hacktool|trojan|backdoor|ransom|ransomware|rat|stealer|infostealer|downloader"
    r"|dropper|loader|payload|botnet|worm|virus|rootkit|cryptominer|spyware|wiper|rule|detect|detection|strings|auto"
    r"|v?\d+|[agw]\d+|(?=.*\d)[0-9a-f]{8}|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\d+"
)


def family_of_rule(name: str, meta: Mapping[str, Any]) -> str | None:
    """None if it does not say, or stands for no one family."""
    # yara-x gives bytes for a text that holds an escape.
    values = {key: value.decode(errors="replace") if isinstance(value, bytes) else value for key, value in meta.items()}
    texts = {key.lower(): value.strip() for key, value in values.items() if isinstance(value, str)}
    if link := _MALPEDIA_LINK.search(texts.get("malpedia_reference", "")):
        return link[1].lower()
    threat = _THREAT_NAME.fullmatch(texts.get("threat_name", ""))
    stated = next(filter(None, map(texts.get, _FAMILY_FIELDS)), threat and threat[1])
    if stated:
        return None if _NO_FAMILY.fullmatch(stated) else stated
    if parts := _MALPEDIA_RULE.fullmatch(name.lower()):
        return f"{parts[1]}.{parts[2]}"
    is_from_forge = "logic_hash" in texts
    words = list(filter(None, (_FORGE_SOURCE.sub("", name) if is_from_forge else name).split("_")))
    if any(map(_NO_FAMILY.fullmatch, words)):
        return None
    words = [word for word in words if not _NO_PART_OF_A_NAME.fullmatch(word)]
    # Other people's longer names tell of actors, campaigns and techniques as often as of a family.
    return "_".join(words) if words and (len(words) == 1 or not is_from_forge) else None


def is_malpedia_name(family: str) -> bool:
    return bool(_MALPEDIA_NAME.match(family))


def bare_name(family: str) -> str:
    """Equal for `win.agent_tesla` and `AgentTesla`."""
    return re.sub(r"[\W_]", "", _MALPEDIA_NAME.sub("", family)).casefold()
