"""Time each data and archive reader on a small and a ten times larger synthetic input, beside its usual peer.

readers.py [--only csv zip ...]

Times are CPU seconds of this process and its warm workers.
"""

import argparse
import io
import json
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import psutil
import py7zr
import pyzipper
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from input_files import ember_record, json_lines, seven_zipped, tarred, written, zipped

from kinsift.inputs.file_reader import Reader
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import walk

RNG = np.random.default_rng(0)


def frame(rows):
    numbers = pd.DataFrame(RNG.normal(size=(rows, 64)).round(5)).add_prefix("c")
    return numbers.assign(id=[f"{row:064x}" for row in range(rows)], family=RNG.integers(99, size=rows).astype(str))


def calls(count):
    return [f"NtCall{number}" for number in RNG.integers(300, size=count)]


def cape(count):
    records = [{"api": name, "thread_id": "7", "repeated": 0, "arguments": [{"value": "0x0"}]} for name in calls(count)]
    return json.dumps({"behavior": {"processes": [{"calls": records}]}}).encode()


def members(count):
    return {f"f/{number}": RNG.integers(32, size=100_000, dtype=np.uint8).tobytes() for number in range(count)}


def zip_crypto(count):
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(zipped(members(count)))).extractall(folder)
        subprocess.run(["zip", "-qr", "-P", "infected", "a.zip", "f"], cwd=folder, check=True)
        return Path(folder, "a.zip").read_bytes()


def unzip(path):
    with pyzipper.AESZipFile(path) as archive:
        return [archive.read(name, b"infected") for name in archive.namelist()]


def untar(path):
    with tarfile.open(path) as archive:
        return [archive.extractfile(entry).read() for entry in archive]


def un7z(path):
    with py7zr.SevenZipFile(io.BytesIO(path.read_bytes())) as archive:
        archive.extractall(factory=py7zr.io.BytesIOFactory(1 << 30))


def each_line(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def files(make):
    return lambda count: [make() for _ in range(count)]


def edges():
    return written(lambda file: np.savetxt(file, RNG.integers(2000, size=(3000, 2)), "%d", "\t"))


def drebin():
    return "".join(f"api_call::{name}\n" for name in calls(50)).encode()


def png():
    return written(lambda file: Image.fromarray(RNG.integers(256, size=(32, 32), dtype=np.uint8)).save(file, "PNG"))


# By file name: the unit, the small count, what makes the file or files, and the peer.
CASES = {
    "t.csv": ("rows of 64", 10_000, lambda rows: frame(rows).to_csv(index=False).encode(), pd.read_csv),
    "t.parquet": ("rows of 64", 10_000, lambda rows: written(frame(rows).to_parquet), pd.read_parquet),
    "t.npz": (
        "rows of 64",
        10_000,
        lambda rows: written(lambda file: np.savez(file, X=RNG.random((rows, 64)), y=np.arange(rows) % 99)),
        lambda path: dict(np.load(path)),
    ),
    "traces.jsonl": ("traces of 1,000", 500, lambda n: json_lines({"calls": calls(1000)} for _ in range(n)), each_line),
    "ember.jsonl": ("records", 500, lambda count: json_lines(map(ember_record, range(count))), each_line),
    "cape.json": ("calls", 20_000, cape, lambda path: json.loads(path.read_text())),
    "g.edgelist": (
        "graphs of 3,000 edges",
        50,
        files(edges),
        lambda path: networkx.read_edgelist(path, create_using=networkx.DiGraph, nodetype=int),
    ),
    "drebin": ("files", 300, files(drebin), lambda path: set(path.read_text().split())),
    "i.png": ("pictures", 300, files(png), lambda path: np.asarray(Image.open(path))),
    "plain.zip": ("members of 100 kB", 20, lambda count: zipped(members(count)), unzip),
    "aes.zip": ("members of 100 kB", 20, lambda count: zipped(members(count), "infected"), unzip),
    "zipcrypto.zip": ("members of 100 kB", 20, zip_crypto, unzip),
    "a.7z": ("members of 100 kB", 10, lambda count: seven_zipped(members(count)), un7z),
    "a.tar.gz": ("members of 100 kB", 20, lambda count: tarred(members(count), "w:gz"), untar),
    "labels.csv": (
        "rows",
        10_000,
        lambda rows: frame(rows)[["id", "family"]].to_csv(index=False).encode(),
        pd.read_csv,
    ),
}


def cpu_seconds(work, *arguments):
    def now():
        return time.process_time() + sum(
            sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True)
        )

    start = now()
    work(*arguments)
    return now() - start


def read(reader, name, folder):
    if name == "labels.csv":
        return LabelFile.read(next(folder.iterdir()))
    if name.endswith((".zip", ".7z", ".tar.gz")):
        assert all(member.size for member in reader.unpack(next(walk([folder]))))
    else:
        assert not any(piece.batch.failures for piece in reader.read_files(walk([folder]), None))


def time_readers(names):
    with Reader(ReadOptions(jobs=1)) as reader:
        for name in names:
            unit, small, make, peer = CASES[name]
            for count in (small, 10 * small):
                with tempfile.TemporaryDirectory() as scratch:
                    folder, made = Path(scratch), make(count)
                    for number, data in enumerate(made if isinstance(made, list) else [made]):
                        (folder / f"{number}-{name}").write_bytes(data)
                    if count == small:
                        read(reader, name, folder)
                    ours = cpu_seconds(read, reader, name, folder)
                    theirs = cpu_seconds(list, map(peer, folder.iterdir()))
                    print(f"{name:14} {count:7,} {unit:22} {ours:6.2f} s, peer {theirs:6.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    time_readers(parser.parse_args().only)
