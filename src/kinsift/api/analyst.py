"""The analyst's loop as methods of the estimator. Each loads what it needs when it is called."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from kinsift.errors import UnreadableInputWarning
from kinsift.inputs.options import ReadOptions
from kinsift.model import enroll as edits
from kinsift.model import verdicts
from kinsift.model.model import Model
from kinsift.samples import Batch

if TYPE_CHECKING:
    from kinsift.analysis.audit import Finding
    from kinsift.analysis.collection.collection import Collection, Remembered
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.discover.discovery import Discovery
    from kinsift.analysis.explain.evidence import Explanation
    from kinsift.analysis.family.portrait import Family
    from kinsift.analysis.rescan import Rescan
    from kinsift.analysis.review import Review
    from kinsift.analysis.rules.files import FilesAtHand
    from kinsift.analysis.similar import Similar
    from kinsift.analysis.status import Status

PathLike = str | os.PathLike[str]


def _paths(given: Sequence[PathLike] | PathLike) -> list[Path]:
    return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given))


class AnalystMixin:
    """X is what `predict` takes, with one result per entry, in order. It may also be one path to a file,
    folder, archive or table, which is read as the commands read it.

    `collection` is the file in which samples are remembered. Without one they are remembered as long as this object.
    """

    model_: Model

    if TYPE_CHECKING:

        def _given(self, X: Any, *, to_learn: bool = False) -> Any: ...
        def _adopt(self, model: Model) -> None: ...
        def _reading(self) -> ReadOptions: ...

    def classify(self, X: Any, *, collection: PathLike | None = None) -> list[verdicts.Verdict]:
        """A verdict for each sample, as `kinsift classify` gives. They are remembered only with a `collection`."""
        batches = self._batches(X)
        if collection is None:
            return list(verdicts.classify(self.model_, batches))
        from kinsift.analysis.discover.discovery import remembered_verdicts

        return list(remembered_verdicts(self._collection(collection, create=True), batches))

    def explain(self, X: Any, *, top: int = 8, pick: int | None = None) -> list[Explanation]:
        """Each sample's neighbours and evidence. With `pick`, only so many samples that sum up each family."""
        from kinsift.analysis.explain.explainer import Explainer, summing_up

        batches = self._batches(X)
        explanations = list(Explainer(self.model_, top).explain(batches))
        return summing_up(explanations, pick) if pick else explanations

    def discover(
        self,
        X: Any,
        *,
        collection: PathLike | None = None,
        ledger: PathLike | None = None,
        known: Sequence[PathLike] = (),
        clustering: str = "default",
    ) -> Discovery:
        """Remember the samples, and group the unknown ones with those remembered. `ledger` holds ids from 0.1."""
        from kinsift.analysis.discover.discovery import Discoverer

        batches = self._batches(X)
        discoverer = Discoverer(self.model_, clustering, self._database(collection, ledger, create=True))
        for judged in verdicts.judge(self.model_, batches):
            discoverer.add(judged)
        return discoverer.finish(self._files(X, known))

    def review(
        self,
        X: Any,
        *,
        collection: PathLike | None = None,
        ledger: PathLike | None = None,
        known: Sequence[PathLike] = (),
    ) -> Review:
        """Verdicts, explanations, clusters and a map: what `kinsift.write_report` draws."""
        from kinsift.analysis.review import review

        batches = self._batches(X)
        return review(self.model_, batches, self._database(collection, ledger, create=True), self._files(X, known))

    def family(
        self,
        name: Any,
        *,
        rule: bool = False,
        samples: Sequence[PathLike] | PathLike = (),
        known: Sequence[PathLike] | PathLike = (),
        collection: PathLike | None = None,
    ) -> Family:
        """Its variants, its unique code and whom it shares code with. `samples` say where its files lie now."""
        return self.families(name, rules=rule, samples=samples, known=known, collection=collection)[0]

    def families(
        self,
        *names: Any,
        rules: bool = False,
        samples: Sequence[PathLike] | PathLike = (),
        known: Sequence[PathLike] | PathLike = (),
        collection: PathLike | None = None,
    ) -> list[Family]:
        """As `family`, for several at once, or without names for all."""
        from kinsift.analysis.family.portrait import portraits
        from kinsift.analysis.rules.files import FilesAtHand

        files = FilesAtHand(self._fitted().fitted_reading(self._reading()), _paths(samples), _paths(known))
        return portraits(self.model_, names, files, self._collection(collection), with_rules=rules)

    def similar(self, X: Any, *, top: int = 10, collection: PathLike | None = None) -> list[Similar]:
        """Each sample's nearest among the model's and the remembered ones. X may also be a hash, or a list of them."""
        from kinsift.analysis.similar import Search, is_hash_or_name

        search = Search(self._collection(collection), top)
        texts = [X] if isinstance(X, str) else X
        if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
            return [
                found
                for text in texts
                for found in (
                    [search.of_hash(text)] if is_hash_or_name(text) else search.of_batches(self._batches(text))
                )
            ]
        return list(search.of_batches(self._batches(X)))

    def rescan(self, *, collection: PathLike | None = None, dry_run: bool = False) -> Rescan:
        """Judge the remembered samples again. The result lists those whose verdict or family has changed."""
        from kinsift.analysis.rescan import rescan

        return rescan(self._collection(collection), dry_run=dry_run)

    def status(self, *, collection: PathLike | None = None, days: int = 7) -> Status:
        """Verdicts over time, the clusters that grew in the last `days`, and warnings of drift."""
        from kinsift.analysis.status import status

        return status(self._collection(collection), days)

    def forget(self, *hashes: str, older_than: float | None = None, collection: PathLike | None = None) -> int:
        """Take these samples, or those not seen for so many days, out of the collection. Gives their number."""
        from kinsift.analysis.collection.forgetting import forget_chosen

        return forget_chosen(self._collection(collection), hashes, older_than).samples

    def audit(self) -> list[Finding]:
        """Training samples that look like another family, and families that look like aliases."""
        from kinsift.analysis.audit import audit

        return audit(self._fitted())

    def enroll(
        self,
        X: Any,
        family: Any,
        *,
        move: bool = False,
        initialisation: str | None = None,
        collection: PathLike | None = None,
    ) -> Self:
        """Add samples to a new or known family, and recalibrate. For a dry run, enrol into a `copy.copy`.

        X may also be the hash of a remembered sample, or a list of such.
        """
        from kinsift.analysis.discover.naming import is_hash, references_by_hash

        items = [X] if isinstance(X, str) else X
        hashes = list(filter(is_hash, items)) if isinstance(items, list | tuple) else []
        found = references_by_hash(self._collection(collection), hashes) if hashes else None
        if found and len(hashes) == len(items):
            return self._apply(edits.enroll_references(self.model_, found, family, move=move))
        batch = self._whole([item for item in items if item not in hashes] if hashes else X)
        return self._apply(
            edits.enroll(self.model_, batch, family, also=found, move=move, initialisation=initialisation)
        )

    def enroll_from(self, other: AnalystMixin | PathLike, *, move: bool = False) -> Self:
        """Take in the families and the goodware of another model, or of its file."""
        from kinsift.analysis.sharing import imported

        theirs = other._fitted() if isinstance(other, AnalystMixin) else Model.load(Path(other))
        return self._apply(imported(self._fitted(), theirs, move=move))

    def export(self, *families: Any) -> Self:
        """Another model, of these families alone or of all, that holds no path or file name."""
        from kinsift.analysis.sharing import exported

        model = exported(self._fitted(), families)
        twin = clone(self)
        twin._adopt(model)
        return twin

    def remembered(self, *, collection: PathLike | None = None) -> list[Remembered]:
        """Every sample of the collection, with its latest verdict."""
        return list(self._collection(collection).all_samples())

    def enroll_cluster(
        self, cluster: str, family: Any, *, move: bool = False, collection: PathLike | None = None
    ) -> Self:
        """Enrol all remembered members of the cluster with this id. Their files are not needed."""
        from kinsift.analysis.discover.naming import enroll_cluster

        return self._apply(enroll_cluster(self._collection(collection), cluster, family, move=move))

    def enroll_goodware(self, X: Any) -> Self:
        """Add samples of no family. What they hold then counts for no family."""
        batch = self._whole(X)
        return self._apply(edits.add_goodware(self.model_, batch))

    def remove(self, *families: Any) -> Self:
        return self._apply(edits.remove(self._fitted(), families))

    def remove_samples(self, *hashes_or_ids: str) -> Self:
        """Take single training samples out of the model."""
        return self._apply(edits.remove_samples(self._fitted(), hashes_or_ids))

    def rename(self, old: Any, new: Any) -> Self:
        return self._apply(edits.rename(self._fitted(), old, new))

    def merge(self, families: Sequence[Any], into: Any) -> Self:
        return self._apply(edits.merge(self._fitted(), families, into))

    def _apply(self, change: edits.Change) -> Self:
        self._adopt(change.after)
        return self

    def _fitted(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _whole(self, X: Any) -> Batch:
        if not isinstance(X, str | os.PathLike):
            return self._given(X, to_learn=True).batch
        from kinsift.inputs.batches import read_all
        from kinsift.inputs.companions import cautions
        from kinsift.inputs.training import failure_notes
        from kinsift.kinship.weighing import weight_of

        reading = self._fitted().fitted_reading(self._reading())
        batch = read_all([Path(X)], reading, kind=self.model_.kind, weigh=weight_of)
        for note in failure_notes(batch.failures) + cautions(batch.origins):
            warnings.warn(note, UnreadableInputWarning, stacklevel=3)
        return batch

    def _batches(self, X: Any) -> Any:
        if isinstance(X, str | os.PathLike):
            from kinsift.inputs.batches import read_batches

            return read_batches([Path(X)], self._fitted().fitted_reading(self._reading()), kind=self.model_.kind)
        given = self._given(X)
        if not given.batch.failures:
            return [given.batch]
        # One batch each, because a batch lists its failures last.
        samples, failures = {row: at for at, row in enumerate(given.rows.tolist())}, iter(given.batch.failures)
        return [
            given.batch.take([samples[row]]) if row in samples else Batch("program", [], [], [next(failures)])
            for row in range(given.count)
        ]

    def _collection(self, path: PathLike | None, create: bool = False) -> Collection:
        from kinsift.analysis.collection.collection import Collection

        return Collection(self._fitted(), self._database(path, None, create))

    def _database(self, path: PathLike | None, ledger: PathLike | None, create: bool) -> Database:
        from kinsift.analysis.collection.database import Database
        from kinsift.analysis.collection.ledger import collection_beside, take_over

        if ledger:
            database = Database(Path(path) if path else collection_beside(Path(ledger)))
            take_over(Path(ledger), database)
            return database
        if path:
            return Database(Path(path), create=create)
        if "_remembered" not in vars(self):
            self._remembered = Database()
        return self._remembered

    def _files(self, X: Any, known: Sequence[PathLike]) -> FilesAtHand | None:
        from kinsift.analysis.rules.files import FilesAtHand

        if not self.model_.input_kind.has_files:
            return None
        paths = [
            Path(item)
            for item in ([X] if isinstance(X, str | os.PathLike) else X)
            if isinstance(item, str | os.PathLike)
        ]
        return FilesAtHand(self._reading(), paths, _paths(known))
