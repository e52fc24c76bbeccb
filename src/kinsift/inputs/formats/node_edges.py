"""The edges of one large graph, whose nodes are the rows of a table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from kinsift.errors import InputError
from kinsift.inputs.formats.text import open_text
from kinsift.inputs.walk import File

_CELL = re.compile(r'"([^"]*)"|([^\s,;]+)')


def read_node_edges(path: Path, ids: Sequence[str]) -> sparse.csr_array:
    """A line holds the ids of a source and a target. Lines before the first that names a node are a header."""
    nodes = pd.Index(ids)
    if not nodes.is_unique:
        raise InputError(f"two nodes have the id {nodes[nodes.duplicated()][0]!r}")
    with open_text(File(str(path), path, 0)) as text:
        lines = (_CELL.findall(line)[:2] for line in text if not line.lstrip().startswith(("#", "%")))
        names = np.array([[*map("".join, cells), ""][:2] for cells in lines if cells], object).reshape(-1, 2)
    ends = nodes.get_indexer(names.ravel()).reshape(-1, 2)
    if not (ends >= 0).any():
        raise InputError(f"{path} has no edge between nodes of the table: a line holds two values of its id column")
    first = int((ends >= 0).any(1).argmax())
    if len(strangers := names[first:][ends[first:] < 0]):
        raise InputError(f"{path} names the node {strangers[0][:40]!r}, which the table lacks")
    return sparse.csr_array((np.ones(len(ends) - first, np.float32), ends[first:].T), (len(ids),) * 2)
