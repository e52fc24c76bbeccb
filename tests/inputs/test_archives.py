import gzip
import hashlib
import lzma
import random
import shutil
import subprocess
import sys

import pytest
from input_files import seven_zipped, tarred, zipped

from kinsift.inputs.containers.unpacker import unpack
from kinsift.inputs.file_reader import Reader
from kinsift.inputs.options import Limits, ReadOptions
from kinsift.inputs.walk import File

MEMBERS = {"alder/one.exe": b"first" * 99, "birch/deep/two.exe": b"second" * 99, "empty": b""}


def unpacked(data, name="set", **options):
    """Each member's bytes, or the reason why there are none."""
    found = []
    unpack(found.append, File(name, data, len(data), given=True), ReadOptions(**options))
    return {f.origin.id.removeprefix(f"{name}!"): f.content if isinstance(f, File) else f.reason for f in found}


def by_tool(tmp_path, command, members=MEMBERS):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} makes this archive")
    for name, data in members.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
    subprocess.run([*command, "../set.out", "."], cwd=tmp_path / "in", check=True, capture_output=True)
    return (tmp_path / "set.out").read_bytes()


@pytest.mark.parametrize(
    "pack",
    [
        zipped,
        lambda members: zipped(members, "infected"),
        seven_zipped,
        lambda members: seven_zipped(members, password="infected", header_encryption=True),
        tarred,
        *(lambda members, mode=mode: tarred(members, f"w:{mode}") for mode in ("gz", "bz2", "xz")),
    ],
)
def test_members_come_out_whole(pack):
    assert unpacked(pack(MEMBERS)) == MEMBERS


@pytest.mark.parametrize(
    "command",
    [
        ["zip", "-r", "-P", "secret"],
        ["7z", "a", "-tzip", "-mem=AES256", "-psecret"],
        ["7z", "a", "-t7z", "-psecret"],
        ["7z", "a", "-t7z", "-psecret", "-mhe=on", "-ms=off"],
    ],
)
def test_archives_of_real_tools_need_their_password(tmp_path, command):
    data = by_tool(tmp_path, command)
    assert unpacked(data, passwords=("wrong", "secret")) == MEMBERS
    assert all("--password" in reason for reason in unpacked(data).values() if reason)


def test_large_zipcrypto_members_take_the_compiled_cipher(tmp_path):
    members = {"large": random.Random(0).randbytes(1_500_000), "small": b"x"}
    assert unpacked(by_tool(tmp_path, ["zip", "-r", "-P", "infected"], members), passwords=("wrong",)) == members
    assert "kinsift.inputs.containers.zip_crypto" in sys.modules


@pytest.mark.parametrize(
    "options",
    ["-t7z -mf=BCJ2", "-t7z -mf=ARMT", "-t7z -m0=PPMd", "-tzip -mm=Deflate64", "-tzip -mm=BZip2", "-tzip -mm=LZMA"],
)
def test_every_filter_and_method_is_decoded(tmp_path, options):
    assert unpacked(by_tool(tmp_path, ["7z", "a", *options.split()])) == MEMBERS


@pytest.mark.parametrize("options", [[], ["-mf=BCJ2"]])
def test_a_solid_archive_too_large_to_hold_comes_out_member_by_member(tmp_path, monkeypatch, options):
    monkeypatch.setattr("kinsift.inputs.containers.seven_zip._AT_ONCE_BYTES", 100)
    monkeypatch.setattr("kinsift.inputs.containers.seven_zip._USUAL_RATIO", 0)
    assert unpacked(by_tool(tmp_path, ["7z", "a", "-t7z", "-pinfected", *options])) == MEMBERS


@pytest.mark.parametrize("options", ["-t7z -m0=LZMA2:c=64k", "-t7z -mf=BCJ2 -pinfected", "-tzip -mm=xz"])
def test_an_archive_that_invites_several_decoding_threads_is_read(tmp_path, options):
    members = {name: random.Random(name).randbytes(1000) * 3000 for name in "ab"}
    data = by_tool(tmp_path, ["7z", "a", "-mx1", "-mmt4", *options.split()], members)
    with Reader(ReadOptions(jobs=1, limits=Limits(seconds=30))) as reader:
        assert {file.name: file.content for file in reader.unpack(File("set", data, len(data)))} == members


def test_a_member_reads_as_the_bare_file_and_is_labelled_by_its_folder(read, alder):
    batch = read("set.tar.gz", tarred({"./set/alder/x.zip": zipped({"tmp/x.exe": alder}, "infected")}, "w:gz"))
    (origin,) = batch.origins
    assert origin.id.endswith("set.tar.gz!./set/alder/x.zip!tmp/x.exe")
    assert (origin.family, origin.sha256) == ("alder", hashlib.sha256(alder).hexdigest())
    assert batch.samples[0].opcodes.tolist() == read("bare", alder).samples[0].opcodes.tolist()


def test_single_compressed_files():
    assert unpacked(gzip.compress(lzma.compress(b"x")), "a.exe.xz.gz") == {"a.exe.xz!a.exe": b"x"}
    assert "file size limit" in unpacked(gzip.compress(bytes(999)), limits=Limits(file_bytes=99))["set"]
    assert unpacked(gzip.compress(b"x"), limits=Limits(file_bytes=1 << 60)) == {"set": b"x"}  # nothing is reserved


def test_an_app_stays_whole():
    app = zipped({"AndroidManifest.xml": b"", "classes.dex": b"dex"})
    assert unpacked(zipped({"a": app}), limits=Limits(nesting=1)) == {"a": app}


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_names_that_climb_out_are_only_names(pack, tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    monkeypatch.chdir(tmp_path / "a")
    assert unpacked(pack({"../x": b"x"})) == {"../x": b"x"}
    assert list(tmp_path.rglob("*")) == [tmp_path / "a"]


@pytest.mark.parametrize("pack", [zipped, seven_zipped, tarred])
@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        (Limits(members=2), "past the limit of 2 members"),
        (Limits(unpacked_bytes=600), "past the unpacked size limit of 600 bytes"),
        (Limits(file_bytes=600, expansion=0), "past the expansion limit"),
        (Limits(nesting=0), "past the nesting limit"),
    ],
)
def test_an_archive_past_a_limit_names_it(pack, limits, reason):
    assert reason in unpacked(pack(MEMBERS), limits=limits)["set"]


@pytest.mark.parametrize("pack", [zipped, seven_zipped, tarred])
def test_one_oversized_member_costs_only_itself(pack):
    found = unpacked(pack(MEMBERS), limits=Limits(file_bytes=500))
    assert found == MEMBERS | {"birch/deep/two.exe": "past the file size limit of 500 bytes"}


def test_limits_count_across_nested_archives():
    inner = zipped(MEMBERS)
    assert "past the limit of 6 members" in unpacked(zipped({"a": inner, "b": inner}), limits=Limits(members=6))["set"]


def test_damage_is_never_silent():
    whole = tarred(MEMBERS)
    for damaged in (whole[:1030], whole[:1024] + b"x" * 512 + whole[1536:]):
        found = unpacked(damaged)
        assert found["alder/one.exe"] == MEMBERS["alder/one.exe"]
        assert "cut short or damaged" in found["set"]
    assert unpacked(zipped({})) == {"set": "the archive holds no files"}
    assert "damaged" in unpacked(zipped(MEMBERS)[:-30])["set"]
