"""SMDA's JSON reports."""

from __future__ import annotations

import json
from typing import Any

from kinsift.programs.exported.disassembly import Disassembly
from kinsift.programs.ordinals import ordinal_name
from kinsift.programs.program import Program, UnreadableProgram


def read_smda(data: bytes, base_address: int | None = None) -> Program:
    try:
        report = json.loads(data)
        if report.get("status", "ok") != "ok":
            raise UnreadableProgram(f"an incomplete SMDA report: its status is {str(report['status'])[:20]!r}")
        return _disassembly(report).program()
    except UnreadableProgram:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableProgram(f"cut short or damaged SMDA report: {error}") from error


def _disassembly(report: dict[str, Any]) -> Disassembly:
    architecture = str(report.get("architecture") or "intel")
    intel = "x86-64" if report.get("bitness") == 64 else "x86"
    listing = Disassembly("smda", {"intel": intel, "aarch64": "arm64"}.get(architecture, architecture))
    listing.sample_hash = str(report.get("sha256"))
    listing.base = report.get("base_addr")
    listing.end = (listing.base or 0) + (report.get("binary_size") or 0)
    for key, function in report["xcfg"].items():
        start = int(key)
        listing.functions.append(start)
        rows = [row for block in function.get("blocks", {}).values() for row in block]
        for address, content, mnemonic, *_ in rows:
            listing.instructions[address] = bytes.fromhex(content), mnemonic
            listing.members.append((start, address))
        imported = {site: _import_name(name) for site, name in function.get("apirefs", {}).items()}
        listing.calls += [(start, name) for name in imported.values()]
        listing.import_sites |= {int(site): name for site, name in imported.items()}
        outgoing = function.get("outrefs", {}).items()
        listing.calls += [
            (start, int(target)) for site, targets in outgoing if site not in imported for target in targets
        ]
        if (
            len(imported) == 1
            and 0 < len(rows) <= 2
            and "jmp" in rows[-1][2]
            and all("endbr" in row[2] for row in rows[:-1])
        ):
            listing.thunks[start] = next(iter(imported.values()))
        # A list of records in later versions, a mapping from address to text in earlier ones.
        strings = function.get("stringrefs") or ()
        texts = strings.values() if isinstance(strings, dict) else (row["string"] for row in strings)
        listing.strings += [(start, str(text)) for text in texts]
    return listing


def _import_name(reference: str) -> str:
    library, _, name = reference.rpartition("!")
    return ordinal_name(library, int(name[1:])) if name.startswith("#") else name
