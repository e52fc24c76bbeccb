import gzip
import hashlib
import io
import tarfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import typer
from running import kinsift
from scipy import stats
from typer.testing import CliRunner

from kinsift import OpenSetClassifier
from kinsift._util.progress import silent
from kinsift.cli.reproduce import reproduce
from kinsift.evaluation.paper import datasets
from kinsift.evaluation.paper.download import download
from kinsift.evaluation.paper.experiment import Protocol, run_experiment
from kinsift.evaluation.paper.results import Results
from kinsift.programs.program import Program
from kinsift.samples import Origin

FAMILIES = ["<script>", "<script>2", "$\\x$", "$\\y$", "c", "d"]


def table():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(6), 16)
    frame = pd.DataFrame(3 * rng.normal(size=(6, 8))[y] + rng.normal(size=(96, 8))).add_prefix("f")
    return frame, np.array(FAMILIES)[y]


def dataset():
    frame, labels = table()
    return datasets.labelled("toy", "table", frame, [Origin(str(n), family=name) for n, name in enumerate(labels)])


def test_the_command_writes_tables_and_an_inert_page(tmp_path):
    pytest.importorskip("matplotlib", reason="the page needs the plots extra")
    frame, labels = table()
    frame.assign(family=labels).to_csv(tmp_path / "data.csv", index=False)
    app = typer.Typer()
    app.command()(reproduce)
    options = "--methods ii,ii+mmf --splits 1 --runs 2 --known 5 --budget quick --option steps=10 --jobs 1 --beside ag"
    result = CliRunner().invoke(app, [str(tmp_path / "data.csv"), "-o", str(tmp_path / "out"), *options.split()])
    assert result.exit_code == 0, result.exception
    auc = pd.read_csv(tmp_path / "out" / "auc.csv").set_index(["metric", "method"])
    assert auc.loc[("auroc", "ii+mmf"), ["runs", "published", "budget"]].tolist() == [2, 0.8694, "quick"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("<img") == 5
    assert "Quick budget" in page and "not comparable" in page
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_a_programs_matrix_counts_the_calls_between_clusters_of_functions():
    hashes, none = np.array([1, 1, 2, 2, 1], np.uint32), np.empty((0, 2), np.int32)
    addresses, bounds = np.arange(4, dtype=np.uint64), np.array([0, 2, 3, 4, 5])
    calls = np.array([[0, 1], [0, 2], [3, 1], [1, 0]], np.int32)  # functions 0 and 3 are alike, and so are 1 and 2
    program = Program("elf64", "x86-64", addresses, bounds, hashes, hashes, calls, none, none, (), ())
    packed = replace(program, opaque="packed")
    data = datasets.call_graph_matrices("toy", [packed, program], [Origin("a", family="a"), Origin("b", family="b")])
    assert (data.kind, data.labels.tolist(), data.samples.shape) == ("image", ["b"], (1, 64, 64))
    counts = np.expm1(data.samples[0]).round()
    caller, callee = np.argwhere(counts == 3)[0]
    assert (counts[callee, caller], counts.sum()) == (1, 4)


def test_the_command_takes_programs_as_matrices(world, tmp_path):
    pytest.importorskip("matplotlib", reason="the page needs the plots extra")
    options = ["--matrices", "--methods", "ii", "--splits", 1, "--runs", 1, "--budget", "quick", "--option", "steps=2"]
    kinsift("reproduce", world / "train", "-o", tmp_path, *options)
    about = Results.read(tmp_path).about
    assert (about["classes"], about["published"], about["comparable"]) == (4, "MC", False)


def test_the_quick_budget_fits_fewer_photos_and_still_keeps_them_all():
    rng, y = np.random.default_rng(0), np.arange(3300) % 3
    options = {"budget": "quick", "steps": 2}
    model = OpenSetClassifier(method="ii", options=options).fit(rng.integers(256, size=(3300, 8, 8), dtype=np.uint8), y)
    assert len(model.model_.recognizer.network.seen) == pytest.approx(2700, abs=5)  # a tenth is held out
    assert len(model.model_.references) == 3300
    assert len(model.enroll(np.zeros((1, 8, 8), np.uint8), 3).classes_) == 4


def test_openmax_learns_from_every_photo_at_the_quick_budget():
    photos = np.random.default_rng(0).integers(256, size=(3600, 8, 8), dtype=np.uint8)
    model = OpenSetClassifier(method="openmax", options={"budget": "quick", "steps": 2}).fit(
        photos, np.arange(3600) % 3
    )
    assert len(model.model_.recognizer.network.seen) == pytest.approx(3240, abs=5)


def test_runs_resume_and_never_mix(tmp_path):
    protocol, data = Protocol(options={"steps": 5}), dataset()
    first = run_experiment(data, tmp_path, protocol, ("ce",), 2, 1, jobs=1).runs
    second = run_experiment(data, tmp_path, protocol, ("ce",), 2, 2, jobs=1).runs
    assert len(second) == 4
    assert second.query("run == 0").seconds.tolist() == first.seconds.tolist()
    with pytest.raises(ValueError, match="differ in options"):
        run_experiment(data, tmp_path, Protocol(options={"steps": 6}), ("ce",), 1, 1)
    with pytest.raises(ValueError, match="differ in data"):
        run_experiment(data.narrowed(["c"], None), tmp_path, protocol, ("ce",), 1, 1)


def test_splits_keep_unknown_classes_and_duplicates_out_of_training():
    frame, labels = table()
    origins = [Origin(str(n), family=name) for n, name in enumerate([*labels, *labels])]
    data = datasets.labelled("toy", "table", pd.concat([frame, frame]), origins)
    split = data.split(0, None, 0)
    assert len(data.labels) == 96
    assert set(data.labels[split.training_rows]) == set(split.known) and len(split.known) == 4
    assert (len(split.training_rows), len(split.test_rows)) == (4 * 12, 6 * 4)
    assert not set(split.training_rows) & set(split.test_rows)


def test_extensions_are_tested_in_pairs_against_their_plain_loss(tmp_path):
    values = {"ii": [0.5, 0.7, 0.9, 0.6], "ii+mmf": [0.52, 0.71, 0.92, 0.62], "ii+minf": [0.6, 0.6, 0.8, 0.65]}
    rows = [{"method": m, "split": n, "run": 0, "auroc": v} for m, each in values.items() for n, v in enumerate(each)]
    found = Results(tmp_path, {"published": "MNIST"}, pd.DataFrame(rows[::-1])).table("auroc")
    p = stats.ttest_rel(values["ii+mmf"], values["ii"]).pvalue
    assert found.loc["ii+mmf", ["gain", "p", "p_holm", "published"]].tolist() == pytest.approx(
        [0.0175, p, 2 * p, 0.9649]
    )
    assert found.significant.tolist() == ["", "higher", ""]
    half_width = 3.1824 * 0.005 / 2  # Student's t for 3 degrees of freedom, times the standard error
    interval = found.loc["ii+mmf", ["gain_low", "gain_high"]].tolist()
    assert interval == pytest.approx([0.0175 - half_width, 0.0175 + half_width], abs=1e-6)


def test_a_download_is_kept_only_with_the_right_checksum(tmp_path):
    source, target = tmp_path / "source", tmp_path / "cache" / "file"
    source.write_bytes(b"digits")
    with pytest.raises(ValueError, match="not the published"):
        download(source.as_uri(), "0" * 32, target, silent)
    with pytest.raises(ValueError, match="could not download"):
        download((tmp_path / "absent").as_uri(), "0" * 32, target, silent)
    assert not list(target.parent.iterdir())
    download(source.as_uri(), hashlib.md5(b"digits").hexdigest(), target, silent)
    assert target.read_bytes() == b"digits"


def test_the_image_sets_are_read_from_their_own_formats(tmp_path):
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name, label in [("data_batch_1.bin", 3), ("test_batch.bin", 9)]:
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = 3073
            archive.addfile(member, io.BytesIO(bytes([label] + [255] * 1024 + [0] * 2048)))
    cifar = datasets.cifar10(tmp_path, silent)
    assert (cifar.labels.tolist(), cifar.is_test.tolist()) == (["cat", "truck"], [False, True])
    assert (cifar.samples == 76).all()  # pure red

    for part, label in [("train", 4), ("t10k", 7)]:
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + bytes([label]) * 784))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + bytes([label])))
    mnist = datasets.mnist(tmp_path, silent)
    assert (mnist.labels.tolist(), mnist.samples[:, 0, 0].tolist()) == (["4", "7"], [4, 7])


def test_processes_and_a_cluster_give_the_same_runs_as_one_process(tmp_path):
    distributed = pytest.importorskip("distributed", reason="the cluster extra")
    protocol, data = Protocol(options={"steps": 20}), dataset()

    def figures(folder, runs, **where):
        results = run_experiment(data, tmp_path / folder, protocol, ("ii", "ce"), 1, runs, device="cpu", **where)
        return results.runs.drop(columns="seconds")

    expected = figures("one", 3, jobs=1)
    pd.testing.assert_frame_equal(figures("two", 3, jobs=2), expected)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **loopback) as cluster:
        assert len(figures("cluster", 1, scheduler=cluster.scheduler_address)) == 2
        pd.testing.assert_frame_equal(figures("cluster", 3, scheduler=cluster.scheduler_address), expected)
