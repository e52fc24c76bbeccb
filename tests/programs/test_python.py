import marshal
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from program_samples import SOURCES, pyc, zipped

from kinsift.filetypes.identify import type_within
from kinsift.programs.bytecode.python.source import is_python_source
from kinsift.programs.program import Provenance, UnreadableProgram
from kinsift.programs.read import read_program

SCRIPT = (SOURCES / "ledger.py.txt").read_bytes()
LAUNCHER = b"import sys\nfrom %s.cli import main\nif __name__ == '__main__':\n    sys.exit(main())\n"
LIBRARY = b"import os\ndef fetch(url):\n    return os.popen('library text').read()\n"


def view(program):
    functions = {tuple(shapes) for shapes in np.split(program.shapes, program.bounds[1:-1])}
    return functions, program.imports, set(program.strings), set(program.names), set(program.constants[:, 1])


def other_pythons():
    installed = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.*/bin/python")
    return sorted({sys.executable, *map(str, installed), *filter(None, [shutil.which("python3", path=os.defpath)])})


def test_a_script_gives_its_names_imports_strings_and_constants():
    program = read_program(SCRIPT)
    assert program.opaque is None
    assert set(program.names) == {"", "Ledger::__init__", "Ledger::add", "Ledger::save", "::Ledger", "::main"}
    assert {"json", "dumps", "urlopen", "os.path"} <= set(program.imports)
    assert not {"entries", "Ledger", "save", "print", "append"} & set(program.imports)
    expected = {"https://example.org/rates", "entry ", " of the ledger", "amount", "utf-8", "encoding"}
    assert set(program.strings) == expected
    assert set(program.constants[:, 1]) == {99991, 70000, 2**40}
    main, add = program.names.index("::main"), program.names.index("Ledger::add")
    assert [main, add] in program.calls.tolist()
    assert [main, program.strings.index("https://example.org/rates")] in program.string_uses.tolist()


@pytest.mark.parametrize("optimize", [0, 2])
@pytest.mark.parametrize("python", other_pythons())
def test_bytecode_of_any_version_is_read_as_its_source_is(python, optimize, tmp_path):
    (tmp_path / "a.py").write_bytes(SCRIPT)
    command = f"import py_compile; py_compile.compile('a.py', 'a.pyc', optimize={optimize})"
    subprocess.run([python, "-S", "-c", command], cwd=tmp_path, check=True)
    assert view(read_program((tmp_path / "a.pyc").read_bytes())) == view(read_program(SCRIPT))


def test_a_version_with_unknown_opcodes_still_gives_the_same_functions():
    future = (3700).to_bytes(2, "little") + pyc(re.sub(rb'""".*"""', b"", SCRIPT))[2:]
    assert view(read_program(future))[0] == view(read_program(SCRIPT))[0]


def test_nothing_is_run_or_given_to_marshal(tmp_path, monkeypatch):
    script = f"import os\nos.mkdir({str(tmp_path / 'ran')!r})\n".encode()
    compiled = pyc(script)
    monkeypatch.delattr(marshal, "loads")
    assert "mkdir" in read_program(script).imports
    assert "mkdir" in read_program(compiled).imports
    assert not (tmp_path / "ran").exists()


def test_libraries_are_set_aside_and_most_are_not_even_decoded():
    entry = SCRIPT + b"import requests, helpers, rare, installed\n" + b"".join(b"n%d = 1\n" % n for n in range(20))
    own = {"__main__.pyc": pyc(entry), "helpers/__init__.py": b"def assist(): return 'own text'"}
    others = dict.fromkeys(["requests/api.py", "json/__init__.py", "pyi_rth_inspect.py", "installed.py"], LIBRARY)
    others |= {"rare/__init__.py": b"__version__ = '1'", "unused/__init__.py": LIBRARY}
    others |= {"helpers/_vendor/six.py": LIBRARY, "installed-1.dist-info/top_level.txt": b"installed\n"}
    program = read_program(zipped(own | others))
    assert dict(zip(program.packages, program.provenance, strict=True)) == {
        "__main__": Provenance.OWN,
        "helpers": Provenance.UNTOLD,
        "rare": Provenance.UNTOLD,
    }
    assert "own text" in program.strings
    assert "library text" not in program.strings


def test_a_launcher_stands_for_its_package_whatever_that_is_called():
    programs = [
        read_program(zipped({"__main__.py": LAUNCHER % name.encode(), f"{name}/cli.py": SCRIPT, "yaml.py": LIBRARY}))
        for name in ("ledgers", "pygments")
    ]
    assert view(programs[0]) == view(programs[1])
    assert "Ledger::save" in programs[0].names
    assert set(programs[1].provenance) == {Provenance.OWN}


@pytest.mark.parametrize(
    "entry",
    [b"import yaml\n" + LAUNCHER % b"ledgers", b"import ledgers.cli\ndef start():\n    ledgers.cli.main('text')"],
)
def test_an_app_with_a_version_and_an_installation_record_is_still_the_app(entry):
    app = {"__main__.py": entry, "ledgers/__init__.py": b"__version__ = 1", "ledgers/cli.py": SCRIPT}
    program = read_program(zipped(app | {"ledgers-1.dist-info/top_level.txt": b"ledgers", "yaml.py": LIBRARY}))
    assert set(program.packages) == {"__main__", "ledgers", "ledgers.cli"}


@pytest.mark.parametrize(
    ("start", "record"),
    [
        (b"import ledgers.core", {}),
        (b"import importlib\nimportlib.import_module('ledgers.core')", {}),
        (
            b"import ledgers.core",
            {"ledgers-1.dist-info/RECORD": b"ledgers/core.py,,", "ledgers-1.dist-info/direct_url.json": b""},
        ),
    ],
    ids=["version", "imported by name", "installed from a folder"],
)
def test_the_package_behind_a_long_entry_script_is_never_dropped(start, record):
    entry = start + b"".join(b"\nsetting_%d = 'text %d'" % (n, n) for n in range(40))
    package = {"ledgers/__init__.py": b"__version__ = '1'; __author__ = 'x'", "ledgers/core.py": SCRIPT}
    assert "Ledger::save" in read_program(zipped({"__main__.py": entry} | package | record)).names


def test_a_small_script_does_not_stand_for_the_library_that_it_uses():
    script = b"import requests\nrequests.get('https://example.org')"
    program = read_program(zipped({"__main__.py": script, "requests/__init__.py": SCRIPT}))
    assert program.opaque.startswith("too little code")


def test_a_launcher_without_its_package_is_opaque():
    assert read_program(LAUNCHER % b"ledgers").opaque.startswith("too little code")


def test_a_loader_is_opaque():
    loader = b"import base64, zlib\nexec(zlib.decompress(base64.b64decode('%s')))" % (b"eJwr" * 2000)
    assert read_program(loader).opaque.startswith("packed")


def test_statements_in_another_versions_syntax_are_left_out():
    assert view(read_program(SCRIPT + b"def old():\n    print 'text'\n")) == view(read_program(SCRIPT))


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (b"#!/usr/bin/env python3\nx = 1", True),
        (b'\xef\xbb\xbf# note\r\n"""Text."""\r\n\r\nimport os, sys\r\n', True),
        (b"from tools.a import (\n", True),
        (b"import java.util.List;\n", False),
        (b"import Foundation\n", False),
        (b"import os from 'os'\n", False),
        (b"import,export\n1,2\n", False),
        (b"#!/bin/sh\npython x.py\n", False),
        (b"a\r\r\n" + b"c" * 40, False),
    ],
)
def test_source_is_python_only_where_it_surely_is(head, expected):
    assert is_python_source(head) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["__main__.pyc"], True),
        (["AndroidManifest.xml", "classes.dex"], True),
        (["META-INF/MANIFEST.MF", "a/B.class", "a.png", "b.png"], True),
        (["a/B.class", "a/C.class"], True),
        (["sample.class"], False),
        (["a.jar", "b.jar"], False),
        (["tools/__main__.py", "a.exe", "classes.dex"], False),
    ],
)
def test_which_zip_files_are_one_program(names, expected):
    assert (type_within("zip", names) is not None) == expected


def test_endless_nesting_is_refused():
    with pytest.raises(UnreadableProgram, match="levels"):
        read_program(pyc(b"")[:16] + b"c" + bytes(20) + b")\1" * 5000)
