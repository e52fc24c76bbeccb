# Import the labels of `kinsift functions PROGRAM --format jsonl` as functions' comments and tags.
# @category kinsift
# @runtime PyGhidra

from __future__ import annotations

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ghidra.ghidra_builtins import askFile, currentProgram, println

MARK = "kinsift: "
PAGE = 0x1000


def read_labels(path: str) -> dict[int, dict[str, str]]:
    data = Path(path).read_bytes()
    text = data.decode(json.detect_encoding(data))  # PowerShell redirects to UTF-16
    labels = [json.loads(line) for line in text.splitlines() if line.strip()]
    return {int(label["address"], 16): label for label in labels}


def shift_between(addresses: list[int], starts: set[int]) -> int:
    """The program may be loaded at another base, a whole number of pages away. Most functions must then meet."""
    by_offset = defaultdict(list)
    for start in starts:
        by_offset[start % PAGE].append(start)
    voters = addresses[:: len(addresses) // 500 + 1]
    votes = Counter(start - address for address in voters for start in by_offset[address % PAGE])
    shift = max(votes, key=lambda shift: (votes[shift], -abs(shift)), default=0)
    if 2 * votes[shift] <= len(voters):
        raise ValueError("The labels do not fit: they are of another file, or the analysis has not run yet.")
    return shift


def with_label(comment: str | None, label: dict[str, str]) -> str:
    """What the analyst has written stays, and the line of an earlier import goes."""
    kept = [line for line in (comment or "").splitlines() if not line.startswith(MARK)]
    return "\n".join([*kept, MARK + label["comment"]])


def main() -> None:
    labels = read_labels(str(askFile("The labels of kinsift functions", "Import").getAbsolutePath()))
    listed = currentProgram.getFunctionManager().getFunctions(True)
    functions = {int(function.getEntryPoint().getOffset()) % 2**64: function for function in listed}
    shift = shift_between(list(labels), set(functions))
    met = [(functions[address + shift], label) for address, label in labels.items() if address + shift in functions]
    for function, label in met:
        function.setRepeatableComment(with_label(function.getRepeatableComment(), label))
        for tag in [str(tag.getName()) for tag in function.getTags()]:
            if tag.startswith(MARK):
                function.removeTag(tag)
        function.addTag(MARK + label["whose"])
    println(f"{MARK}labelled {len(met)} of {len(labels)} functions")


main()
