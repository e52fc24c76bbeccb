import struct

import pytest
from input_files import zipped

from kinsift.inputs.containers.unpacker import unpack
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File

FIRST, SECOND = {"a.txt": b"first " * 99}, {"b.txt": b"second " * 99}


def lines(data):
    found = []
    unpack(found.append, File("z", data, len(data)), ReadOptions())
    return {f.origin.id[2:]: f.content if isinstance(f, File) else (f.verdict, f.reason) for f in found}


def with_field(data, field, value):
    copy = bytearray(data)
    struct.pack_into("<I", copy, data.index(b"PK\1\2") + field, value)
    return bytes(copy)


def test_joined_zips_give_up_all_their_members():
    assert lines(zipped(FIRST) + zipped(SECOND)) == FIRST | SECOND
    assert lines(zipped(FIRST, "infected") + zipped(SECOND) + zipped({})) == FIRST | SECOND


def test_bytes_of_no_member_are_mentioned():
    found = lines(zipped(FIRST) + bytes(200_000))
    verdict, reason = found.pop("(stray bytes)")
    assert (found, verdict) == (FIRST, "unsupported")
    assert reason.startswith("200,000 bytes")


def test_a_program_among_stray_bytes_gets_a_line(alder):
    assert alder in lines(zipped(FIRST) + alder).values()


def test_a_zip_that_is_cut_short_behind_a_whole_one_is_an_error():
    assert lines(zipped(FIRST) + zipped(SECOND)[:-10])["(stray bytes)"][0] == "error"


@pytest.mark.parametrize("size", [3, 9999])
def test_the_checksum_decides_and_not_the_stated_size(size):
    assert lines(with_field(zipped(FIRST), 24, size)) == FIRST
    assert lines(with_field(zipped(FIRST), 16, size))["a.txt"] == ("error", "damaged: its checksum does not match")
