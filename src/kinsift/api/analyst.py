"""The analyst's loop as methods of the estimator. Each loads what it needs when it is called."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sklearn.utils.validation import check_is_fitted

from kinsift.errors import UnreadableInputWarning
from kinsift.inputs.options import ReadOptions
from kinsift.model import enroll as edits
from kinsift.model import verdicts
from kinsift.model.model import Model
from kinsift.samples import Batch

if TYPE_CHECKING:
    from kinsift.analysis.audit import Finding
    from kinsift.analysis.discover.discovery import Discovery, FileSource
    from kinsift.analysis.discover.ledger import Ledger
    from kinsift.analysis.explain.evidence import Explanation
    from kinsift.analysis.review import Review

PathLike = str | os.PathLike[str]


class AnalystMixin:
    """X is what `predict` takes, with one result per entry, in order. It may also be one path to a file,
    folder, archive or table, which is read as the commands read it."""

    model_: Model

    if TYPE_CHECKING:

        def _given(self, X: Any) -> Any: ...
        def _adopt(self, model: Model) -> None: ...
        def _reading(self) -> ReadOptions: ...

    def classify(self, X: Any) -> list[verdicts.Verdict]:
        """A verdict for each sample, as `kinsift classify` gives."""
        batches = self._batches(X)
        return list(verdicts.classify(self.model_, batches))

    def explain(self, X: Any, *, top: int = 8, pick: int | None = None) -> list[Explanation]:
        """Each sample's neighbours and evidence. With `pick`, only so many samples that sum up each family."""
        from kinsift.analysis.explain.explainer import Explainer, summing_up

        batches = self._batches(X)
        explanations = list(Explainer(self.model_, top).explain(batches))
        return summing_up(explanations, pick) if pick else explanations

    def discover(
        self, X: Any, *, ledger: PathLike | None = None, known: Sequence[PathLike] = (), clustering: str = "default"
    ) -> Discovery:
        """Group the unknown samples. Cluster ids last as long as this object, or else in the `ledger` file."""
        from kinsift.analysis.discover.discovery import Discoverer

        batches = self._batches(X)
        discoverer = Discoverer(self.model_, clustering)
        for judged in verdicts.judge(self.model_, batches):
            discoverer.add(judged)
        return discoverer.finish(self._ledger(ledger), self._files(X, known))

    def review(self, X: Any, *, ledger: PathLike | None = None, known: Sequence[PathLike] = ()) -> Review:
        """Verdicts, explanations, clusters and a map: what `kinsift.write_report` draws."""
        from kinsift.analysis.review import review

        batches = self._batches(X)
        return review(self.model_, batches, self._ledger(ledger), self._files(X, known))

    def audit(self) -> list[Finding]:
        """Training samples that look like another family, and families that look like aliases."""
        from kinsift.analysis.audit import audit

        return audit(self._fitted())

    def enroll(self, X: Any, family: Any, *, move: bool = False, initialisation: str | None = None) -> Self:
        """Add samples to a new or known family, and recalibrate. For a dry run, enrol into a `copy.copy`."""
        batch = self._whole(X)
        return self._apply(edits.enroll(self.model_, batch, family, move=move, initialisation=initialisation))

    def remove(self, *families: Any) -> Self:
        return self._apply(edits.remove(self._fitted(), families))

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
            return self._given(X).batch
        from kinsift.inputs.read import read_all
        from kinsift.inputs.training import failure_notes

        batch = read_all([Path(X)], self._fitted().fitted_reading(self._reading()), kind=self.model_.kind)
        for note in failure_notes(batch.failures):
            warnings.warn(note, UnreadableInputWarning, stacklevel=3)
        return batch

    def _batches(self, X: Any) -> Any:
        if isinstance(X, str | os.PathLike):
            from kinsift.inputs.read import read_batches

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

    def _ledger(self, path: PathLike | None) -> AbstractContextManager[Ledger]:
        from kinsift.analysis.discover.ledger import kept_in

        return kept_in(Path(path)) if path else nullcontext(vars(self).setdefault("_cluster_ids", {}))

    def _files(self, X: Any, known: Sequence[PathLike]) -> FileSource | None:
        from kinsift.analysis.discover.files import files_at_hand

        if not self.model_.input_kind.has_files:
            return None
        paths = [
            Path(item)
            for item in ([X] if isinstance(X, str | os.PathLike) else X)
            if isinstance(item, str | os.PathLike)
        ]
        return files_at_hand(self.model_, paths, list(map(Path, known)), self._reading())
