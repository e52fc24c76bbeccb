"""`kinsift diff`: its lines, what it reads, and its page."""

import json
import shutil
import subprocess

import compiled
import pytest
from dumped import loaded
from input_files import zipped
from pages import NARROW, browser, fits_its_width  # noqa: F401
from program_samples import symbols
from running import kinsift, page_in, process, records
from wrapped_files import pyinstaller

import kinsift as library
from kinsift import InputError, SettingError

HOSTILE = "</script><img src=x onerror=alert(1)> =1+1"


@pytest.fixture(scope="module")
def releases():
    return compiled.program("alder", 0, "pe32"), compiled.program("alder", 1, "pe32")


def functions(lines):
    return [(line["change"], line["old"], line["new"]) for line in lines if line["kind"] == "function"]


def test_the_lines_are_those_of_the_contract(releases):
    lines = records("diff", *releases)
    for side, release in (("old", 0), ("new", 1)):
        linked = symbols(compiled.build(compiled.family_source("alder", release), "pe32", "-O2", strip=False))
        listed = [
            line[side] for line in lines if (line[f"{side}_size"] or 0) > 1
        ]  # the linker adds a jump for each import
        assert sorted(listed) == sorted(linked.values())
    forms = {
        (line["kind"], line["change"], *(line[key] is None for key in ("old", "new", "similarity"))) for line in lines
    }
    assert forms <= {
        ("function", "same", False, False, False),
        ("function", "changed", False, False, False),
        ("function", "added", True, False, True),
        ("function", "removed", False, True, True),
        *((kind, change, True, True, True) for kind in ("string", "import") for change in ("added", "removed")),
    }
    assert {line["similarity"] for line in lines if line["change"] == "same"} == {1}
    assert lines == library.diff(*releases).records()


def test_the_strings_that_came_and_went_are_those_of_the_sources(releases):
    before, after = (set(compiled.family_source("alder", release).split('"')[1::2]) for release in (0, 1))
    lines = [line for line in records("diff", *releases) if line["kind"] == "string"]
    assert {line["text"] for line in lines if line["change"] == "added"} == after - before != set()
    assert {line["text"] for line in lines if line["change"] == "removed"} == before - after


def test_the_table_leaves_out_what_is_the_same_unless_asked(releases):
    plain, whole = kinsift("diff", *releases), kinsift("diff", *releases, "--same")
    same = sum(line.startswith("same") for line in whole.stdout.splitlines())
    assert "same" not in plain.stdout and f"{same} same." in plain.stderr and same > 15
    assert hex(records("diff", *releases)[0]["new"]) in plain.stdout.splitlines()[1]


def test_library_code_is_listed_only_when_asked(tmp_path):
    (tmp_path / "a.c").write_text('#include <stdio.h>\nint main(int n) { printf("%f tallies", n / 3.0); }')
    if subprocess.run(["gcc", "-O2", "-static", "-s", "a.c", "-o", "a"], cwd=tmp_path, check=False).returncode:
        pytest.skip("needs gcc and a static C library")
    own, every = (functions(records("diff", tmp_path / "a", tmp_path / "a", *more)) for more in ([], ["--libraries"]))
    assert len(own) < 0.1 * len(every)
    assert all(change == "same" and old == new for change, old, new in every)


def test_a_dump_is_the_same_as_its_file(releases, tmp_path):
    (dump := tmp_path / "memory.dmp").write_bytes(loaded(releases[0].read_bytes(), moved_by=0x5A0000))
    assert {(change, new - old) for change, old, new in functions(records("diff", releases[0], dump))} == {
        ("same", 0x5A0000)
    }


def test_a_packed_program_is_the_same_as_the_plain_one(tmp_path):
    if not (upx := shutil.which("upx") or shutil.which("upx-ucl")):
        pytest.skip("needs upx, which packs the file")
    padding = f'EXPORT const char padding[40000] = "{"text to compress " * 20}";'
    plain = compiled.build(compiled.family_source("alder") + padding, "pe32", "-O2")
    subprocess.run([upx, "-q", "-1", plain, "-o", tmp_path / "packed"], check=True, capture_output=True)
    assert {line["change"] for line in records("diff", plain, tmp_path / "packed")} == {"same"}


def test_a_container_gives_its_one_program_or_the_member_that_is_named(releases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = (path.read_bytes() for path in releases)
    (tmp_path / "one!.zip").write_bytes(zipped({"read me.txt": b"Nothing.", "a.exe": old}, password="infected"))
    (tmp_path / "two.zip").write_bytes(zipped({"a.exe": old, "inner.zip": zipped({"b.exe": new})}))
    expected = records("diff", *releases)
    assert records("diff", "one!.zip", "two.zip!inner.zip") == expected
    assert records("diff", "two.zip!a.exe", "two.zip!inner.zip!b.exe") == expected
    with pytest.raises(InputError, match=r"two.zip holds 2 programs.*'two.zip!inner.zip!b.exe'"):
        kinsift("diff", "one!.zip", "two.zip")
    with pytest.raises(InputError, match=r"there is no two.zip!c.exe; name one of .*'two.zip!a.exe'"):
        kinsift("diff", "one!.zip", "two.zip!c.exe")


def test_frozen_apps_are_compared_by_their_payloads(tmp_path):
    for name, host in (("old", "first.example"), ("new", "second.example")):
        source = f'import socket\ndef report(tally):\n    socket.create_connection(("{host}", 4433)).send(tally)\n'
        (tmp_path / name).write_bytes(pyinstaller({}, modules={"tool": source.encode()}))
    lines = records("diff", tmp_path / "old", tmp_path / "new")
    assert [(line["came"], line["went"]) for line in lines if line["change"] == "changed"] == [
        (["second.example"], ["first.example"])
    ]


@pytest.mark.parametrize(
    ("content", "reason"), [(None, "no such file"), (b"", "empty file"), (b"Dear all,\n" * 20, "gives no program")]
)
def test_what_is_no_program_is_named_with_its_reason(content, reason, releases, tmp_path):
    if content is not None:
        (tmp_path / "other").write_bytes(content)
    with pytest.raises(InputError, match=f"other.*{reason}"):
        kinsift("diff", releases[0], tmp_path / "other")


def test_a_folder_and_a_file_past_a_limit_are_refused(releases, tmp_path):
    assert "is a folder" in process("diff", tmp_path, releases[0]).stderr
    with pytest.raises(InputError, match="file size limit"):
        library.diff(*releases, limits={"file_bytes": 100})


def test_the_page_replaces_no_other_file(releases, tmp_path):
    (notes := tmp_path / "notes.html").write_text("<p>mine</p>")
    with pytest.raises(SettingError, match="not a kinsift report"):
        kinsift("diff", *releases, "--page", notes)
    with pytest.raises(SettingError, match="not a kinsift report"):
        library.write_diff_page(library.diff(*releases), notes)


@pytest.fixture(scope="module")
def drawn(releases, tmp_path_factory):
    """The page's address, and the lines on which it rests."""
    extra = (
        f'IMPORT int find_elm(const char *, int); EXPORT int extra(int x) {{ return find_elm("{HOSTILE}", x) + 1; }}'
    )
    new = compiled.build(compiled.family_source("alder", 1) + extra, "pe32", "-O2")
    path = tmp_path_factory.mktemp("page") / "diff.html"
    printed = kinsift("diff", releases[0], new, "--page", path, "--format", "jsonl").stdout
    return path.as_uri(), [line for line in map(json.loads, printed.splitlines()) if line["kind"] == "function"]


def test_the_page_lists_filters_and_keeps_text_as_text(browser, drawn):  # noqa: F811
    address, lines = drawn
    with page_in(browser, **NARROW) as page:
        page.goto(address)
        page.click("#counts .added")
        added = [hex(line["new"]) for line in lines if line["change"] == "added"]
        assert page.locator("#functions td:nth-child(3)").all_text_contents() == added
        page.fill("#search", "ONERROR")
        page.click("#functions tbody tr")
        assert HOSTILE in page.text_content("#chosen") and HOSTILE in page.text_content("#texts")
        assert fits_its_width(page) and [each for each in page.requests if not each.startswith("data:")] == [address]


def test_a_function_is_chosen_by_keys_or_in_the_picture(browser, drawn):  # noqa: F811
    address, lines = drawn
    with page_in(browser) as page:
        page.goto(address)
        page.focus("#search")
        for key in ("Tab", "PageDown", "ArrowDown"):
            page.keyboard.press(key)
        assert hex(lines[13]["old"]) in page.text_content("#chosen")
        assert hex(lines[13]["old"]) in page.evaluate("document.activeElement.textContent")
        page.click("#ribbons", position={"x": 5, "y": 1})
        assert hex(min(line["old"] for line in lines if line["old"])) in page.text_content("#chosen")
