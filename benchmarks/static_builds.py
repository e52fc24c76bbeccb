"""Statically linked programs, trained on one build and named on the others: benchmarks/static_builds.py WORK SET...

WORK is the folder of scripts/encoder/train.py. Half of a set's programs train, by their x86-64 builds' code alone,
and the other half are strangers on the same C library; then the halves change places. The sets are

  debian     Debian's static programs, for six processors
  compiled   four of the stb libraries under an empty `main`, built with other options, compilers and processors.
             It needs Debian's cross-compilers and MinGW. Nothing that is built is run.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path += [str(Path(__file__).parents[1] / "scripts" / folder) for folder in ("encoder", "knowledge")]
from builds import read_builds
from debian_index import index_of
from linking import ZIG
from registries import members

TRAINED = "amd64"
LIBRARIES = ("stb_truetype", "stb_image_write", "stb_sprintf", "stb_dxt")
COMPILERS = {
    TRAINED: "gcc -O2",
    "-O0": "gcc -O0",
    "-Os": "gcc -Os",
    "clang": f"{ZIG} cc -target x86_64-linux-gnu -O2 -g0",
    "mingw32": "i686-w64-mingw32-gcc -O2",
    **{name: f"{name}-linux-gnu-gcc -O2" for name in ("powerpc", "sh4", "m68k", "sparc64", "riscv64")},
}


def debian(work):
    for build in read_builds("static"):
        yield build.project, build.package.platform.split("/")[1], build.file(work)


def compiled(work):
    folder = work / "compiled"
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in members(index_of("bookworm/amd64", work).entries["libstb-dev"].package, r"\.h$", work):
        (folder / Path(name).name).write_bytes(data)
    for library in LIBRARIES:
        lines = ["#include <string.h>", f"#define {library.upper()}_IMPLEMENTATION", f'#include "{library}.h"']
        (folder / "main.c").write_text("\n".join([*lines, "int main(void) { return 0; }"]))
        for build, compiler in COMPILERS.items():
            if not (path := folder / f"{library}-{build}.exe").exists():
                linker = "gcc" if build == "clang" else compiler
                for command in (f"{compiler} -w -c main.c -o main.o", f"{linker} -static -s main.o -lm -o {path.name}"):
                    subprocess.run(command.split(), cwd=folder, check=True)
            yield library, build, path


def kinsift(*arguments):
    return subprocess.run([sys.executable, "-m", "kinsift", *arguments], capture_output=True, check=True).stdout


def verdicts(files, known, work):
    files = files.assign(known=files.program.isin(known))
    trains = files.known & (files.build == TRAINED)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        folder = Path(scratch)
        for row in files[trains].itertuples():
            (folder / "train" / row.program).mkdir(parents=True)
            os.link(row.path, folder / "train" / row.program / "sample")
        kinsift("train", folder / "train", "-o", folder / "model", "--views", "code")
        lines = kinsift("classify", folder / "model", *files.path[~trains], "--format", "jsonl").splitlines()
    found = pd.DataFrame(map(json.loads, lines))
    return files[~trains].join(found.set_index(found.id.map(Path))[["verdict", "nearest", "score"]], on="path")


def main():
    work = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:]:
        files = pd.DataFrame({"debian": debian, "compiled": compiled}[name](work), columns=["program", "build", "path"])
        programs = sorted(set(files.program))
        table = pd.concat(verdicts(files, known, work) for known in (programs[::2], programs[1::2]))
        print(f"{name}: scores\n{table.pivot_table('score', ['known', 'program'], 'build').round(2).to_string()}")
        named = table.verdict == "known"
        rightly = (named & (table.nearest == table.program))[table.known]
        print(f"known, named rightly: {rightly.sum()} of {len(rightly)}")
        print(f"strangers named: {named[~table.known].sum()} of {(~table.known).sum()}")


if __name__ == "__main__":
    main()
