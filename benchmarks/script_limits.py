"""Time the reading of ordinary, padded and hostile scripts, in CPU time and under a memory cap of 2 GB.

script_limits.py FOLDER... --corruptions 10000

The folders supply ordinary scripts of 35 to 70 kB. Everything else is made here. Nothing is run.
"""

import argparse
import base64
import random
import resource
import statistics
import sys
import time
import zlib
from collections import Counter, defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from input_files import corrupted
from pygments.lexers import get_lexer_by_name
from script_samples import LANGUAGES, script

from kinsift.filetypes.identify import looks_like_program
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program
from kinsift.programs.scripts.peeling import payloads
from kinsift.programs.scripts.read import read_script

MEMORY_CAP = 2 << 30
USUAL_BYTES, PADDED_BYTES, HOSTILE_BYTES = 50_000, 20_000_000, 1_000_000
FILES_PER_LANGUAGE = 15
JUNK = {
    "comments": ("javascript", "// {0} {1} {0}\n"),
    "block comments": ("javascript", "/* {0} {1} */"),
    "unread constants": ("javascript", 'var {0} = "{1}";\n'),
    "unread constants on one line": ("javascript", 'var {0}="{1}";'),
    "one repeated line": ("javascript", "this.filler.call('the same again', 12);\n"),
    "filler functions": ("javascript", "function {0}(a) {{ return a + '{1}{1}'; }}\n"),
    "VBScript comments": ("vbscript", "' {0} {1}\n"),
    "VBScript constants": ("vbscript", 'Dim {0}\n{0} = "{1}"\n'),
    "PowerShell constants": ("powershell", "${0} = '{1}'\n"),
    "batch comments": ("batch", "rem {0} {1}\n"),
    "batch constants": ("batch", "set {0}={1}\n"),
    "shell comments": ("shell", "# {0} {1}\n"),
}
REPEATED = (
    "(",
    "[",
    "{",
    "((a)",
    "'",
    '"\\',
    "`${",
    "$(",
    "/*",
    "/[",
    "<<A\n",
    "%a",
    "a=>",
    "eval(",
    "1+",
    "!",
    "<script ",
)


def timed(read, data):
    start = time.process_time()
    try:
        result = read(data)
    except UnreadableProgram as refusal:
        result = refusal
    return time.process_time() - start, result


def ordinary(folders):
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    files = [path for path in files if 0.7 < path.stat().st_size / USUAL_BYTES < 1.4]
    random.Random(0).shuffle(files)
    for language in LANGUAGES:
        read_program(script(language).encode())  # its lexer is compiled once in a process
    ours, lexed = defaultdict(list), defaultdict(list)
    for data in (path.read_bytes() for path in files):
        if data.isascii() and looks_like_program(data):
            seconds, program = timed(read_program, data)
            language = getattr(program, "architecture", "")
            if language in LANGUAGES and len(ours[language]) < FILES_PER_LANGUAGE:
                ours[language].append(seconds * USUAL_BYTES / len(data))
                lexer = get_lexer_by_name(language)
                lexed[language].append(timed(list, lexer.get_tokens(data.decode()))[0] * USUAL_BYTES / len(data))
            if sum(map(len, ours.values())) >= 4 * FILES_PER_LANGUAGE:
                break
    for language, times in ours.items():
        median, peer = (1000 * statistics.median(each) for each in (times, lexed[language]))
        print(
            f"{language}: {len(times)} files, {median:.0f} ms at the median, {1000 * max(times):.0f} at most", end="; "
        )
        print(f"Pygments only lexes them in {peer:.0f}")


def plain_programs():
    """What the scripts' channels add to reading a native program and making its row."""
    paths = sorted(path for path in Path("/usr/bin").iterdir() if path.is_file() and path.stat().st_size < 100_000)
    files = [data for data in map(Path.read_bytes, paths[::8]) if data.startswith(b"\x7fELF")][:20]
    every = ProgramTokens()
    fewer = ProgramTokens(channels={name: each for name, each in every.channels.items() if "script" not in name})
    programs = list(map(read_program, files))
    reading = min(timed(list, map(read_program, files))[0] for _ in range(3))
    rounds = [[timed(each.transform, programs)[0] for each in (every, fewer)] for _ in range(7)]
    with_scripts, without = map(min, zip(*rounds, strict=True))
    print(f"{len(files)} native programs cost {(with_scripts - without) / (reading + without):.1%} more")


def padded():
    rng = random.Random(0)
    for kind, (language, line) in JUNK.items():
        count = PADDED_BYTES // len(line.format("x" * 13, "x" * 24)) // 2
        halves = [
            [line.format(f"j{rng.randbytes(6).hex()}", rng.randbytes(12).hex()) for _ in range(count)] for _ in "ab"
        ]
        data = "".join([*halves[0], "\n", script(language), *halves[1]]).encode()
        seconds, program = timed(read_script, data)
        added = set(program.strings) ^ set(read_program(script(language).encode()).strings)
        print(f"20 MB of {kind}: {seconds:.1f} s, {len(added)} strings differ", flush=True)


def hostile():
    def wrapped(code):
        return b"<?php eval(gzuncompress(base64_decode('%s')));" % base64.b64encode(zlib.compress(code[5:]))

    layers = script("php").encode()
    for _ in range(200):
        layers = wrapped(layers)
    squeezer = zlib.compressobj()
    zeros = b"".join([*(squeezer.compress(bytes(1 << 20)) for _ in range(300)), squeezer.flush()])
    bombs = {
        "200 layers": layers,
        "300 MB of zeros": b"var d = '%s'; console.log(d);" % base64.b64encode(zeros),
        "60 MB of code": wrapped(b"<?php " + b"f(1);" * 12_000_000),
        "doubling": b"var a = 'xx';" + b"a = a + a;" * 60,
        "doubling in batch": b"@echo off\nset a=xxxx\n" + b"set a=%a%%a%%a%%a%\n" * 30,
        "replacing": b"var a = 'xx'" + b".replace(/x/g, 'xxxxxxxx')" * 40,
        "calls that fork": b"function f(a) { return f(a) + f(a) }" + b"console.log(f('x'));" * 1000,
        "many evaluations": b"var a = 1;" + b"eval('f(1)');" * 100_000,
    }
    for kind, data in bombs.items():
        seconds, result = timed(read_script, data)
        print(f"{kind}: {seconds:.1f} s, {result if isinstance(result, Exception) else 'read'}")
    times = {}
    for language in LANGUAGES:
        for piece in REPEATED:
            data = (script(language) + piece * (HOSTILE_BYTES // 20 // len(piece))).encode()
            times[language, piece] = timed(read_script, data)[0]
    slowest = max(times, key=times.get)
    data = (script(slowest[0]) + slowest[1] * (HOSTILE_BYTES // len(slowest[1]))).encode()
    print(f"50 kB of one opening: {times[slowest]:.2f} s for {slowest}; 1 MB: {timed(read_script, data)[0]:.1f} s")


def corruptions(count):
    """A traceback ends the run."""
    seeds = {language: script(language) for language in LANGUAGES}
    seeds["markup"] = f"<html><script>{seeds['javascript']}</script><script language=vbs>{seeds['vbscript']}</script>"
    seeds["encoded"] = "#@~^DgAAAA==\\ko$K6,JC\x7fV^GJqAQAAA==^#~@"
    for name, seed in seeds.items():
        outcomes, slowest = Counter(), 0.0
        for number in range(count):
            data = corrupted(seed.encode(), f"{name}{number}")
            seconds, result = timed(lambda data: (payloads(data), read_script(data)), data)
            outcomes["refused" if isinstance(result, Exception) else "read"] += 1
            slowest = max(slowest, seconds)
        print(f"{name}: {dict(outcomes)}, the slowest in {slowest:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--corruptions", type=int, default=10_000, help="for each language")
    parser.add_argument("--only", nargs="+", choices=("ordinary", "plain", "padded", "hostile", "corruptions"))
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    parts = {
        "ordinary": lambda: ordinary(arguments.folders),
        "plain": plain_programs,
        "padded": padded,
        "hostile": hostile,
        "corruptions": lambda: corruptions(arguments.corruptions),
    }
    for name in arguments.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
