"""The one training loop."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from kinsift.errors import InputError, SettingError
from kinsift.openset.encoders.batches import Batch, DenseRows, Stream
from kinsift.openset.recognizer import Run

# The share of training done, to a multiple of each learning rate.
Schedule = Callable[[float], float]

CPU = torch.device("cpu")
_STEPS_BEFORE_CAPTURE = 3
_PROGRESS_REPORTS = 200
_GENERATOR_LOCK = threading.RLock()


def constant(done: float) -> float:
    return 1.0


def one_cycle(done: float) -> float:
    """Up for a tenth of the way, then straight down."""
    return min(0.1 + 9 * done, (1 - done) / 0.9)


SCHEDULES: dict[str, Schedule] = {"constant": constant, "one-cycle": one_cycle}


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not isinstance(name, str) or not re.fullmatch(r"(cpu|cuda)(:\d+)?", name):
        raise SettingError(f"the device is auto, cpu or cuda, not {name!r}")
    if name != "cpu" and not torch.cuda.is_available():
        raise SettingError(f"the device {name!r} was asked for, but PyTorch sees no GPU")
    return torch.device(name)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Random numbers inside depend on `seed` alone, and those outside never notice.

    PyTorch has one generator for all threads, so they take turns here.
    """
    gpus = [device.index or torch.cuda.current_device()] if device.type == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(gpus), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


def adam(parameters: Iterable[Tensor], learning_rate: float = 1e-3, **options: Any) -> Optimizer:
    """Fused Adam that a CUDA graph can replay. Any `weight_decay` is decoupled, as in AdamW."""
    parameters = [parameter for parameter in parameters if parameter.requires_grad]
    on_gpu = parameters[0].is_cuda
    rate = torch.tensor(learning_rate, device=parameters[0].device) if on_gpu else learning_rate
    return torch.optim.Adam(parameters, rate, fused=True, capturable=on_gpu, decoupled_weight_decay=True, **options)


@dataclass(frozen=True)
class Update:
    """One descent on `loss`, which takes a `Batch` from each stream. Only the optimisers' parameters get gradients."""

    loss: Callable[..., Tensor]
    optimizers: Sequence[Optimizer]
    largest_gradient: float | None = None  # clips the norm

    @property
    def parameter_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def apply(self, batches: Sequence[Batch]) -> Tensor:
        parameters = [parameter for group in self.parameter_groups for parameter in group["params"]]
        for parameter in parameters:
            parameter.grad = None
        loss = self.loss(*batches)
        if not loss.requires_grad:  # on a frozen encoder's embeddings, only their normalisation has learned
            return loss
        loss.backward(inputs=parameters)
        if self.largest_gradient is not None:
            torch.nn.utils.clip_grad_norm_(parameters, self.largest_gradient)
        for optimizer in self.optimizers:
            optimizer.step()
        return loss.detach()


def train(
    updates: Sequence[Update],
    streams: Sequence[Stream],
    steps: int,
    run: Run,
    *,
    task: str = "training",
    schedule: Schedule = constant,
    static: bool = False,
) -> None:
    """At each step, draw a batch from each stream and apply the updates in order. Call it inside `seeded`.

    `static` promises that the losses keep their shapes and never read a tensor's value in Python. A GPU then replays
    the step as one CUDA graph.
    """
    losses = training_steps(updates, streams, steps, pick_device(run.device), schedule, static)
    for done, loss in enumerate(losses, 1):
        if done == steps or done % max(1, steps // _PROGRESS_REPORTS) == 0:
            if not math.isfinite(loss):
                raise InputError(f"{task} diverged at step {done}: lower the learning rate or scale the input")
            run.progress(task, done, steps)


def training_steps(
    updates: Sequence[Update],
    streams: Sequence[Stream],
    steps: int,
    device: torch.device,
    schedule: Schedule = constant,
    static: bool = False,
) -> Iterator[Tensor]:
    """`train` one step at a time, yielding the last update's loss."""
    labels = [_labels_of(stream, device) for stream in streams]

    def step(rows_by_stream: Sequence[Tensor]) -> Tensor:
        batches = [
            Batch(stream.samples.take(rows), y[rows], rows)
            for stream, y, rows in zip(streams, labels, rows_by_stream, strict=True)
        ]
        with torch.enable_grad():
            losses = [update.apply(batches) for update in updates]
        return losses[-1]

    all_dense = all(isinstance(stream.samples, DenseRows) for stream in streams)
    take_step = _Replay(step, device) if static and all_dense and device.type == "cuda" else step
    peak_rates = [(group, float(group["lr"])) for update in updates for group in update.parameter_groups]
    orders = [stream.shuffled(device) for stream in streams]
    for done in range(steps):
        if schedule is not constant:
            for group, peak_rate in peak_rates:
                _set_rate(group, peak_rate * schedule(done / steps))
        yield take_step([next(order) for order in orders])


def _labels_of(stream: Stream, device: torch.device) -> Tensor:
    labels = torch.zeros(len(stream.samples)) if stream.labels is None else torch.tensor(stream.labels)
    return labels.to(device, torch.long)


def _set_rate(group: dict[str, Any], rate: float) -> None:
    if isinstance(group["lr"], Tensor):  # a CUDA graph reads it in place
        group["lr"].fill_(rate)
    else:
        group["lr"] = rate


class _Replay:
    """Runs a step a few times, records it as a CUDA graph, and replays that with new rows."""

    def __init__(self, step: Callable[[Sequence[Tensor]], Tensor], device: torch.device) -> None:
        self._step, self._calls = step, 0
        self._graph, self._side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def __call__(self, rows: Sequence[Tensor]) -> Tensor:
        self._calls += 1
        if self._calls <= _STEPS_BEFORE_CAPTURE:
            main = torch.cuda.current_stream(self._side.device)
            self._side.wait_stream(main)
            with torch.cuda.stream(self._side):
                self._loss = self._step(rows)
                if self._calls == _STEPS_BEFORE_CAPTURE:
                    self._record(rows)
            main.wait_stream(self._side)
            return self._loss
        for recorded, new in zip(self._rows, rows, strict=True):
            recorded.copy_(new)
        self._graph.replay()
        return self._recorded_loss

    def _record(self, rows: Sequence[Tensor]) -> None:
        self._rows = [each.clone() for each in rows]
        with torch.cuda.graph(self._graph, stream=self._side):
            self._recorded_loss = self._step(self._rows)
