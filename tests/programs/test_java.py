import re
import shutil
import subprocess

import numpy as np
import pytest
from program_samples import SOURCES, jar, zipped

from kinsift.programs.bytecode import archive
from kinsift.programs.program import Provenance, UnreadableProgram
from kinsift.programs.read import read_program

CLASS = (SOURCES / "Ledger.class").read_bytes()
MAIN = "Main-Class: org.example.books.Ledger"


def moved(package):
    """The class's path and file in another package."""
    name = f"{package.replace('.', '/')}/Ledger".encode()
    old = b"org/example/books/Ledger"
    return {f"{name.decode()}.class": CLASS.replace(len(old).to_bytes(2) + old, len(name).to_bytes(2) + name)}


def packages(data):
    program = read_program(data)
    return dict(zip(program.packages, program.provenance.tolist(), strict=True))


def test_a_class_gives_its_calls_strings_and_constants():
    program = read_program(CLASS)
    _, pick, total, twice = range(4)
    assert program.names == ("Ledger::<init>", "Ledger::pick", "Ledger::total", "Ledger::lambda$total$")
    assert program.calls.tolist() == [[total, twice], [twice, pick]]
    assert [program.imports[index] for index in program.import_calls[:, 1]] == [
        "java.lang.Thread::<init>",
        "java.lang.Thread::setName",
        "java.util.function.IntUnaryOperator::applyAsInt",
    ]
    assert program.strings == ("entry ", " of the ledger")
    assert program.string_uses.tolist() == [[total, 0], [total, 1]]
    expected = [[pick, -7], [pick, 3], [pick, 40], [pick, 3000], [pick, 305419896], [total, 2**40], [twice, 2]]
    assert program.constants.tolist() == expected


@pytest.mark.skipif(not shutil.which("javap"), reason="javap is the oracle")
def test_each_method_has_as_many_instructions_as_javap_shows():
    listing = subprocess.check_output(["javap", "-p", "-c", SOURCES / "Ledger.class"], text=True)
    expected = [len(re.findall(r"\d: [a-z]", method)) for method in listing.split("Code:")[1:]]
    assert np.diff(read_program(CLASS).bounds).tolist() == expected


def test_a_fat_jar_is_read_without_its_libraries():
    members = moved("org.example.books") | moved("net.unheard")
    for library in ("com.google.gson", "kotlin.text", "org.example.books.shaded.rare", "app.okhttp3", "io.rare.util"):
        members |= moved(library)
    members["META-INF/maven/io.rare/util/pom.xml"] = members["META-INF/maven/org.example/books/pom.xml"] = b""
    assert packages(jar(members, MAIN)) == {"org.example.books": Provenance.OWN, "net.unheard": Provenance.UNTOLD}


def test_other_domains_are_libraries_beside_a_project_but_not_beside_a_launcher():
    launcher = moved("org.example.books") | moved("net.unheard") | moved("a.b")
    project = launcher | moved("org.example.books.io") | moved("org.example.util")
    assert "net.unheard" in packages(jar(launcher, MAIN))
    assert set(packages(jar(project, MAIN))) == {"org.example.books", "org.example.books.io", "org.example.util", "a.b"}


def test_of_nested_jars_only_the_apps_own_modules_are_read():
    members = {f"BOOT-INF/classes/{path}": data for path, data in moved("org.example.books").items()}
    members |= moved("org.springframework.boot.loader")
    members["BOOT-INF/lib/rare.jar"] = jar(moved("net.unheard"))
    members["BOOT-INF/lib/core.jar"] = jar(moved("org.example.books.core"))
    members["payload.jar"] = jar(moved("net.carried"))
    header = "Main-Class: org.springframework.boot.loader.JarLauncher\r\nStart-Class: org.example.bo\r\n oks.Ledger"
    assert set(packages(jar(members, header))) == {"org.example.books", "org.example.books.core", "net.carried"}


def test_a_library_by_itself_is_read():
    assert packages(jar(moved("com.google.gson"))) == {"com.google.gson": Provenance.OWN}


def test_the_package_changes_no_token():
    first, second = (read_program(jar(moved(package))) for package in ("org.example.books", "net.unheard"))
    assert np.array_equal(first.shapes, second.shapes)
    assert (first.imports, first.names) == (second.imports, second.names)


def test_encrypted_classes_make_a_jar_opaque_but_a_decoy_does_not():
    own = moved("org.example.books")
    assert len(read_program(jar(own | {"a.class": b"noise"})).addresses) == 4
    assert read_program(jar(own | {"a.class": b"noise", "b.class": b"noise"})).opaque.startswith("packed")


def test_nested_jars_share_one_limit(monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 50_000)
    inner = jar({"a.class": CLASS + bytes(20_000)})
    with pytest.raises(UnreadableProgram, match="limit of 50,000 bytes"):
        read_program(jar({f"{number}.jar": inner for number in range(3)}))


def test_a_plain_zip_file_is_no_program():
    with pytest.raises(UnreadableProgram, match="not a program"):
        read_program(zipped({"notes.txt": b""}))


def test_a_class_that_a_shrinker_has_named_is_not_vouched_for_by_its_package():
    old, new = b"org/example/books/Ledger", b"org/example/books/a"
    renamed = CLASS.replace(len(old).to_bytes(2) + old, len(new).to_bytes(2) + new)
    program = read_program(jar(moved("org.example.books") | {"org/example/books/a.class": renamed}, MAIN))
    assert program.provenance.tolist() == [Provenance.OWN] * 4 + [Provenance.UNTOLD] * 4
    assert program.classes.tolist() == [0] * 4 + [1] * 4


def test_only_a_jar_of_one_publisher_and_no_app_offers_its_methods():
    one, other = moved("org.example.books"), moved("net.other.shelf")
    jars = (jar(one), jar(one, MAIN), jar(one | other))
    assert [len(read_program(data).exported) for data in jars] == [4, 0, 0]
