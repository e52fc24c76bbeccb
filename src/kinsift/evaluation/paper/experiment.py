"""Class splits x runs x methods. Each run is saved as it ends, and a folder that holds some is resumed."""

from __future__ import annotations

import json
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch

from kinsift._util.atomic import replacing
from kinsift._util.progress import Progress, silent
from kinsift.errors import SettingError
from kinsift.evaluation.metrics import open_set_metrics
from kinsift.evaluation.paper.datasets import Dataset
from kinsift.evaluation.paper.published import METHODS
from kinsift.evaluation.paper.results import Results
from kinsift.model.recipe import Recipe
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.trainer import pick_device
from kinsift.samples import take_rows

# Enough to keep a GPU busy while some of them prepare or score.
_GPU_WORKERS = 3


@dataclass(frozen=True)
class Protocol:
    """What all runs in one folder share."""

    budget: str = "full"
    known: int | None = None
    seed: int = 0
    options: dict[str, Any] = field(default_factory=dict)  # of the presets

    def recipe(self, method: str) -> Recipe:
        if method not in METHODS:
            raise SettingError(f"{method!r} is not one of the paper's methods: {', '.join(METHODS)}")
        return Recipe(method, options={"budget": self.budget, "holdout": 0} | self.options)


@dataclass(frozen=True)
class Trial:
    method: str
    split: int
    run: int

    def path(self, folder: Path) -> Path:
        return folder / "runs" / f"{self.method}-split{self.split}-run{self.run}.json"


def run_experiment(
    dataset: Dataset,
    folder: Path,
    protocol: Protocol,
    methods: tuple[str, ...] = METHODS,
    splits: int = 3,
    runs: int = 10,
    *,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Results:
    """Do the runs that `folder` lacks, and return all that it holds."""
    dataset.split(0, protocol.known, protocol.seed)
    for method in methods:
        protocol.recipe(method).build(dataset.kind)
    _claim(folder, dataset, protocol)
    trials = [Trial(m, split, run) for run in range(runs) for split in range(splits) for m in dict.fromkeys(methods)]
    waiting = [trial for trial in trials if not trial.path(folder).exists()]
    done, work = len(trials) - len(waiting), Work(dataset, protocol, device)
    progress("runs", done, len(trials))

    def within_a_run(task: str, step: int, steps: int) -> None:
        progress(f"run {done + 1} of {len(trials)}: {task}", step, steps)

    outcomes = _on_cluster(work, waiting, scheduler) if scheduler else _here(work, waiting, jobs, within_a_run)
    with closing(outcomes):
        for outcome in outcomes:
            outcome.save(folder)
            done += 1
            progress("runs", done, len(trials))
    return Results.read(folder)


def _claim(folder: Path, dataset: Dataset, protocol: Protocol) -> None:
    """Runs on other data or settings must never be averaged with these."""
    identity = json.loads(json.dumps({"data": dataset.digest} | asdict(protocol)))
    path = folder / "experiment.json"
    if not path.exists() and folder.is_dir() and any(folder.glob("[!.]*")):
        raise SettingError(f"{folder} holds files that are no experiment's: choose another folder")
    if path.exists() and any((folder / "runs").glob("*.json")):
        saved = json.loads(path.read_text())
        if differing := [name for name, value in identity.items() if saved.get(name) != value]:
            raise SettingError(f"{folder} holds runs that differ in {' and '.join(differing)}: choose another folder")
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    about: dict[str, Any] = {"name": dataset.name, "published": dataset.published, "comparable": dataset.comparable}
    about |= {"samples": len(dataset.labels), "classes": len(np.unique(dataset.labels))}
    with replacing(path) as partial:
        partial.write_text(json.dumps(identity | about, indent=1))


@dataclass(frozen=True)
class _Outcome:
    trial: Trial
    record: dict[str, Any]
    for_figures: dict[str, Any]

    def save(self, folder: Path) -> None:
        path = self.trial.path(folder)
        if self.for_figures:
            with replacing(path.with_suffix(".npz")) as partial, partial.open("wb") as file:
                np.savez(file, **self.for_figures)
        with replacing(path) as partial:
            partial.write_text(json.dumps(self.record))


@dataclass(frozen=True)
class Work:
    dataset: Dataset
    protocol: Protocol
    device: str

    def do(self, trial: Trial, progress: Progress = silent) -> _Outcome:
        dataset, protocol = self.dataset, self.protocol
        split = dataset.split(trial.split, protocol.known, protocol.seed)
        featurizer, recognizer = protocol.recipe(trial.method).build(dataset.kind)
        samples = take_rows(dataset.samples, split.training_rows)
        y = np.searchsorted(split.known, dataset.labels[split.training_rows])
        training = TrainingSet(featurizer.fit(samples).transform(samples), y, np.arange(len(y)))
        # Every method gets the same seed, which pairs their runs.
        seed = int(np.random.SeedSequence([protocol.seed, trial.split, trial.run]).generate_state(1)[0])
        started = time.perf_counter()
        recognizer.fit(training, Run(seed, self.device, progress))
        seconds = time.perf_counter() - started

        x, labels = featurizer.transform(take_rows(dataset.samples, split.test_rows)), dataset.labels[split.test_rows]
        found = recognizer.recognize(x)
        assert found.published_rejects is not None
        truth = np.where(np.isin(labels, split.known), np.searchsorted(split.known, labels), -1)
        record = asdict(trial) | open_set_metrics(
            truth, truth < 0, found.nearest, found.novelty, found.published_rejects
        )
        device = pick_device(self.device)
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        record |= {"seconds": seconds, "device": hardware, "known": split.known.tolist()}
        if trial.split or trial.run:
            return _Outcome(trial, record, {})
        arrays = {"embeddings": recognizer.embed(x), "novelty": found.novelty, "truth": truth, "known": split.known}
        return _Outcome(trial, record, arrays)


def _here(work: Work, trials: list[Trial], jobs: int | None, progress: Progress) -> Generator[_Outcome, None, None]:
    cores, on_gpu = joblib.cpu_count(), pick_device(work.device).type == "cuda"
    workers = min(jobs or (min(cores, _GPU_WORKERS) if on_gpu else cores), len(trials))
    if workers <= 1:
        yield from (work.do(trial, progress) for trial in trials)
        return
    with joblib.parallel_config("loky", inner_max_num_threads=max(1, cores // workers)):
        parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs")
        yield from parallel(joblib.delayed(work.do)(trial) for trial in trials)


def _on_cluster(work: Work, trials: list[Trial], scheduler: str) -> Generator[_Outcome, None, None]:
    """Outcomes come back to be saved here, so the workers need no shared disk."""
    from kinsift.inputs.cluster import connect

    with connect(scheduler) as client:
        from distributed import as_completed

        [shared] = client.scatter([work], broadcast=True, hash=False)
        futures = [client.submit(Work.do, shared, trial, pure=False, priority=-n) for n, trial in enumerate(trials)]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
