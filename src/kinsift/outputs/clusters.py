"""Clusters as text, and their rules as one YARA file."""

from __future__ import annotations

from kinsift.analysis.discover.discovery import Discovery
from kinsift.outputs.text import printable

TRAITS_SHOWN = 5


def write_clusters(found: Discovery) -> None:
    lines = []
    for cluster in found.clusters:
        earlier = f" ({cluster.earlier} seen earlier)" if cluster.earlier else ""
        nearest = "" if cluster.nearest is None else f", nearest to {cluster.nearest}"
        lines.append(f"{cluster.id}: {cluster.size} samples{earlier}{nearest}")
        lines += [f"  {trait.share:4.0%} {trait.kind}: {trait.text}" for trait in cluster.evidence[:TRAITS_SHOWN]]
        if cluster.rule:
            lines.append(f"  draft rule: {cluster.rule.summary()}")
        elif cluster.no_rule:
            lines.append(f"  no rule: {cluster.no_rule}")
        lines += [f"  {'*' if member == cluster.representative else ' '} {member}" for member in cluster.members]
        lines.append("")
    pairs = zip(found.verdicts, found.membership, strict=True)
    for verdict in (verdict for verdict, id in pairs if id is None and verdict.verdict not in ("known", "ambiguous")):
        reason = "in no cluster" if verdict.verdict == "unknown" else verdict.reason
        lines.append(f"{verdict.verdict}: {verdict.id}: {reason}")
    for line in lines:
        print(printable(line))
