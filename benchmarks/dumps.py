"""Dumps, bare code, data and inflated files, through the command.

dumps.py dumps FOLDER... --count 100      PE files in folders by family, each dumped in eight ways
dumps.py slices FOLDER... --count 100     4 kB of each one's code, and 1 kB to see whether it is taken for code
dumps.py data FOLDER... --count 5000      files that are no programs
dumps.py padding PROGRAM --megabytes 900  time and memory, wherever the padding lies
dumps.py corruptions --count 10000        of each reader's small input

The model learns the chosen files. A dump is right if it gets the family that its original gets.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import compiled
from dumped import dumps
from inflated import PLACES, inflated
from input_files import corrupted
from program_samples import SOURCES, apk, zipped

from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES
from kinsift.filetypes.identify import executable_type, identify, layout_of
from kinsift.filetypes.pe import EXECUTABLE, PeHeaders
from kinsift.inputs.containers.survey import may_hold_more
from kinsift.inputs.containers.unpacker import unpack
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.programs.dumps.modules import module_spans
from kinsift.programs.dumps.read import read_unmarked
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program

LARGEST = 3 << 20
SLICE, SHORT_SLICE = 4096, 1024
# Runs a command, and prints the CPU seconds of all its processes, and the peak of the sum of their memory.
MEASURED = """
import psutil, subprocess, sys, time
child, peak, seconds = psutil.Popen(sys.argv[1:]), 0, {}
while child.poll() is None:
    try:
        # Until it has started its own program, a child shares its parent's memory.
        family = [child, *(each for each in child.children(recursive=True) if each.cmdline() != sys.argv[1:])]
        peak = max(peak, sum(each.memory_info().rss for each in family))
        seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
    except psutil.Error:
        pass
    time.sleep(0.02)
print(sum(seconds.values()), peak)
"""


def kinsift(*arguments):
    done = subprocess.run([sys.executable, "-m", "kinsift", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode and not done.stdout:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()] if "jsonl" in arguments else []


def files_under(folders):
    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return random.Random(0).sample(paths, len(paths))


def plain_pe_files(folders, count):
    """Drawn at random. Wrappers and packed files are left out: their memory is not their file, mapped."""
    chosen = []
    for path in files_under(folders):
        data = path.read_bytes() if path.stat().st_size <= LARGEST else b""
        if data.startswith(b"MZ") and not may_hold_more(data) and not read_program(data).opaque:
            chosen.append(path)
        if len(chosen) == count:
            break
    return chosen


def judged(paths, variants):
    """Print, for each kind of variant, how the lines of its files compare with those of their originals."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "test").mkdir()
        for number, path in enumerate(paths):
            (work / "train" / path.parent.name).mkdir(parents=True, exist_ok=True)
            (work / "train" / path.parent.name / path.name).symlink_to(path.resolve())
            for way, data in ({"original": path.read_bytes()} | variants(path.read_bytes(), number)).items():
                (work / "test" / f"{number}={way}").write_bytes(data)
        kinsift("train", work / "train", "-o", work / "model")
        lines = defaultdict(list)
        for line in kinsift("classify", work / "model", work / "test", "--format", "jsonl", "--jobs", 1):
            lines[tuple(Path(line["id"].split("!")[0]).name.split("="))].append(line)
    outcomes = defaultdict(Counter)
    for (number, way), found in lines.items():
        family = paths[int(number)].parent.name
        named = {line["family"] for line in found if line["verdict"] == "known"}
        outcome = "right" if named == {family} else "WRONG" if named else found[-1]["verdict"]
        outcomes[way][outcome] += 1
        if outcome == "WRONG" or (outcome != "right" and "slice" not in way):
            print(paths[int(number)], way, outcome, named or "", found[-1]["reason"], file=sys.stderr)
    for way, counts in outcomes.items():
        print(f"{way:24}", dict(counts))


def code_slices(data, seed):
    headers = PeHeaders(data)
    code = max((each for each in headers.sections if each.flags & EXECUTABLE), key=lambda each: each.size)
    chance, size = random.Random(seed), min(code.size, code.stored_size)
    if layout_of(data).is_managed or size < SLICE:
        return {}
    start = code.offset + chance.randrange(size - SLICE + 1)
    return {"4 kB slice": data[start : start + SLICE], "1 kB slice": data[start : start + SHORT_SLICE]}


def data(arguments):
    """Whatever its type, each file is offered to the readers of dumps, as it would be with its first bytes damaged."""
    counts = Counter()
    for path in files_under(arguments.paths):
        if not SHORT_SLICE <= path.stat().st_size <= LARGEST:
            continue
        content = path.read_bytes()
        type = identify(content[:LONGEST_HEAD_BYTES], path.name)
        # Text is too easy, and archives may hold programs as they are.
        if (
            type.reader
            or type.text is not None
            or type.name in ("ar", "coff-object", "tar", "zip", "script")
            or executable_type(content)
        ):
            continue
        counts[type.name] += 1
        try:
            print("taken for code:", path, type.name, read_unmarked(content, None).architecture)
            counts["TAKEN FOR CODE"] += 1
        except UnreadableProgram:
            pass
        if counts.total() - counts["TAKEN FOR CODE"] == arguments.count:
            break
    print(dict(counts.most_common()))


def padding(arguments):
    (path,), size = arguments.paths, arguments.megabytes * 10**6 // 4096 * 4096
    noise = np.random.default_rng(0).bytes
    fillings = {
        "zeros": lambda: bytes(size),
        "pattern": lambda: noise(64) * (size // 64),
        "random": lambda: noise(size),
    }
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "train" / "family").mkdir(parents=True)
        (work / "train" / "family" / "1").symlink_to(path.resolve())
        (work / "train" / "other").mkdir()
        (work / "train" / "other" / "1").write_bytes(compiled.program("alder").read_bytes())
        kinsift("train", work / "train", "-o", work / "model")
        for name, filling in fillings.items():
            for place in (place for place in PLACES if not arguments.only or f"{name}, {place}" in arguments.only):
                (work / "padded").write_bytes(inflated(path.read_bytes(), place, filling()))
                command = [
                    "-m",
                    "kinsift",
                    "classify",
                    work / "model",
                    work / "padded",
                    "--format",
                    "jsonl",
                    "--no-cache",
                ]
                done = subprocess.run([sys.executable, "-c", MEASURED, sys.executable, *command], capture_output=True)
                *lines, usage = done.stdout.splitlines()
                seconds, peak = map(float, usage.split())
                verdicts = [(line["verdict"], line["family"]) for line in map(json.loads, lines)]
                print(f"{name:8} {place:17} {seconds:5.1f} CPU s {peak / 1e9:5.2f} GB", verdicts, flush=True)


def corruptions(arguments):
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    small = {
        target: compiled.build(compiled.family_source("alder", functions=4), target, "-O2").read_bytes()
        for target in ("pe32", "pe64", "elf64")
    }
    managed = (SOURCES / "Sample.dll").read_bytes()
    ways = ("no signatures", "wiped", "file, wiped")
    code = compiled.program("alder", 0, "pe64").read_bytes()[1024:3072]

    def read_dump(content):
        module_spans(content)
        read_program(content)

    def open_archive(content):
        unpack(lambda _: None, File("file", content, len(content)), ReadOptions(cache=False))

    process = (0x10000).to_bytes(8, "little") + bytes.fromhex("00100000 00100000 00000200 40000000") + code * 2
    readers = {
        "pe": (read_program, [small["pe32"], small["pe64"]]),
        "elf": (read_program, [small["elf64"]]),
        "dump": (read_dump, [dumps(small[target])[way] for target in ("pe32", "pe64") for way in ways]),
        "managed dump": (read_dump, [dumps(managed)[way] for way in ways]),
        "bare code": (read_program, [code]),
        "padding": (read_program, [inflated(small[target], "new section", bytes(1 << 20)) for target in small]),
        "app": (read_program, [apk(), zipped({"base.apk": apk(), "split_a.apk": apk()})]),
        "zip": (open_archive, [zipped({"a": b"a" * 99}) + zipped({"b": b"b"}) + bytes(99)]),
        "process memory": (open_archive, [process * 2]),
    }
    for name, (read, seeds) in readers.items():
        counts, slowest = Counter(), 0.0
        for seed in range(arguments.count if name in (arguments.only or readers) else 0):
            whole, start = seeds[seed % len(seeds)], time.process_time()
            content = corrupted(whole[: 1 << 16], f"{name}{seed}") + whole[1 << 16 :]
            try:
                read(content)
                counts["read"] += 1
            except UnreadableProgram:
                counts["refused"] += 1
            except Exception as error:
                counts["TRACEBACK"] += 1
                print(name, seed, repr(error), file=sys.stderr)
            slowest = max(slowest, time.process_time() - start)
        print(f"{name:15}", dict(counts), f"slowest {slowest:.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["dumps", "slices", "data", "padding", "corruptions"])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--megabytes", type=int, default=900)
    parser.add_argument("--only", nargs="+", help="readers to corrupt, or paddings such as 'zeros, overlay'")
    arguments = parser.parse_args()
    if arguments.part in ("dumps", "slices"):
        judged(plain_pe_files(arguments.paths, arguments.count), dumps if arguments.part == "dumps" else code_slices)
    else:
        {"data": data, "padding": padding, "corruptions": corruptions}[arguments.part](arguments)


if __name__ == "__main__":
    main()
