import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from program_samples import jar

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.method_prints import method_prints
from kinsift.kinship.common.renamed_classes import class_components
from kinsift.programs.read import read_program

LIBRARY = 7
FETCHER = """class %s {
    static Object fetch(String u) throws Exception { return new java.net.URL(u).openConnection().getContent(); }
    static void fail(int n) { throw new IllegalStateException("the fetcher has run out of %s" + %s.twice(n)); }
    static boolean clean(String p) { return new java.io.File(p).getAbsoluteFile().delete(); }
}
class %s { static int twice(int n) { return new java.util.Random(n).nextInt(); } }"""
APP = """class c { static void run() throws Exception {
    a.fetch("https://ledger.example.org/accounts/all"); a.clean("the ledger's own temporary file"); a.fail(3); } }"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A library, and an app that holds it under other names."""
    if not shutil.which("javac"):
        pytest.skip("javac builds this test's programs")
    folder = tmp_path_factory.mktemp("classes")
    source = FETCHER % ("Fetcher", "attempts", "Dice", "Dice") + FETCHER % ("a", "attempts", "b", "b") + APP
    (folder / "All.java").write_text(source)
    subprocess.run(["javac", "All.java"], cwd=folder, check=True)
    jars = [
        jar({f"{name}.class": (folder / f"{name}.class").read_bytes() for name in names})
        for names in (("Fetcher", "Dice"), "abc")
    ]
    return list(map(read_program, jars))


def as_dex(program):
    """DEX spells a call otherwise, lists everyday ones too, and has other instructions."""
    imports = ("L{};->{}()V".format(*name.replace(".", "/").split("::")) for name in program.imports)
    everyday = np.array([[function, len(program.imports)] for function in range(len(program.addresses))], np.int32)
    return replace(
        program,
        architecture="dalvik",
        shapes=program.shapes + 1,
        imports=(*imports, "Ljava/lang/StringBuilder;->toString()Ljava/lang/String;"),
        import_calls=np.concatenate([program.import_calls, everyday]),
    )


@pytest.mark.parametrize("convert", [lambda program: program, as_dex], ids=["jar", "dex"])
def test_a_renamed_librarys_classes_are_told_and_the_apps_are_not(programs, convert):
    library, app = programs
    tokenizer = Tokenizer(library)
    known = np.concatenate(
        [method_prints(library)[0], *(tokenizer.tokens(name)[0] for name in ("functions", "strings"))]
    )
    components = class_components(convert(app), lambda tokens: LIBRARY * np.isin(tokens, known))
    by_class = dict(zip(app.classes.tolist(), components.tolist(), strict=True))
    # The second class shows too little by itself, but the first calls it.
    assert by_class == {0: LIBRARY, 1: 1, 2: 0}
