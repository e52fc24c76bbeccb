"""OpenCTI's own importer takes the bundle. Its server is a stand-in that records what it is asked to create."""

import json
import re
from collections import defaultdict

import pytest
from running import records

import kinsift as library

pycti = pytest.importorskip("pycti", reason="pycti is OpenCTI's importer")


class RecordingClient(pycti.OpenCTIApiClient):
    def __init__(self):
        super().__init__("http://127.0.0.1", "token", log_level="error", perform_health_check=False)
        self.created = defaultdict(list)

    def query(self, query, variables=None, *_, **__):
        kind, field = re.search(r"(query|mutation)[^{]*\{\s*(\w+)", query).groups()
        if field == "vocabularyCategories":
            return {"data": {field: []}}
        if kind == "query":
            return {"data": {field: {"edges": [], "pageInfo": {"hasNextPage": False, "endCursor": None}}}}
        given = variables.get("input", variables)
        self.created[field].append(given)
        made = {"id": given.get("stix_id") or "made", "entity_type": field, "standard_id": "", "parent_types": []}
        return {"data": {field: made | {"value": given.get("value"), "name": given.get("name")}}}


def test_opencti_keeps_every_analysis_apart(world, model):
    lines = records("discover", model, world / "train", world / "unseen", world / "absent")
    lines[0] |= {"parent": "a.zip", "submitted_sha256": "0" * 64}
    client = RecordingClient()
    client.stix2.import_bundle_from_json(json.dumps(library.stix_bundle(lines)))
    analyses = client.created["malwareAnalysisAdd"]
    assert len(analyses) == len(lines) == 29
    assert len(set(map(pycti.MalwareAnalysis.generate_id_from_data, analyses))) == 29
    assert len({each["analysisSample"] for each in analyses}) == 29
    assert len(set(map(pycti.Note.generate_id_from_data, client.created["noteAdd"]))) == 29
    counts = [len(client.created[name]) for name in ("stixCyberObservableAdd", "groupingAdd", "indicatorAdd")]
    assert counts == [30, 3, 3]
    assert [each["relationship_type"] for each in client.created["stixRefRelationshipAdd"]] == ["contains"]
