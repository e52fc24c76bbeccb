"""Small files of every data format that kinsift reads, and seeded ways to damage them."""

import gzip
import io
import json
import random
import tarfile
import zipfile
from xml.sax.saxutils import escape

import numpy as np

TABLE = """id,family,date,size,entropy,packer
a1,Emotet,2024-01-15,12345,6.25,upx
a2,Emotet,2024-02-03,1234567,0.5,none
a3,Qakbot,2024-03-28,880,7.125,upx
a4,Qakbot,2023-11-09,45000,-1.75,aspack
"""
SHA = "ab" * 32
EDGE_LIST = (
    "# Directed graph\n# Function call graph\n# SHA-256\n# Nodes: 3, Edges: 2\n# FromNodeId\tToNodeId\n0\t1\n1\t7\n"
)
DREBIN = "permission::android.permission.SEND_SMS\n\nurl::http://[::1]/a\napi_call::java/net/URL;->openConnection\n"
CAPE = {
    "target": {"file": {"sha256": SHA, "md5": "cd" * 16}},
    "behavior": {
        "processes": [
            {
                "calls": [
                    {"api": "NtOpenFile", "thread_id": "7", "repeated": 0},
                    {"api": "Sleep", "thread_id": "8"},
                    {"api": "NtClose", "thread_id": "7", "repeated": 2},
                ]
            },
            {"calls": []},
        ]
    },
}


def ember_record(seed=0):
    chance = random.Random(seed)
    versions = [
        f"{part}_{of}_version"
        for of in ("image", "linker", "operating_system", "subsystem")
        for part in ("major", "minor")
    ]
    general = "size vsize has_debug exports imports has_relocations has_resources has_signature has_tls symbols"
    text = {"name": ".text", "size": 512, "entropy": 6.5, "vsize": 400, "props": ["MEM_READ", "MEM_EXECUTE"]}
    data = {"name": "", "size": 0, "entropy": 0.0, "vsize": 64, "props": ["MEM_READ", "MEM_WRITE"]}
    return {
        "sha256": f"{seed:064x}",
        "appeared": "2018-03",
        "label": 1,
        "avclass": "zbot",
        "histogram": [chance.randrange(900) for _ in range(256)],
        "byteentropy": [chance.randrange(900) for _ in range(256)],
        "strings": {"numstrings": 9, "avlength": 7.5, "printables": 192, "printabledist": [2] * 96, "entropy": 5.5}
        | {"paths": 1, "urls": 2, "registry": 3, "MZ": 4},
        "general": {name: number for number, name in enumerate(general.split(), 1)},
        "header": {
            "coff": {"timestamp": 1024, "machine": "I386", "characteristics": ["DLL", "EXECUTABLE_IMAGE"]},
            "optional": {"subsystem": "WINDOWS_GUI", "dll_characteristics": ["NX_COMPAT"], "magic": "PE32"}
            | {name: number for number, name in enumerate(versions, 1)}
            | {"sizeof_code": 9, "sizeof_headers": 10, "sizeof_heap_commit": 11},
        },
        "section": {"entry": ".text", "sections": [text, data]},
        "imports": {"KERNEL32.dll": [f"Call{chance.randrange(2000)}" for _ in range(100)], "a.dll": ["F"]},
        "exports": ["Start"],
        "datadirectories": [{"name": "EXPORT_TABLE", "size": 40, "virtual_address": 8192}],
    }


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(*sheets, bare=False):
    """An xlsx file, from the rows of each sheet. A bare one lacks the parts that lead to them."""

    def cell(value):
        is_text = isinstance(value, str)
        return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>' if is_text else f"<c><v>{value}</v></c>"

    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="s{n}" sheetId="{n + 1}" r:id="r{n}"/>' for n in range(len(sheets)))
    links = "".join(
        f'<Relationship Id="r{n}" Type="{relation}/worksheet" Target="worksheets/s{n}.xml"/>'
        for n in range(len(sheets))
    )
    members = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{relation}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    members = {"[Content_Types].xml": "<Types/>", "xl/workbook.xml": "<workbook/>"} if bare else members
    for number, rows in enumerate(sheets):
        body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        members[f"xl/worksheets/s{number}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    return zipped(members)


def zipped(members, password=None):
    import pyzipper

    buffer = io.BytesIO()
    with pyzipper.AESZipFile(buffer, "w", zipfile.ZIP_DEFLATED, encryption=password and pyzipper.WZ_AES) as archive:
        archive.setpassword(password and password.encode())
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def seven_zipped(members, **options):
    import py7zr

    buffer = io.BytesIO()
    with py7zr.SevenZipFile(buffer, "w", **options) as archive:
        for name, data in members.items():
            archive.writestr(data, name)
    return buffer.getvalue()


def data_files(program):
    """By name. The archives hold `program`."""
    import pandas as pd
    from PIL import Image
    from scipy import sparse

    pixels = np.random.default_rng(0).integers(0, 256, (12, 10, 3), np.uint8)
    members = {"a/one.bin": program, "b/rows.csv": TABLE.encode()}
    return {
        "table.csv": TABLE.encode(),
        "table.tsv": TABLE.replace(",", "\t").replace(".", ",").encode("utf-16"),
        "table.csv.gz": gzip.compress(TABLE.encode()),
        "table.parquet": written(pd.read_csv(io.StringIO(TABLE)).to_parquet),
        "dense.npz": written(lambda file: np.savez(file, X=pixels[:, :, 0], y=np.arange(12) % 3)),
        "sparse.npz": written(lambda file: sparse.save_npz(file, sparse.csr_array(np.eye(9)), compressed=False)),
        "images.npy": written(lambda file: np.save(file, pixels)),
        "traces.jsonl": json_lines(
            {"id": n, "family": "f", "date": "2024-01-31", "calls": ["a", "b"]} for n in range(4)
        ),
        "ember.jsonl": json_lines(map(ember_record, range(2))),
        "cape.json": json.dumps(CAPE).encode(),
        "drebin": DREBIN.encode(),
        "graph.edgelist": EDGE_LIST.encode(),
        "image.png": written(lambda file: Image.fromarray(pixels).save(file, "PNG")),
        "image.jpg": written(lambda file: Image.fromarray(pixels).save(file, "JPEG")),
        "image.tiff": written(lambda file: Image.fromarray(pixels).save(file, "TIFF")),
        "plain.zip": zipped(members),
        "aes.zip": zipped(members, "infected"),
        "solid.7z": seven_zipped(members),
        "plain.tar": tarred(members),
        "nested.tar.gz": tarred({"inner.zip": zipped(members)}, "w:gz"),
        "program.gz": gzip.compress(program),
    }


def corrupted(data, seed):
    """Cut short, overwritten, or with a run dropped or doubled. Half of it falls on the ends, where headers are."""
    chance, data = random.Random(seed), bytearray(data)

    def place():
        edge = chance.randrange(min(len(data), 1024))
        return chance.choice([edge, edge, len(data) - 1 - edge, *(chance.randrange(len(data)) for _ in range(3))])

    match chance.randrange(5):
        case 0:
            del data[place() :]
        case 1:
            for _ in range(chance.choice([1, 4, 32])):
                data[place()] = chance.randrange(256)
        case 2:
            for _ in range(chance.choice([1, 4])):
                at = place() & ~3
                data[at : at + 4] = chance.choice(
                    [b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\0\0\0\x10"]
                )
        case 3:
            at = place()
            del data[at : at + chance.randint(1, 64)]
        case _:
            at = place()
            data[at:at] = data[at : at + chance.randint(1, 64)]
    return bytes(data)
