"""What the served page asks for, apart from HTTP."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import Any, Literal

from kinsift.analysis.collection import browsing, clusters
from kinsift.analysis.collection.collection import Collection, Remembered
from kinsift.analysis.collection.database import Database, storable
from kinsift.analysis.collection.forgetting import forget
from kinsift.analysis.collection.ledger import collection_beside
from kinsift.analysis.collection_file import CollectionFile
from kinsift.analysis.comparison import Side, compare
from kinsift.analysis.discover.description import SAMPLE, describe, keep_rules, kept_rule, traits_of
from kinsift.analysis.discover.discovery import remember_judged
from kinsift.analysis.discover.files import files_at_hand
from kinsift.analysis.discover.rules import draft_rules
from kinsift.analysis.review import map_of
from kinsift.analysis.service import Refusal, Service
from kinsift.analysis.similar import Search
from kinsift.analysis.status import status
from kinsift.inputs.walk import File
from kinsift.model.verdicts import judge
from kinsift.outputs.report import data
from kinsift.server.editing import Editor

View = Literal["batch", "collection"]
CLUSTERS = 1000
SIGHTINGS = 10
# Of the dropped samples that are held in memory, when there is no collection to write to.
HELD_BYTES = 512 << 20
HELD_SAMPLES = 100_000


class Workbench:
    """The batch is what has been dropped on the page. It goes to the service's collection, which may be in memory.

    In that case the collection that is browsed is the one beside the model, and it is only read.
    """

    def __init__(self, service: Service, edit: bool = False) -> None:
        self.service = service
        self._browsed = service.collection_file or CollectionFile(collection_beside(service.path))
        self._editor = Editor(service.path) if edit else None

    @property
    def _written(self) -> Database:
        return self.service.current().collection.database

    def state(self) -> dict[str, Any]:
        loaded, path = self.service.latest(), self._browsed.path
        return data.inert(
            {
                "model": data.model_data(loaded.model, self.service.path.name, loaded.written),
                "stale": self.service.reload_error,
                "collection": {"name": path.name, "exists": path.exists(), "written": self.service.remembers},
                "edit": self._editor is not None,
                "fault": self.service.collection_fault(),
            }
        )

    def explain(self, file: File, password: str) -> Generator[dict[str, Any], None, None]:
        loaded = self.service.current()
        for judged in judge(loaded.model, self.service.batches(loaded.model, file, password)):
            keys = remember_judged(loaded.collection, judged)
            if not self.service.remembers:
                self._make_room()
            for key, explanation in zip(keys, loaded.explainer.explanations(judged), strict=True):
                yield data.sample_data(explanation) | {"key": key, "model": loaded.collection.model_digest}

    def overview(self, keys: list[str]) -> dict[str, Any]:
        """The dropped samples' latest verdicts, clusters and places on the map."""
        self.service.group()
        collection = self._collection("batch")
        numbers, placed, embeddings = collection.numbers_of(keys).values(), [], []
        for samples, x in collection.in_parts(numbers):
            placed += [sample.key for sample in samples]
            embeddings.append(collection.model.recognizer.embed(x))
        points, known_rows = map_of(collection.model, embeddings)
        samples = collection.samples(numbers)
        found = browsing.latest_clusters(collection, CLUSTERS, [each.cluster for each in samples if each.cluster])
        return {
            "samples": {each.key: data.remembered_data(each) for each in samples},
            "places": dict(zip(placed, data.places(points), strict=False)),
            "known": data.known_points(collection.model, points[len(placed) :], known_rows),
            "clusters": [{"id": id, "size": size} for id, size in sorted(found, key=lambda pair: -pair[1])],
        }

    def samples(self, asked: browsing.Asked) -> dict[str, Any]:
        listing = browsing.browse(self._collection("collection"), asked)
        return vars(listing) | {"samples": list(map(data.remembered_data, listing.samples))}

    def status(self) -> dict[str, Any]:
        if self.service.remembers:
            self.service.group()
        collection = self._collection("collection")
        found = [{"id": id, "size": size} for id, size in browsing.latest_clusters(collection, CLUSTERS)]
        return data.inert(status(collection).record() | {"clusters": found})

    def sample(self, view: View, key: str) -> dict[str, Any]:
        collection, sample = self._find(key, view)
        similar = Search(collection).of_hash(sample.key).matches if sample.featurizer else []
        arrivals = browsing.sightings(collection, sample.key, SIGHTINGS)
        return data.inert({"sightings": arrivals, "similar": list(map(data.match_data, similar))})

    def compare(self, first: str, second: str) -> dict[str, Any]:
        return data.comparison_data(compare(self.service.model, self._side(first), self._side(second)))

    def cluster(self, view: View, id: str) -> dict[str, Any]:
        collection = self._collection(view)
        id = clusters.current_id(collection.database, id)
        members = collection.samples(clusters.members(collection.database, id, SAMPLE))
        found, traits = describe(collection, {id: {each.key: [each.verdict.id] for each in members}})
        if not found:
            raise Refusal("its members were read for a model with other features")
        rule = kept_rule(collection, id)
        if rule is None and collection.model.input_kind.has_files:
            files = files_at_hand(collection.model, [], [], self.service.reading)
            rules = draft_rules(traits, lambda: files({}))
            rule = rules.get(id)
            if collection.database is self._written:
                keep_rules(collection, rules)
        return data.cluster_data(replace(found[0], rule=rule)) | {"earlier": 0}

    def preview(self, view: View, id: str, family: str) -> dict[str, Any]:
        return data.inert(vars(self._editing().preview(self._collection(view).database, id, family)))

    def name(self, view: View, id: str, family: str, previewed: str) -> dict[str, Any]:
        source = self._collection(view).database
        return data.inert(vars(self._editing().name(source, id, family, previewed, self._written)))

    def undo(self, receipt: str) -> dict[str, Any]:
        self._editing().undo(receipt, self._written)
        return {}

    def _editing(self) -> Editor:
        if not self._editor:
            raise Refusal("the service changes its model only when it is started with --edit")
        return self._editor

    def _collection(self, view: View) -> Collection:
        collection = self.service.current().collection
        if view == "batch" or self.service.remembers:
            return collection
        return Collection(collection.model, self._browsed.database())

    def _find(self, key: str, view: View = "batch") -> tuple[Collection, Remembered]:
        browsable = self._browsed.path.exists()
        for collection in map(self._collection, [view, "collection"] if browsable else [view]):
            for sample in collection.samples(collection.numbers_of([storable(key) or ""]).values()):
                return collection, sample
        raise Refusal("this sample is no longer remembered")

    def _side(self, key: str) -> Side:
        collection, sample = self._find(key)
        suited, x = collection.with_vectors([sample.number])
        if not suited:
            raise Refusal(f"{sample.verdict.id} has no features that this model can compare")
        return Side(x, traits_of(collection, [sample.number]).get(sample.number))

    def _make_room(self) -> None:
        ((count, weight),) = self._written.query("SELECT count(*), total(weight) FROM samples")
        if count > HELD_SAMPLES or weight > HELD_BYTES:
            forget(self._written, self._written.column("SELECT number FROM samples ORDER BY 1 LIMIT ?", count // 4))
