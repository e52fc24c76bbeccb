"""What opening wrappers costs, and how it stands up to damage and bombs.

wrappers.py corruptions [--count 10000] [--only NAME]   seeded damage to a small file of each format
wrappers.py bombs                                       seconds and peak memory until each is refused
wrappers.py cost FOLDER [--count N]                     what looking inside adds to the CPU time of plain programs
wrappers.py apps FOLDER                                 full PyInstaller builds of real apps, which are kept in FOLDER
"""

import argparse
import base64
import faulthandler
import json
import multiprocessing
import os
import random
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import document_files as documents
import wrapped_files as made
from input_files import corrupted, zipped

from kinsift.filetypes.identify import executable_type, layout_of
from kinsift.inputs import file_reader, program_extractor
from kinsift.inputs.containers.unpacker import unpack
from kinsift.inputs.options import GIB, MIB, ReadOptions
from kinsift.inputs.walk import File, walk

COMMAND = [sys.executable, "-m", "kinsift"]
HANG_SECONDS = 60
APPS = {  # two releases to train on, and a later one to recognise
    "pyflakes": ("from pyflakes.api import main; main()", "3.0.1", "3.1.0", "3.2.0"),
    "pycodestyle": ("import pycodestyle; pycodestyle._main()", "2.10.0", "2.11.1", "2.12.1"),
    "tabulate": ("import tabulate; tabulate._main()", "0.8.9", "0.8.10", "0.9.0"),
    "vulture": ("from vulture.core import main; main()", "2.11"),
}


def seeds():
    small = made.holding(b"x", functions=1)
    members = {"a.exe": small}
    files = {name: make(members) for name, make in (made.ARCHIVES | made.WRAPPERS).items()}
    script = {"a.js": documents.JAVASCRIPT}
    files |= {name: make(members) for name, make in documents.DOCUMENTS.items()}
    files |= {name: make(script) for name, make in documents.HOSTS.items()}
    noise = random.Random(0).randbytes(70_000)
    parts = made.made_by(["sh", "-c", "zip -s 64k a.zip a && tar cf out a.z*"], {"a": small + noise})
    return files | {
        "macros": documents.compound({"VBA/One": documents.vba_module(documents.MACRO)}),
        "pdf-script": documents.pdf({}, documents.JAVASCRIPT),
        "lnk-command": documents.shortcut("cmd.exe", "/c echo a text"),
        "py2exe": documents.py2exe("import tool", {"tool": "print(1)"}),
        "cx-freeze": documents.cx_freeze("import tool", {"tool": "print(1)"}),
        "mbox": (b"From a@example.org Mon Jan  1 00:00:00 2024\n" + made.mail(members)) * 2,
        "split-zip": parts,
        "base64": small + base64.b64encode(small),
        "xor": small + bytes(byte ^ b"key"[place % 3] for place, byte in enumerate(small)),
        "sfx": made.stub(b"7-Zip SFX ") + made.seven_zip(members),  # the real stub would only slow each trial down
        "pyinstaller": made.pyinstaller(members),
        "launcher": made.stub(b"Fatal error in launcher: %s") + zipped({"__main__.py": b"print(1)"}),
        "apk": zipped({"AndroidManifest.xml": b"", "classes.dex": b"dex", "lib/x86/a.so": small}),
        "overlay": small + made.holding(b"x", target="elf64", functions=1),
        "resource": made.with_resource(small, small),
        "section": made.holding(made.holding(b"x", target="macho64", functions=1) + zipped(members), target="elf64"),
    }


def damage(name, data, count):
    """Three trials in four spare the stub, or a disc's empty start."""
    resource.setrlimit(resource.RLIMIT_AS, (2 * GIB + psutil.Process().memory_info().vms,) * 2)
    layout = layout_of(data)
    spared = 0x8000 if name.startswith("iso") else layout.end if layout and layout.end < len(data) else 0
    outcomes, slowest = Counter(), 0.0
    for seed in range(count):
        kept = spared if seed % 4 else 0
        damaged, lines = data[:kept] + corrupted(data[kept:], seed), []
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        start = time.process_time()
        unpack(lines.append, File("x", damaged, len(damaged)), ReadOptions(cache=False))
        slowest = max(slowest, time.process_time() - start)
        reasons = [line.reason for line in lines if getattr(line, "verdict", None) == "error"]
        outcomes["lost" if not lines else "error" if reasons else "opened"] += 1
        outcomes["out of memory"] += any("out of memory" in reason for reason in reasons)
    faulthandler.cancel_dump_traceback_later()
    print(f"{name:16} {dict(+outcomes)}, slowest {slowest:.2f} s", flush=True)


def corruptions(arguments):
    for name, data in seeds().items():
        if name in (arguments.only or [name]):
            trial = multiprocessing.get_context("fork").Process(target=damage, args=(name, data, arguments.count))
            trial.start()
            trial.join()
            if trial.exitcode:
                print(f"{name:16} CRASHED OR HUNG, with status {trial.exitcode}", flush=True)


def deflated_zeros(size):
    """Raw deflate, made by repeating one block."""
    packer = zlib.compressobj(9, wbits=-15)
    return (packer.compress(bytes(16 * MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * (size // (16 * MIB)) + packer.flush()


def many_members(count):
    """A Zip64 file whose entries all name one empty member."""
    member = struct.pack("<4s5H3I2H", b"PK\3\4", 20, 0, 0, 0, 33, 0, 0, 0, 1, 0) + b"a"
    directory = (struct.pack("<4s6H3I5H2I", b"PK\1\2", 20, 20, 0, 0, 0, 33, 0, 0, 0, 1, *[0] * 6) + b"a") * count
    end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, len(directory), len(member))
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, len(member + directory), 1)
    return (
        member
        + directory
        + end
        + locator
        + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *[0xFFFF] * 2, *[2**32 - 1] * 2, 0)
    )


def nested(data, levels, width):
    for _ in range(levels):
        data = zipped({str(number): data for number in range(width)})
    return data


def bomb_files():
    zeros = deflated_zeros(8 * GIB)
    gzipped = b"\x1f\x8b\x08" + bytes(7) + zeros
    installer = made.nsis({"a": b"x"}, "zlib")
    header = installer.index(b"\xef\xbe\xad\xdeNullsoftInst") - 4
    (script,) = struct.unpack_from("<I", installer, header + 28)
    installer = bytearray(installer[: header + 32 + script % 2**31] + struct.pack("<I", len(zeros) + 2**31) + zeros)
    struct.pack_into("<I", installer, header + 24, len(installer) - header + 4)
    program = made.holding(b"x", functions=1)
    carriers = program
    for _ in range(200):
        carriers = made.stub(b"RarSFX") + made.rar({"a": carriers})
    encoded = program
    for _ in range(30):
        encoded = base64.b64encode(zipped({"a": encoded}))
    return {
        "zip of 2,000,001 members": many_members(2_000_001),
        "gzip of 8 GiB": gzipped,
        "zlib of 8 GiB": b"\x78\x9c" + zeros,
        "NSIS member of 8 GiB": bytes(installer) + bytes(4),
        "gzip of 8 GiB in an overlay": program + b"\x1f\x8b\x08" + bytes(7) + _deflated(program) + zeros,
        "zip, 16 wide and 6 deep": nested(b"x", 6, 16),
        "zip, 16 wide and 4 deep, of 64 MiB each": nested(zipped({"a": bytes(64 * MIB)}), 4, 16),
        "zip, 200 deep": nested(b"x", 200, 1),
        "self-extractor, 200 deep": carriers,
        "base64 of a gzip of 8 GiB": base64.b64encode(gzipped),
        "base64 of a zip, 30 deep": encoded,
        "PDF attachment of 8 GiB": b"%%PDF-1.4\n1 0 obj<</Type/EmbeddedFile/Filter/FlateDecode/Length %d>>stream\n"
        % (len(zeros) + 2)
        + (b"\x78\x9c" + zeros + b"\nendstream endobj\ntrailer<</Root 1 0 R>>\n%%EOF"),
        "slide object of 8 GiB": documents.compound(
            {"PowerPoint Document": b"\x10\0\x11\x10" + bytes(8) + b"\x78\x9c" + zeros}
        ),
        "macro of 4 GiB": documents.compound({"VBA/One": documents.vba_module(b"") + b"\x03\xb0\x02a\xfc\x0f" * 2**20}),
        "VHD of 100 GiB": made.made_by(["qemu-img", "create", "-f", "vpc", "out", "100G"], {}),
    }


def _deflated(data):
    packer = zlib.compressobj(wbits=-15)
    return packer.compress(data + bytes(4096)) + packer.flush(zlib.Z_FULL_FLUSH)


def bombs(arguments):
    """Through the command, with memory summed over it and its workers."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in bomb_files().items():
            if arguments.only and not name.startswith(tuple(arguments.only)):
                continue
            Path(folder, "bomb").write_bytes(data)
            with Path(folder, "lines").open("w+") as output:
                before, peak = _children_seconds(), 0
                command = psutil.Popen([*COMMAND, "extract", f"{folder}/bomb", "--format=jsonl"], stdout=output)
                while command.poll() is None:
                    peak = max(peak, _resident_bytes(command))
                    time.sleep(0.02)
                output.seek(0)
                lines = output.readlines()
            seconds, reason = _children_seconds() - before, json.loads(lines[-1])["error"]
            print(f"{name:42} {seconds:5.1f} CPU s {peak / MIB:5.0f} MiB {len(lines):6} lines: {reason}", flush=True)


def _children_seconds():
    return os.times().children_user + os.times().children_system


def _resident_bytes(process):
    try:
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def cost(arguments):
    """The search and the count of unread bytes are timed within a whole reading."""
    files = [file for file in walk([arguments.folder]) if executable_type(file.read(8))]
    files = random.Random(0).sample(files, min(arguments.count, len(files)))
    steps = file_reader.may_hold_more, program_extractor.unread_remark
    added = [0.0]

    def timed(step):
        def run(*given):
            start = time.thread_time()
            result = step(*given)
            added[0] += time.thread_time() - start
            return result

        return run

    file_reader.may_hold_more, program_extractor.unread_remark = map(timed, steps)
    with tempfile.TemporaryDirectory() as store:
        os.environ["KINSIFT_CACHE"] = store
        for name in ("first reading", "from the store"):
            added[0], before = 0.0, time.process_time() + _children_seconds()
            with file_reader.Reader(ReadOptions(jobs=1)) as warm:
                count = sum(piece.count for piece in warm.read_files(files, "program"))
            total = time.process_time() + _children_seconds() - before
            print(f"{name}: {total / count * 1e3:.2f} CPU ms a file, {added[0] / (total - added[0]):.1%} more")


def apps(arguments):
    folder = arguments.folder
    for app, (script, *versions) in APPS.items():
        for number, version in enumerate(versions):
            built = _built(app, version, script, folder)
            place = folder / "train" / app if number < len(versions) - 1 else folder / "test"
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(built, place)
    subprocess.run([*COMMAND, "train", folder / "train", "-o", folder / "model"], check=True)
    subprocess.run([*COMMAND, "classify", folder / "model", folder / "test"], check=True)


def _built(app, version, script, folder):
    name = f"{app}-{version}"
    if not (folder / "dist" / name).exists():
        source = folder / "src" / name
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "--no-deps", f"{app}=={version}", "-d", source], check=True
        )
        zipfile.ZipFile(next(source.glob("*.whl"))).extractall(source)
        (source / "run.py").write_text(script)
        subprocess.run(
            [sys.executable, "-m", "PyInstaller", "-F", "-n", name, f"src/{name}/run.py"], cwd=folder, check=True
        )
    return folder / "dist" / name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["corruptions", "bombs", "cost", "apps"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--only", action="append")
    chosen = parser.parse_args()
    {"corruptions": corruptions, "bombs": bombs, "cost": cost, "apps": apps}[chosen.job](chosen)
