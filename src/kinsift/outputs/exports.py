"""Verdicts for threat-intelligence platforms: a MISP event or a STIX 2.1 bundle."""

from __future__ import annotations

import json
import os
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kinsift import __version__
from kinsift._util.entry_points import load_plugin
from kinsift.outputs.records import FORMATS, Record, write_records
from kinsift.outputs.text import describe_score, printable

if TYPE_CHECKING:
    from kinsift.analysis.collection.exported_tags import ExportedTags

_OWN_NAMESPACE = uuid.UUID("5d0c7f0e-6a57-4b0c-9d53-3c1f6b6b1a77")
_STIX_NAMESPACE = uuid.UUID("00abedb4-aa42-466c-9c01-fed23315a9b7")  # STIX 2.1, section 2.9
_MISP_FILE_TEMPLATE = {"template_uuid": "688c46fb-5edb-40a3-8273-1af7923e2215", "template_version": "25"}


def write_verdicts(
    records: Iterable[Record],
    format: str,
    columns: Sequence[str],
    table_columns: Sequence[str] | None = None,
    exported: ExportedTags | None = None,
) -> None:
    if format == "misp":
        print(json.dumps(_misp_event(_records(records), exported), indent=1))
    elif format == "stix":
        print(json.dumps(stix_bundle(records), indent=1))
    elif format in FORMATS:
        write_records(records, format, columns, table_columns)
    else:
        load_plugin("outputs", format)(records, sys.stdout)
    sys.stdout.flush()


def misp_event(verdicts: Iterable[Any], *, collection: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """An unpublished event for the user's own organisation. The same samples give the same UUIDs, so it updates.

    A `collection` remembers the tags, so that an update takes back those that no longer hold.
    """
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.exported_tags import ExportedTags

    exported = ExportedTags(Database(Path(collection), create=False)) if collection else None
    return _misp_event(_records(verdicts), exported)


def _misp_event(lines: list[Record], exported: ExportedTags | None) -> dict[str, Any]:
    """MISP drops a tag that is sent as deleted when it updates an event, but attaches it when it adds one.

    So only tags that this very event has been exported with are sent as deleted.
    """
    records, now = _distinct(lines), datetime.now(UTC)
    event, stamp = uuid.uuid5(_OWN_NAMESPACE, " ".join(sorted(records))), str(int(now.timestamp()))
    is_rescan = all("was" in record for record in lines)
    if exported and is_rescan and (earlier := exported.event_with(records)):
        event = uuid.UUID(earlier)
    sent = exported.of_event(str(event)) if exported else {}
    attributes, tagged = [], []

    def add(key: str, category: str, type: str, value: str, comment: str, tags: list[dict[str, Any]]) -> None:
        attributes.append(
            {"uuid": str(uuid.uuid5(event, key)), "category": category, "type": type, "value": value}
            | {"comment": comment, "to_ids": False, "distribution": "5", "timestamp": stamp, "Tag": tags}
        )

    for key, record in records.items():
        names = [_tag(name, record[name]) for name in ("verdict", "family", "cluster") if record.get(name) is not None]
        tagged += [(key, name) for name in names]
        tags: list[dict[str, Any]] = [{"name": name} for name in names]
        tags += [{"name": name, "deleted": True} for name in _outdated(sent.get(key, []), names, record)]
        if record["sha256"]:
            add(key, "Payload delivery", "sha256", record["sha256"], _comment(record), tags)
        else:
            add(key, "Other", "text", printable(record["id"]), _comment(record), tags)
        if rule := record.get("rule"):
            cluster = {"name": _tag("cluster", record["cluster"])}
            add(f"rule {key}", "Payload installation", "yara", rule["text"], "draft", [cluster])
    if exported:
        exported.add(str(event), tagged)
    objects = [_misp_holder(event, stamp, holder, members) for holder, members in _holdings(lines).items()]
    info = f"kinsift verdicts on {max(len(records), len(sent))} samples"
    return {
        "Event": {"uuid": str(event), "info": info, "published": False}
        | {"date": now.date().isoformat(), "timestamp": stamp, "publish_timestamp": "0"}
        | {"threat_level_id": "4", "analysis": "0", "distribution": "0", "Attribute": attributes}
        | ({"Object": objects} if objects else {})
    }


def _tag(name: str, value: Any) -> str:
    """A quotation mark would end a machine tag's value."""
    return f'kinsift:{name}="{printable(str(value)).replace(chr(34), chr(39))}"'


def _outdated(sent: list[str], present: list[str], record: Record) -> list[str]:
    """`classify` does not say which cluster an unknown sample is in, so that tag may still hold."""
    keeps_cluster = "cluster" not in record and record["verdict"] == "unknown"
    return [tag for tag in sent if tag not in present and not (keeps_cluster and tag.startswith("kinsift:cluster="))]


def _misp_holder(event: uuid.UUID, stamp: str, sha256: str, members: list[str]) -> dict[str, Any]:
    """Only an object can refer to attributes, so a file with members is a file object too."""

    def head(key: str) -> dict[str, str]:
        return {"uuid": str(uuid.uuid5(event, key)), "timestamp": stamp}

    own = head(f"holder {sha256}")
    hashed = head(f"hash of {sha256}") | {"category": "Payload delivery", "type": "sha256", "value": sha256}
    references = [
        head(f"{sha256} contains {member}")
        | {"object_uuid": own["uuid"], "referenced_uuid": head(member)["uuid"], "relationship_type": "contains"}
        for member in members
    ]
    return (
        own
        | {"name": "file", "meta-category": "file", "description": "A file with members.", "distribution": "5"}
        | _MISP_FILE_TEMPLATE
        | {"Attribute": [hashed | {"object_relation": "sha256", "to_ids": False, "distribution": "5"}]}
        | {"ObjectReference": references}
    )


def stix_bundle(verdicts: Iterable[Any]) -> dict[str, Any]:
    """A file and a malware-analysis per sample. A family says nothing of harm, so `result` is always unknown."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    objects: list[dict[str, Any]] = []
    clusters: dict[str, list[str]] = {}

    def add(type: str, **properties: Any) -> str:
        head = {"type": type, "spec_version": "2.1", "id": f"{type}--{uuid.uuid4()}", "created": now, "modified": now}
        objects.append(head | properties)
        return head["id"]

    lines = _records(verdicts)
    records, holdings = _distinct(lines), _holdings(lines)
    files = {key: _stix_file(record["sha256"], record["id"], record.get("size")) for key, record in records.items()}
    files = {holder: _stix_file(holder) for holder in holdings} | files
    for holder, members in holdings.items():
        files[holder]["contains_refs"] = [files[member]["id"] for member in members]
    objects += files.values()
    for key, record in records.items():
        file, family = files[key]["id"], record["family"]
        labels = [record["verdict"]] if family is None else [record["verdict"], printable(str(family))]
        # OpenCTI refuses an analysis without a name, and merges those of one product, name and time.
        name = f"{labels[-1]} {record['sha256'] or file}"
        tool = {"product": "kinsift", "version": __version__, "labels": labels}
        analysis = add("malware-analysis", result="unknown", result_name=name, submitted=now, sample_ref=file, **tool)
        add("note", content=_comment(record), object_refs=[analysis])
        if record.get("cluster"):
            clusters.setdefault(record["cluster"], []).append(file)
        if rule := record.get("rule"):
            about = {"name": f"kinsift cluster {record['cluster']}", "description": "A draft rule."}
            add("indicator", pattern=rule["text"], pattern_type="yara", valid_from=now, **about)
    for name, members in clusters.items():
        add("grouping", name=f"kinsift cluster {name}", context="malware-analysis", object_refs=members)
    return {"type": "bundle", "id": f"bundle--{uuid.uuid4()}"} | ({"objects": objects} if objects else {})


def _stix_file(sha256: str | None, name: str = "", size: int | None = None) -> dict[str, Any]:
    """Known by its SHA-256 alone: another hash or its name would change its id."""
    identity = {"hashes": {"SHA-256": sha256}} if sha256 else {"name": printable(name)}
    canonical = json.dumps(identity, separators=(",", ":"), ensure_ascii=False)
    head = {"type": "file", "spec_version": "2.1", "id": f"file--{uuid.uuid5(_STIX_NAMESPACE, canonical)}"}
    return head | identity | ({} if size is None else {"size": size})


def _records(verdicts: Iterable[Any]) -> list[Record]:
    return [verdict if isinstance(verdict, Mapping) else verdict.record() for verdict in verdicts]


def _key(record: Record) -> str:
    return record["sha256"] or record["id"]


def _distinct(lines: list[Record]) -> dict[str, Record]:
    """One record per sample: both formats refuse a file twice."""
    records: dict[str, Record] = {}
    for record in lines:
        if _key(record) not in records or record.get("representative"):
            records[_key(record)] = record
    return records


def _holdings(lines: list[Record]) -> dict[str, list[str]]:
    """By SHA-256, each holder's members. A plain archive has no line, so its members go to what holds it in turn."""
    hashes: dict[tuple[str, str], str] = {}
    members: dict[str, dict[str, None]] = {}
    for record in lines:
        submitted, holder = record.get("submitted_sha256") or "", record.get("parent") or ""
        if submitted:
            while holder and (submitted, holder) not in hashes:
                holder = holder.rpartition("!")[0]
            if (sha256 := hashes.get((submitted, holder), submitted)) != record["sha256"]:
                members.setdefault(sha256, {})[_key(record)] = None
        if record["sha256"]:
            hashes[submitted or record["sha256"], record["id"]] = record["sha256"]
    return {holder: list(keys) for holder, keys in members.items()}


def _comment(record: Record) -> str:
    score = None if record["score"] is None else describe_score(record["nearest"], record["score"])
    return printable("; ".join(filter(None, [f"{record['id']}: {record['verdict']}", score, record["reason"]])))
