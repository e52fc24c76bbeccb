"""A Karton consumer. Like Karton's own YARA matcher, it sends each sample on with tags, which MWDB's reporter adds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from karton.core import Config, Karton, Task

from kinsift import __version__
from kinsift.analysis.collection import clusters
from kinsift.analysis.discover.discovery import clusters_of
from kinsift.analysis.service import Service
from kinsift.inputs.walk import File
from kinsift.model.verdicts import Verdict
from kinsift.outputs.text import describe_score, printable

KINDS = (
    "runnable",
    "dump",
    "archive",
    "script",
    "document",
    "html",
    "ascii",
    "misc",
)  # as karton-classifier tells them
MOST_TAGS = 20
COMMENT_LINES = 10


class Consumer(Karton):
    """Tags samples with their malware family or, if that is unknown, with their cluster."""

    identity = "karton.kinsift"
    version = __version__
    filters = [{"type": "sample", "stage": "recognized", "kind": kind} for kind in KINDS]  # noqa: RUF012

    def __init__(self, service: Service, config: Config) -> None:
        super().__init__(config=config)
        self.service = service

    def process(self, task: Task) -> None:
        sample = task.get_resource("sample")
        name, limit = printable(sample.name or "sample"), self.service.reading.limits.file_bytes
        if sample.size > limit:
            self.log.warning("%s is past the size limit of %d bytes", name, limit)
            return
        content = sample.content or b""
        verdicts = self.service.classify(File(name, content, len(content), given=True))
        ids = self._cluster_ids(verdicts)
        lines = [self._described(verdict, ids) for verdict in verdicts[:COMMENT_LINES]]
        for line in lines:
            self.log.info("%s", line)
        if tags := tags_of(verdicts, ids):
            payload = {"sample": sample, "tags": tags, "comments": ["\n".join(["kinsift:", *lines])]}
            self.send_task(Task({"type": "sample", "stage": "analyzed"}, payload=payload))

    def _cluster_ids(self, verdicts: Sequence[Verdict]) -> dict[str, str]:
        """A sample cannot be tagged once its task is done, so a lone one gets the id that its cluster will have."""
        unknown = [verdict.sha256 for verdict in verdicts if verdict.verdict == "unknown" and verdict.sha256]
        if not unknown:
            return {}
        self.service.group()
        collection = self.service.current().collection
        ids = clusters_of(collection, unknown)
        return {sha256: ids.get(sha256) or clusters.reserve_id(collection.database, sha256) for sha256 in unknown}

    def _described(self, verdict: Verdict, ids: Mapping[str, str]) -> str:
        parts = [f"{verdict.id}: {verdict.verdict}", verdict.reason]
        if verdict.score is not None:
            parts.append(describe_score(verdict.nearest, verdict.score))
        if id := ids.get(verdict.sha256 or ""):
            merged = clusters.aliases(self.service.current().collection.database, id)
            parts.append(f"cluster {id}" + (f", which took over {', '.join(merged)}" if merged else ""))
        return printable("; ".join(filter(None, parts)))


def tags_of(verdicts: Sequence[Verdict], cluster_ids: Mapping[str, str]) -> list[str]:
    """The file's own family, or verdict and cluster, and then its members' families and clusters."""
    own, held = [], []
    for verdict in verdicts:
        cluster = cluster_ids.get(verdict.sha256 or "")
        names = [str(verdict.family)] if verdict.verdict == "known" else [f"cluster:{cluster}"] if cluster else []
        if verdict.parent is not None:
            held += [f"contains:{name}" for name in names]
        elif verdict.verdict in ("ambiguous", "unknown", "opaque"):
            own += [verdict.verdict, *names]
        else:
            own += names
    held.sort(key=lambda tag: tag.startswith("contains:cluster:"))
    # MWDB keeps tags in lower case.
    return list(dict.fromkeys(f"kinsift:{printable(tag).lower()}" for tag in own + held))[:MOST_TAGS]
