"""What unpacking gives for some bytes, before any program is read."""

from kinsift.inputs.containers.unpacker import unpack
from kinsift.inputs.options import Limits, ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Failure


def lines(data, passwords=(), **limits):
    found = []
    options = ReadOptions(cache=False, passwords=passwords, limits=Limits(**limits))
    unpack(found.append, File("x", data, len(data), given=True), options)
    return found


def contents(data, **options):
    return {item.id: item.content for item in lines(data, **options) if isinstance(item, File)}


def reasons(data, **limits):
    return [item.reason for item in lines(data, **limits) if isinstance(item, Failure) and item.verdict == "error"]
