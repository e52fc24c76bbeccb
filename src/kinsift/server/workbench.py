"""What the served page asks for, apart from HTTP. `page` is the id of the open page that asks."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, Literal

from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.browsing import Asked, Browser
from kinsift.analysis.collection.collection import Collection, Remembered
from kinsift.analysis.collection.database import LIST, Database, listed, storable
from kinsift.analysis.collection.ledger import collection_beside
from kinsift.analysis.collection_file import CollectionFile
from kinsift.analysis.comparison import Side, compare
from kinsift.analysis.discover.cluster_rules import keep_rules, kept_rule, with_rules
from kinsift.analysis.discover.description import SAMPLE, describe, traits_of
from kinsift.analysis.discover.discovery import remember_judged
from kinsift.analysis.discover.grouping import group_pending
from kinsift.analysis.rejudging import Rejudging, latest_samples
from kinsift.analysis.rescan import rescan
from kinsift.analysis.review import holders_in, map_of, origins_of
from kinsift.analysis.rules.files import FilesAtHand
from kinsift.analysis.service import Refusal, Service
from kinsift.analysis.similar import Search
from kinsift.analysis.status import status
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.verdicts import judge
from kinsift.outputs.report import data
from kinsift.server.desks import Desks
from kinsift.server.editing import Editor
from kinsift.server.families import Families
from kinsift.server.wording import without_options

View = Literal["batch", "collection"]
CLUSTERS = 1000
SIGHTINGS = 10
REJUDGED = 250  # of the latest samples, and again of the enrolled ones: the first listing waits for them
LINKS = 500  # from a sample to its holders, and again to its members


class Workbench:
    """The batch is what has been dropped on one page. It goes to the service's collection, or else to the page's desk.

    In that case the collection that is browsed is the one beside the model, and it is only read.
    """

    def __init__(self, service: Service, edit: bool = False) -> None:
        self.service, self.desks, self.families = service, Desks(), Families(service)
        self._file = service.collection_file or CollectionFile(collection_beside(service.path))
        self._editor = Editor(service.path) if edit else None
        self._rejudging = Rejudging()
        self._named: set[int] = set()  # the samples of the browsed collection that a naming may have touched

    def state(self, page: str) -> dict[str, Any]:
        self.desks.keep(page)
        loaded, file = self.service.latest(), self._file
        return data.inert(
            {
                "model": data.model_data(loaded.model, self.service.path.name, loaded.written),
                "stale": self.service.reload_error,
                "collection": {"name": file.path.name, "revision": file.revision(), "written": self.service.remembers},
                "fault": self.service.collection_fault(),
                "knowsCode": isinstance(loaded.model.recognizer, MatchesTokens),
                "edit": self._editor is not None,
            }
        )

    def explain(self, page: str, file: File, passwords: Sequence[str]) -> Generator[dict[str, Any], None, None]:
        loaded = self.service.current()
        collection = loaded.collection if self.service.remembers else self.desks.collection(page, loaded.model)
        found: set[str | None] = set()
        submitted: set[str | None] = set()
        for judged in judge(loaded.model, self.service.batches(loaded.model, file, passwords)):
            keys, holder_of = remember_judged(collection, judged), holders_in(judged)
            found.update(keys)
            submitted.update(origin.submitted.sha256 for origin in origins_of(judged))
            self.desks.make_room()
            for key, explanation in zip(keys, loaded.explainer.explanations(judged), strict=True):
                facts = {"key": key, "model": collection.model_digest}
                yield _worded(data.sample_data(explanation, holder_of) | facts)
        if passwords:
            _forget_past_errors(collection.database, submitted, found)

    def overview(self, page: str, keys: list[str], with_map: bool) -> dict[str, Any]:
        """Today's verdicts on the dropped samples, their clusters and their places on the map."""
        collection = self._collection(page, "batch")
        numbers = list(collection.numbers_of(keys).values())
        # After a change from outside the collection keeps its verdicts, so that `kinsift rescan` lists every change.
        if not self.service.remembers or (self._editor and self._editor.outcome == collection.model_digest):
            sql = f"SELECT number FROM samples WHERE number IN {LIST} AND model != ?"
            rescan(collection, collection.database.column(sql, listed(numbers), collection.model_digest))
        group_pending(collection)
        browser = Browser(collection, self._rejudging.of(collection, numbers) if self.service.remembers else {})
        samples = browser.samples(numbers)
        sizes = browser.clusters(CLUSTERS, [each.cluster for each in samples if each.cluster])
        return {
            "samples": {each.key: _worded(data.judgement_data(each)) for each in samples},
            "clusters": [{"id": id, "size": size} for id, size in sorted(sizes, key=lambda pair: -pair[1])],
            "map": _map(collection, numbers) if with_map else None,
        }

    def samples(self, asked: Asked) -> dict[str, Any]:
        browser = self._browser()
        listing = browser.listing(asked)
        chosen = listing.chosen and _row(browser, listing.chosen)
        return vars(listing) | {"samples": [_row(browser, each) for each in listing.samples], "chosen": chosen}

    def status(self) -> dict[str, Any]:
        if self.service.remembers:
            self.service.group()
        browser = self._browser()
        found = [{"id": id, "size": size} for id, size in browser.clusters(CLUSTERS)]
        facts = {"clusters": found, "submitted": browser.count_submitted(), "rejudged": len(browser.rejudged)}
        return data.inert(status(browser.collection).record() | facts)

    def sample(self, page: str, view: View, key: str) -> dict[str, Any]:
        collection, sample = self._find(page, view, key)
        is_on_desk = collection.database.path is None
        browser = Browser(collection) if is_on_desk else self._browser()
        similar = Search(collection).of_hash(sample.key).matches if sample.featurizer else []
        today = {each.key: each for each in browser.rejudged.values()}
        about = {
            "sightings": browser.sightings(sample.key, SIGHTINGS),
            "similar": [data.match_data(match, today.get(match.key or "")) for match in similar],
        }
        if view == "batch":
            return data.inert(about)
        holders, members = (
            [[data.inert(name), _row(browser, each)] for name, each in links(sample, LINKS)]
            for links in (browser.holders, browser.members)
        )
        return data.inert(about) | {"holders": holders, "members": members}

    def compare(self, page: str, first: str, second: str) -> dict[str, Any]:
        return data.comparison_data(compare(self.service.model, self._side(page, first), self._side(page, second)))

    def cluster(self, page: str, view: View, id: str) -> dict[str, Any]:
        collection = self._collection(page, view)
        id = clusters.current_id(collection.database, id)
        members = collection.samples(clusters.members(collection.database, id, SAMPLE))
        found = describe(collection, {id: {each.key: [each.verdict.id] for each in members}})
        if not found:
            raise Refusal("its members were read for a model with other features")
        found = [replace(found[0], rule=kept_rule(collection, id))]
        if found[0].rule is None and collection.model.input_kind.has_files:
            found = with_rules(collection, found, FilesAtHand(self.service.reading))
            if view == "batch" or self.service.remembers:
                keep_rules(collection, found)
        described = data.cluster_data(found[0])
        return described | {"check": described["check"] and without_options(described["check"])}

    def family(self, place: int, digest: str, with_rule: bool) -> dict[str, Any]:
        remembered = self._collection("", "collection") if self._file.path.exists() else None
        return self.families.family(place, digest, with_rule, remembered)

    def preview(self, page: str, view: View, id: str, family: str) -> dict[str, Any]:
        return data.inert(vars(self._editing().preview(self._collection(page, view).database, id, family)))

    def name(self, page: str, view: View, id: str, family: str, previewed: str) -> dict[str, Any]:
        editor, source = self._editing(), self._collection(page, view).database
        named = editor.name(source, id, family, previewed, self._collection(page, "batch").database)
        if view == "collection" and not self.service.remembers:
            self._named = self._named | set(named.touched)
        return data.inert({"lines": named.lines, "receipt": named.receipt})

    def undo(self, page: str, receipt: str) -> None:
        self._editing().undo(receipt, self._collection(page, "batch").database)

    def _editing(self) -> Editor:
        if not self._editor:
            raise Refusal("the service changes its model only when it is started with --edit")
        return self._editor

    def _collection(self, page: str, view: View) -> Collection:
        if self.service.remembers:
            return self.service.current().collection
        if view == "batch":
            return self.desks.collection(page, self.service.model)
        return Collection(self.service.model, self._file.database())

    def _browser(self) -> Browser:
        collection = self._collection("", "collection")
        enrolled = collection.numbers_of(collection.model.edits.enrolled).values()
        likely_changed = {*self._named, *sorted(enrolled)[-REJUDGED:], *latest_samples(collection, REJUDGED)}
        return Browser(collection, self._rejudging.of(collection, likely_changed))

    def _find(self, page: str, view: View, key: str) -> tuple[Collection, Remembered]:
        for place in (view, "collection") if self._file.path.exists() else (view,):
            collection = self._collection(page, place)
            for sample in collection.samples(collection.numbers_of([storable(key) or ""]).values()):
                return collection, sample
        raise Refusal("this sample is no longer remembered")

    def _side(self, page: str, key: str) -> Side:
        collection, sample = self._find(page, "batch", key)
        suited, x = collection.with_vectors([sample.number])
        if not suited:
            raise Refusal(f"{sample.verdict.id} has no features that this model can compare")
        return Side(x, traits_of(collection, [sample.number]).get(sample.number))


def _row(browser: Browser, sample: Remembered) -> dict[str, Any]:
    held = None if sample.verdict.contains is None else data.inert(vars(browser.held(sample)))
    return _worded(data.remembered_data(sample) | {"held": held})


def _worded(sample: dict[str, Any]) -> dict[str, Any]:
    reason = sample["reason"]
    return sample | {"reason": reason and without_options(reason), "locked": WRONG_PASSWORD in (reason or "")}


def _map(collection: Collection, numbers: list[int]) -> dict[str, Any]:
    placed, embeddings = [], []
    for samples, x in collection.in_parts(numbers):
        placed += [sample.key for sample in samples]
        embeddings.append(collection.model.recognizer.embed(x))
    points, known_rows = map_of(collection.model, embeddings)
    return {
        "places": dict(zip(placed, data.places(points), strict=False)),
        "known": data.known_points(collection.model, points[len(placed) :], known_rows),
    }


def _forget_past_errors(database: Database, submitted: set[str | None], found: set[str | None]) -> None:
    """An archive that has been opened has no line of its own, so nothing else replaces its error."""
    sql = f"""DELETE FROM samples WHERE verdict = 'error' AND key NOT IN {LIST} AND number IN (
        SELECT number FROM samples WHERE key IN {LIST}
        UNION SELECT sample FROM sightings WHERE submitted != '' AND submitted IN {LIST})"""
    hashes = listed(filter(None, submitted))
    database.change(sql, [(listed(filter(None, found)), hashes, hashes)])
