"""How well own functions are told from a static C library's, against symbols: benchmarks/own_code.py WORK

WORK is the folder of scripts/knowledge/build.py. The "own" code is a small real library that the built-in knowledge
does not hold, under a `main` that calls it, linked statically by Debian 12's compiler for each processor. The
knowledge is assembled three times: whole, without Debian 12's C runtime, and without any for that processor.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1] / "scripts" / "knowledge"))
from build import assemble, source_keys
from registries import Package, members
from sources import read_sources

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.attribution import Attribution, AttributionSettings
from kinsift.programs.read import read_program

COMPILERS = {"amd64": "gcc", "armhf": "arm-linux-gnueabihf-gcc", "mipsel": "mipsel-linux-gnu-gcc"}
SAME_PROCESSOR = {"amd64": r"amd64|linux-64", "armhf": r"armhf|armel", "mipsel": r"mips"}
OWN_CODE = ("libconfuse-dev", "libpopt-dev", "libcdb-dev", "libargtable2-dev")


def built(package, processor, work):
    """The stripped program, and for each function whether its symbol is the own code's."""
    found = members(Package("debian", package, "", f"bookworm/{processor}"), r"/lib\w+(?<!_pic)\.a$", work)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "own.a").write_bytes(next(found)[1])
        listed = subprocess.run(["nm", "-g", "--defined-only", folder / "own.a"], capture_output=True, text=True).stdout
        called = re.findall(r" T (\w+)", listed)[:12]
        calls = "".join(f"if (count == {number}) {name}();" for number, name in enumerate(called))
        (folder / "main.c").write_text(
            "".join(f"void {name}();" for name in called) + f"int main(int count) {{{calls}}}"
        )
        link = ["-O2", "-w", "-static", "main.c", "-Wl,--whole-archive", "own.a", "-Wl,--no-whole-archive", "-lm"]
        subprocess.run([COMPILERS[processor], *link, "-Wl,-Map=map"], cwd=folder, check=True, capture_output=True)
        data = (folder / "a.out").read_bytes()
        # The map gives each input section's place, size and file.
        pieces = re.findall(
            r"^ \.text\S*\s+0x(\w+)\s+0x(\w+) (own\.a|/tmp/)", (folder / "map").read_text(), re.MULTILINE
        )
    program = read_program(data)
    is_own = np.zeros(len(program.addresses), bool)
    for start, size, _ in pieces:
        is_own |= (program.addresses >= int(start, 16)) & (program.addresses < int(start, 16) + int(size, 16))
    return program, is_own


def is_for(source, processor):
    cross = re.search(r"-(\w+)-cross$", source.package.name)
    return bool(re.search(SAME_PROCESSOR[processor], cross[1] if cross else source.package.platform))


def knowledges(found, processor):
    def without(is_left_out):
        return assemble(each for each in found if not is_left_out(each[0]))

    yield "this build", without(lambda source: False)
    yield "other versions", without(lambda source: source.package.platform.startswith("bookworm"))
    yield "other processors", without(lambda source: is_for(source, processor))


def measured(program, is_own, knowledge, settings):
    said = Attribution(Tokenizer(program), knowledge, settings).own_functions
    sizes = np.diff(program.bounds)
    return {
        "own kept": sizes @ (said & is_own) / (sizes @ is_own),
        "library kept": sizes @ (said & ~is_own) / (sizes @ ~is_own),
    }


def main():
    work = Path(sys.argv[1]).resolve()
    found = [(source, source_keys(source, work)) for source in read_sources()]
    rows = []
    for processor in COMPILERS:
        programs = [built(package, processor, work) for package in OWN_CODE]
        for known, knowledge in knowledges(found, processor):
            for program, is_own in programs:
                # As if the authors had encrypted their strings.
                own_strings = np.zeros(len(program.strings), bool)
                own_strings[program.string_uses[is_own[program.string_uses[:, 0]], 1]] = True
                for strings, variant in (("plain", program), ("hidden", program.without_strings(own_strings))):
                    figures = measured(variant, is_own, knowledge, AttributionSettings())
                    rows.append({"known": known, "own strings": strings, "processor": processor} | figures)
    print(pd.DataFrame(rows).groupby(["known", "own strings", "processor"], sort=False).mean().unstack().round(3))


if __name__ == "__main__":
    main()
