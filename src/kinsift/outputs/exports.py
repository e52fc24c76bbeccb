"""Verdicts for threat-intelligence platforms: a MISP event or a STIX 2.1 bundle."""

from __future__ import annotations

import json
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from kinsift import __version__
from kinsift._util.entry_points import load_plugin
from kinsift.outputs.records import FORMATS, Record, write_records
from kinsift.outputs.text import printable

_OWN_NAMESPACE = uuid.UUID("5d0c7f0e-6a57-4b0c-9d53-3c1f6b6b1a77")
_STIX_NAMESPACE = uuid.UUID("00abedb4-aa42-466c-9c01-fed23315a9b7")  # STIX 2.1, section 2.9


def write_verdicts(
    records: Iterable[Record], format: str, columns: Sequence[str], table_columns: Sequence[str] | None = None
) -> None:
    if format in ("misp", "stix"):
        print(json.dumps((misp_event if format == "misp" else stix_bundle)(records), indent=1))
    elif format in FORMATS:
        write_records(records, format, columns, table_columns)
    else:
        load_plugin("outputs", format)(records, sys.stdout)


def misp_event(verdicts: Iterable[Any]) -> dict[str, Any]:
    """An unpublished event for the user's own organisation. The same samples give the same UUIDs, so it updates."""
    records, now = _distinct(verdicts), datetime.now(UTC)
    event, stamp = uuid.uuid5(_OWN_NAMESPACE, " ".join(sorted(records))), str(int(now.timestamp()))
    attributes = []

    def add(key: str, category: str, type: str, value: str, comment: str, tags: dict[str, Any]) -> None:
        # A quotation mark would end a machine tag's value.
        names = [f'kinsift:{tag}="{printable(str(text)).replace(chr(34), chr(39))}"' for tag, text in tags.items()]
        attributes.append(
            {"uuid": str(uuid.uuid5(event, key)), "category": category, "type": type, "value": value}
            | {"comment": comment, "to_ids": False, "distribution": "5", "timestamp": stamp}
            | {"Tag": [{"name": name} for name in names]}
        )

    for key, record in records.items():
        tags = {name: record[name] for name in ("verdict", "family", "cluster") if record.get(name) is not None}
        if record["sha256"]:
            add(key, "Payload delivery", "sha256", record["sha256"], _comment(record), tags)
        else:
            add(key, "Other", "text", printable(record["id"]), _comment(record), tags)
        if rule := record.get("rule"):
            add(f"rule {key}", "Payload installation", "yara", rule["text"], "draft", {"cluster": record["cluster"]})
    return {
        "Event": {"uuid": str(event), "info": f"kinsift verdicts on {len(records)} samples", "published": False}
        | {"date": now.date().isoformat(), "timestamp": stamp, "publish_timestamp": "0"}
        | {"threat_level_id": "4", "analysis": "0", "distribution": "0", "Attribute": attributes}
    }


def stix_bundle(verdicts: Iterable[Any]) -> dict[str, Any]:
    """A file and a malware-analysis per sample. A family says nothing of harm, so `result` is always unknown."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    objects: list[dict[str, Any]] = []
    clusters: dict[str, list[str]] = {}

    def add(type: str, **properties: Any) -> str:
        head = {"type": type, "spec_version": "2.1", "id": f"{type}--{uuid.uuid4()}", "created": now, "modified": now}
        objects.append(head | properties)
        return head["id"]

    for record in _distinct(verdicts).values():
        identity = {"hashes": {"SHA-256": record["sha256"]}} if record["sha256"] else {"name": printable(record["id"])}
        canonical = json.dumps(identity, separators=(",", ":"), ensure_ascii=False)
        file = f"file--{uuid.uuid5(_STIX_NAMESPACE, canonical)}"
        objects.append({"type": "file", "spec_version": "2.1", "id": file} | identity)
        named = {} if record["family"] is None else {"result_name": printable(str(record["family"]))}
        tool = {"product": "kinsift", "version": __version__, "labels": [record["verdict"]]}
        analysis = add("malware-analysis", result="unknown", sample_ref=file, **tool, **named)
        add("note", content=_comment(record), object_refs=[analysis])
        if record.get("cluster"):
            clusters.setdefault(record["cluster"], []).append(file)
        if rule := record.get("rule"):
            about = {"name": f"kinsift cluster {record['cluster']}", "description": "A draft rule."}
            add("indicator", pattern=rule["text"], pattern_type="yara", valid_from=now, **about)
    for name, files in clusters.items():
        add("grouping", name=f"kinsift cluster {name}", context="malware-analysis", object_refs=files)
    return {"type": "bundle", "id": f"bundle--{uuid.uuid4()}"} | ({"objects": objects} if objects else {})


def _distinct(verdicts: Iterable[Any]) -> dict[str, Record]:
    """One record per sample, from verdicts or their records: both formats refuse a file twice."""
    records: dict[str, Record] = {}
    for verdict in verdicts:
        record = verdict if isinstance(verdict, Mapping) else verdict.record()
        key = record["sha256"] or record["id"]
        if key not in records or record.get("representative"):
            records[key] = record
    return records


def _comment(record: Record) -> str:
    score = None if record["score"] is None else f"nearest {record['nearest']}, score {record['score']:.3f}"
    return printable("; ".join(filter(None, [f"{record['id']}: {record['verdict']}", score, record["reason"]])))
