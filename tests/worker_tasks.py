"""Tasks that misbehave as native parsers do."""

import faulthandler
import os
import re
import time


def own_id(emit):
    print("parsers print")
    emit(os.getpid())


def crash(emit):
    faulthandler._sigsegv()  # on Windows, ctypes would turn a bad read into an OSError


def hang(emit):
    emit(os.getpid())
    re.match(r"(a*)*b", "a" * 99)  # holds the interpreter lock


def sleep(emit):
    emit(os.getpid())
    time.sleep(60)


def swell(emit):
    held = []
    while len(held) < 100:
        held.append(b"x" * 10_000_000)
        time.sleep(0.01)


def fail(emit):
    emit("first")
    raise KeyError("x")
