import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn

from kinsift.encoders import MLP, FastCNN, PaperCNN, PooledCNN, ResNet
from kinsift.openset.encoders.batches import SparseRows, Stream, rows_of
from kinsift.openset.encoders.pooled_convolution import PooledConvolution
from kinsift.openset.recognizer import Run
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.trainer import Update, adam, one_cycle, pick_device, seeded, train

CPU = torch.device("cpu")


@pytest.mark.parametrize(("inputs", "stride", "batch"), [(1, 1, 140), (3, 2, 5), (32, 1, 3)])
def test_pooled_convolution_is_the_plain_layer(inputs, stride, batch):
    torch.manual_seed(0)
    ours = PooledConvolution(inputs, 32, stride).double()
    convolution, norm = nn.Conv2d(inputs, 32, 4, stride, bias=False), nn.BatchNorm2d(32)
    plain = nn.Sequential(nn.ZeroPad2d((1, 2, 1, 2)), convolution, norm, nn.ReLU(), nn.MaxPool2d(3, 2, 1)).double()
    convolution.weight, norm.bias = ours.weight, nn.init.normal_(ours.norm.shift)
    x = torch.randn(batch, inputs, 17, 14, dtype=torch.float64).add_(1).requires_grad_()
    results = ours(x), plain(x)
    torch.testing.assert_close(*results)
    upstream = torch.randn_like(results[1])
    torch.testing.assert_close(*(torch.autograd.grad(r, [x, ours.weight, norm.bias], upstream) for r in results))
    torch.testing.assert_close(ours.eval()(x), plain.eval()(x))


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 9, 90), (1, 1, 1)])
@pytest.mark.parametrize("kind", [MLP, FastCNN, PooledCNN, ResNet, PaperCNN])
def test_encoders_take_any_image_size(kind, shape):
    assert kind(shape, 5)(torch.rand(3, *shape)).shape == (3, 5)


def test_updates_run_in_order_and_move_only_their_own_parameters():
    a, b = (torch.zeros(1, requires_grad=True) for _ in range(2))
    first, second = (rows_of(np.full((10, 1), value), CPU) for value in (3.0, 1.0))
    updates = [
        Update(lambda one, two: (a - one.x).square().mean() + 5 * b.sum(), [adam([a], 0.2)]),
        Update(lambda one, two: (b - a - two.x).square().mean(), [adam([b], 0.2)]),
    ]
    reports = []
    run = Run(device="cpu", progress=lambda *report: reports.append(report))
    train(updates, [Stream(first), Stream(second, batch_size=4)], 200, run, schedule=one_cycle)
    assert [a.item(), b.item()] == pytest.approx([3, 4], abs=0.01)
    assert reports[-1] == ("training", 200, 200)


def test_divergence_is_an_error():
    a = torch.zeros(1, requires_grad=True)
    update = Update(lambda batch: (a / 0).sum(), [adam([a])])
    with pytest.raises(ValueError, match="diverged"):
        train([update], [Stream(rows_of(np.ones((4, 1)), CPU))], 5, Run(device="cpu"))


def test_each_pass_draws_every_sample_once():
    batches = Stream(rows_of(np.ones((12, 1)), CPU), batch_size=4).shuffled(CPU)
    assert sorted(torch.cat([next(batches) for _ in range(3)]).tolist()) == list(range(12))


def test_a_large_sparse_table_is_made_dense_by_the_batch():
    rows = rows_of(sparse.eye_array(100_000, format="csr"), CPU)
    assert isinstance(rows, SparseRows)
    assert rows.take(torch.tensor([7, 2])).argmax(1).tolist() == [7, 2]


def test_seeding_repeats_and_leaves_no_trace():
    before, draws = torch.get_rng_state(), []
    for seed in (1, 1, 2):
        with seeded(seed, CPU):
            draws.append(torch.rand(()).item())
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(before, torch.get_rng_state())
    with pytest.raises(ValueError, match="auto, cpu or cuda"):
        pick_device("gpu")


@pytest.mark.parametrize("seed", range(20))
def test_holding_out_keeps_groups_whole_and_classes_present(seed):
    rng = np.random.default_rng(seed)
    y, groups = np.r_[np.arange(30), rng.integers(10, size=120)], rng.integers(110, size=150)
    held = held_out_rows(y, groups, 0.1, seed)
    assert 10 < held.sum() < 50
    assert not set(groups[held]) & set(groups[~held])
    assert set(y[~held]) == set(y)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_replayed_graph_trains_as_the_cpu_does():
    x, results = np.random.default_rng(0).normal(size=(100, 5)), []
    for device in ("cpu", "cuda"):
        with seeded(0, pick_device(device)):
            layer = nn.Linear(5, 2).to(device)
            update = Update(
                lambda b, layer=layer: nn.functional.cross_entropy(layer(b.x), b.y), [adam(layer.parameters(), 0.05)]
            )
            stream = Stream(rows_of(x, pick_device(device)), x[:, 0] > 0, 16)
            train([update], [stream], 50, Run(device=device), schedule=one_cycle, static=True)
        results.append(layer.weight.cpu())
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
