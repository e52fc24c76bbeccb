import gzip
import json

import numpy as np
import pytest
from input_files import CAPE, DREBIN, EDGE_LIST, SHA, TABLE, corrupted, ember_record, json_lines, written
from PIL import Image
from sklearn.feature_extraction import FeatureHasher

from kinsift.inputs import file_reader
from kinsift.inputs.batches import ReadOptions, read_all, read_batches, read_training
from kinsift.inputs.workers.pool import TaskFailed, Workers


def test_traces(read):
    lines = json_lines(
        [{"ID": 1, "Family": "f", "calls": ["a", "b"]}, {"id": "x", "calls": []}, [3, 4], {"calls": [{}]}]
    )
    batch = read("t.jsonl.gz", gzip.compress(lines + b"\n{oops\n"))
    assert (batch.kind, batch.samples) == ("sequence", [["a", "b"], ["3", "4"]])
    assert (batch.origins[0].id, batch.origins[0].family) == ("1", "f")
    assert [failure.origin.row for failure in batch.failures] == [1, 3, 4]


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_traces_as_a_list_or_as_lines_under_either_suffix(read, name):
    records = [{"calls": ["a"]}, {"calls": ["b"]}]
    assert (
        read(name, json.dumps(records, indent=1)).samples == read(name, json_lines(records)).samples == [["a"], ["b"]]
    )


def test_a_numbered_call_is_the_same_with_a_decimal_point(read):
    assert read("t.jsonl", '{"calls": [1, 1.0, 2]}\n').samples == [["1", "1", "2"]]


def test_cape_repeats_calls_and_untangles_threads(read):
    batch = read("report.json", json.dumps(CAPE))
    assert batch.samples == [["NtOpenFile", "NtClose", "NtClose", "NtClose", "Sleep"]]
    assert (batch.origins[0].sha256, batch.origins[0].md5) == (SHA, "cd" * 16)
    (failure,) = read("report.json", json.dumps(CAPE | {"behavior": {"processes": []}})).failures
    assert (failure.origin.sha256, failure.reason) == (SHA, "the trace holds no calls")
    assert "past the limit" in read("r.json", json.dumps(CAPE).replace('": 2', '": 99999999999')).failures[0].reason


@pytest.mark.parametrize("kind", [None, "sequence"])
@pytest.mark.parametrize("name", ["report", "report.txt", "report.json"])
@pytest.mark.parametrize(
    "first", [{}, {"procmemory": [{"base_addr": 4096}]}, {"base_addr": 1, "padding": "x" * 9000}], ids=len
)
def test_a_sandbox_report_is_found_by_its_content(read, first, name, kind):
    assert len(read(name, json.dumps(first | CAPE), kind).samples[0]) == 5


def test_long_lines_of_traces_need_no_suffix(read):
    assert list(map(len, read("traces", json_lines([{"calls": ["a"] * 2000}] * 2)).samples)) == [2000] * 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{SHA}.edgelist", EDGE_LIST),
        (f"{SHA}.txt", EDGE_LIST),
        (f"{SHA}.txt", "Call graph of a.exe\r0 1\r1 7\r"),
        (f"{SHA}.edgelist", "node1 node2\n0 1\n1 7\n"),
        (f"{SHA}.edgelist", "Call graph\n0 1 call\n1.0 7 call\n"),
        (f"{SHA}.edges", "a b {}\nb c {'weight': 2}\na b {}\n"),
        (f"{SHA.upper()}.csv", "Source,Target\r\n0,1\r\n\r\n1,7\r\n"),
    ],
)
def test_edge_lists_are_directed_and_close_gaps(read, name, content):
    batch = read(name, content)
    assert batch.samples[0].toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert batch.origins[0].sha256 == SHA


NAMED_EDGES = {("main", "operator new"), ("main", "f<int, char>"), ("operator new", "malloc")}
EDGE_ROWS = 'main,operator new\nmain,"f<int, char>"\noperator new,malloc\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.csv", EDGE_ROWS),
        ("g.csv", "source,target\n,-\n" + EDGE_ROWS.replace("main", "MAIN", 1)),
        ("g.csv", ("Calls of a.exe,\n\nCaller,Callee\n" + EDGE_ROWS).replace("\n", "\r")),
        ("g.edges", "Call graph, March\n\n" + EDGE_ROWS),
        ("g.csv", "from,to,kind\n" + EDGE_ROWS.replace("\n", ",direct call\n")),
        ("g.edges", "a,b,count\n" + EDGE_ROWS.replace("\n", ",2\n") + "Total,,6\n"),
        ("g.csv", ";dst;src\n0;operator new;main\n1;f<int, char>;main\n2;malloc;operator new\n"),
        ("g.csv", "Function,Called function\n" + EDGE_ROWS),
        ("g.edgelist", 'Call graph\nmain "operator new"\nmain "f<int, char>"\n"operator new" malloc\n'),
        ("g.edgelist", 'main "operator new" call\nmain "f<int, char>" jump\n"operator new" malloc call\n'),
        ("g.edgelist", "main\toperator new\nmain\tf<int, char>\noperator new\tmalloc\n"),
        ("g.edgelist", 'My call graph\nmain "operator new" 1\nmain "f<int, char>" 2\n"operator new" malloc 1\n'),
    ],
)
def test_edge_lists_keep_their_names(read, name, content):
    (graph,) = read(name, content).samples
    assert {(graph.node_names[a], graph.node_names[b]) for a, b in zip(*graph.nonzero(), strict=True)} == NAMED_EDGES


def test_a_table_with_a_source_and_a_target_stays_a_table(read):
    assert read("flows.csv", "src,dst,bytes,family\n1,2,300,f\n").kind == "table"
    assert read("flows.csv", "src,dst,bytes,label\n1,2,300,f\n").kind == "table"
    assert read("pairs.csv", "x,y\n0,0\n1,1\n2,2\n").kind == "table"


def test_a_damaged_edge_list_is_refused(read):
    assert "cut short" in read("g.edgelist", EDGE_LIST[:-4]).failures[0].reason
    assert "line 2" in read("g.edgelist", "0 1\n2\n").failures[0].reason
    assert "put names in quotes" in read("g.edgelist", "main f\nmain operator new\n").failures[0].reason
    assert "put names in quotes" in read("g.edgelist", "main,f\nmain,g<a, b>\nf,h\n").failures[0].reason


def test_drebin_features_keep_their_columns(read):
    whole = read(SHA, DREBIN)
    part = read("other", "url::http://[::1]/a\r\npermission::new\r\n").samples
    assert (whole.samples.sum(), whole.origins[0].sha256) == (3, SHA)
    assert whole.samples.multiply(part).sum() == 1


def test_ember_has_the_published_layout(read):
    def hashed(width, items, type="string"):
        return FeatureHasher(width, input_type=type).transform([items]).toarray()[0]

    record = ember_record()
    batch = read("e.jsonl", json_lines([{"byteentropy": []}, record]))
    (vector,), (origin,) = batch.samples, batch.origins
    assert (origin.id, origin.family, origin.date, len(batch.failures)) == ("0" * 64, "zbot", "2018-03", 1)
    calls = [f"kernel32.dll:{name}" for name in record["imports"]["KERNEL32.dll"]] + ["a.dll:F"]
    expected = {
        0: np.divide(record["histogram"], sum(record["histogram"])),
        512: [9, 7.5, 192, *[2 / 192] * 96, 5.5, 1, 2, 3, 4],
        616: range(1, 11),
        626: [1024, *hashed(10, ["I386"]), *hashed(10, ["DLL", "EXECUTABLE_IMAGE"])],
        677: range(1, 12),
        688: [2, 1, 1, 1, 1, *hashed(50, [(".text", 512), ("", 0)], "pair")],
        843: [*hashed(50, list(".text")), *hashed(50, ["MEM_READ", "MEM_EXECUTE"])],
        943: [*hashed(256, ["kernel32.dll", "a.dll"]), *hashed(1024, calls), *hashed(128, ["Start"])],
        2351: [40, 8192, *[0] * 28],
    }
    assert len(vector) == 2381
    for start, values in expected.items():
        np.testing.assert_allclose(vector[start : start + len(values)], values, rtol=1e-6)


def ember_2024_record(is_pe):
    old = ember_record()
    record = {
        "sha256": SHA,
        "first_submission_date": 1706918400,
        "label": 1,
        "family": "zbot" if is_pe else None,
        "behavior": ["spyware"],
        "histogram": old["histogram"],
        "byteentropy": old["byteentropy"],
        "strings": old["strings"] | {"string_counts": {"url": 3}},
        "general": {"size": 4096, "entropy": 6.5, "is_pe": int(is_pe), "start_bytes": [77, 90, 144, 0]},
    }
    if not is_pe:
        empty = {"header": {}, "section": {}, "imports": {}, "authenticode": {}}
        return record | empty | {name: [] for name in ("exports", "datadirectories", "richheader", "pefilewarnings")}
    sections = [section | {"size_ratio": 0.5, "vsize_ratio": 1.25} for section in old["section"]["sections"]]
    return record | {
        "header": {"coff": old["header"]["coff"], "optional": {"magic": 267, "subsystem": "GUI"}, "dos": {"e_cp": 3}},
        "section": {"entry": ".text", "sections": sections, "overlay": {"size": 9, "size_ratio": 0.1, "entropy": 2}},
        "imports": old["imports"],
        "exports": ["Start"],
        "datadirectories": [{"has_relocs": 1, "has_dynamic_relocs": 0}, *old["datadirectories"]],
        "richheader": [65536, 7],
        "authenticode": {"num_certs": 1},
        "pefilewarnings": ["Suspicious flags set for section..."],
    }


def test_ember_2024_uses_every_group_of_features_and_no_tag(read):
    pe, other = ember_2024_record(True), ember_2024_record(False)
    groups = ["header", "section", "imports", "exports", "datadirectories", "richheader", "authenticode"]
    records = [pe, other, pe | {"behavior": [], "label": 0}, *(pe | {name: other[name]} for name in groups)]
    batch = read("e.jsonl", json_lines([*records, pe | {"pefilewarnings": []}, ember_record()]))
    assert [(o.id, o.family, o.date) for o in batch.origins[:2]] == [(SHA, f, "1706918400") for f in ("zbot", None)]
    assert batch.samples[0, :7].tolist() == [4096, 6.5, 1, 77, 90, 144, 0]
    assert (batch.samples != batch.samples[0]).any(axis=1).tolist() == [False, True, False, *[True] * 8]
    assert "not an EMBER2024 record" in batch.failures[0].reason


def test_pictures_of_any_size_are_fitted_alike_in_training_and_later(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"a/1.png": (8, 6), "a/2.bmp": (8, 6), "b/3.png": (100, 90, 3), "b/4.jpg": (5, 5)}
    pixels = {name: rng.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}
    for name, image in pixels.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    batch, _ = read_training([tmp_path], ReadOptions(jobs=1))
    assert (batch.kind, batch.samples.shape) == ("image", (4, 8, 6))
    np.testing.assert_array_equal(batch.samples[0], pixels["a/1.png"])
    later = read_all([tmp_path / "b"], ReadOptions(jobs=1, image_shape=(8, 6)), kind="image")
    np.testing.assert_array_equal(later.samples, batch.samples[2:])


def test_stray_pictures_do_not_outweigh_a_labelled_table(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    for name in "ab":
        Image.new("L", (2, 2)).save(tmp_path / f"{name}.png")
    batch, notes = read_training([tmp_path], ReadOptions(jobs=1))
    assert (batch.kind, len(batch.origins), len(batch.failures)) == ("table", 4, 2)
    assert "holds images, unlike most" in notes[0]


def test_sixteen_bit_pictures_are_scaled_not_clipped(read):
    image = Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16))
    assert read("x.png", written(lambda file: image.save(file, "PNG"))).samples.tolist() == [[[0, 128, 255]]]


def test_a_model_gets_only_its_own_kind(read, alder):
    assert "not a file of table rows" in read("x", alder, "table").failures[0].reason
    assert "holds traces, but the model takes table rows" in read("x.jsonl", '["a"]', "table").failures[0].reason
    assert "not a file of graphs" in read("x.csv", "id,size\na,1\n", "graph").failures[0].reason
    assert "not a program" in read("x.csv", TABLE, "program").failures[0].reason


@pytest.mark.parametrize("bundles_crash", [False, True])
def test_small_files_read_together_give_what_each_gives_alone(tmp_path, monkeypatch, bundles_crash):
    picture = written(lambda file: Image.fromarray(np.eye(9, dtype=np.uint8)).save(file, "PNG"))
    for number in range(120):
        name, data = [("png", picture), ("edgelist", EDGE_LIST), ("txt", DREBIN)][number // 40]
        data = data if isinstance(data, bytes) else data.encode()
        (tmp_path / f"{number:03}.{name}").write_bytes(data if number % 3 else corrupted(data, number))
    run, tasks = Workers.run, []

    def watched(workers, task, *arguments, **options):
        tasks.append(task)
        if bundles_crash and task.endswith("read_bundle"):
            raise TaskFailed("the reader crashed")
        return run(workers, task, *arguments, **options)

    def everything():
        batches = read_batches([tmp_path], ReadOptions(cache=False))
        return [(batch.origins, batch.failures, [str(each) for each in batch.samples]) for batch in batches]

    monkeypatch.setattr(Workers, "run", watched)
    together = everything()
    assert any(task.endswith("read_bundle") for task in tasks)
    assert bundles_crash or len(tasks) < 60
    monkeypatch.setattr(file_reader, "_SMALL_BYTES", -1)
    assert together == everything()
    assert sum(len(failures) for _, failures, _ in together) > 5
