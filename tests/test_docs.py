"""The manual's examples run, its links resolve, and its references agree with the code."""

import ast
import dataclasses
import re
import shutil
import subprocess
import sys
import types
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer
from doc_files import lay_out_files, variables
from doc_pages import ROOT, Example, Page, page, pages
from running import kinsift, process
from sklearn import datasets

import kinsift as package
from kinsift import errors
from kinsift._util.importing import imported
from kinsift.cli.main import app
from kinsift.evaluation import tuning
from kinsift.openset.training import trainer

# Shell lines that are only checked for commands, options and scripts that exist.
NOT_RUN = {
    r"^(pip|python -m (pip|venv)|git|scripts/|\.ci/|source )": "installs or runs the tests",
    r"^kinsift demo": "downloads",
    r"^python (-m benchmarks\.|benchmarks/|scripts/)|^OMP_NUM_THREADS=1 ": "needs the data sets, and takes long",
    r"^kinsift reproduce": "downloads, and trains for hours",
    r"^kinsift (serve|karton)|^curl |^kill ": "needs a server",
    r"^dask |--scheduler": "needs a cluster",
    r"--cluster c-": "needs a cluster's id, which depends on the samples",
}
FILE_COMMANDS = ("cp", "mv", "mkdir")
MOST_STEPS, SEARCH_SECONDS = 3, 0.01
DIGITS, NEEDS_ALL_DIGITS = 120, "python.md"

each_page = pytest.mark.parametrize("shown", pages(), ids=lambda shown: shown.path.name)


@cache
def commands():
    """The options of each command."""
    found = typer.main.get_command(app).commands
    return {
        name: {"--help", "--debug", *(word for each in command.params for word in each.opts + each.secondary_opts)}
        for name, command in found.items()
    }


def is_run(example):
    return not any(re.search(pattern, example.text) for pattern in NOT_RUN)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return lay_out_files(tmp_path_factory.mktemp("manual"))


@pytest.fixture
def short_budgets(shown, monkeypatch):
    steps, search, digits = trainer.training_steps, tuning.search, datasets.load_digits

    def few_steps(updates, streams, count, *others):
        return steps(updates, streams, min(count, MOST_STEPS), *others)

    def brief_search(batch, labels, budget, **options):
        return search(batch, labels, SEARCH_SECONDS, **options)

    monkeypatch.setattr(trainer, "training_steps", few_steps)
    monkeypatch.setattr(tuning, "search", brief_search)
    if shown.path.name != NEEDS_ALL_DIGITS:
        monkeypatch.setattr(datasets, "load_digits", lambda **options: [part[:DIGITS] for part in digits(**options)])


def run_line(example):
    for program, *words in example.commands():
        words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
        words = [found for word in words for found in (sorted(Path().glob(word)) if "*" in word else [word])]
        if program in FILE_COMMANDS:
            subprocess.run([program, *words], check=True)
            continue
        assert program == "kinsift", "an example that cannot run in a test belongs in NOT_RUN"
        if "--debug" in words:  # only the real entry point takes it
            assert process(*words).returncode == 0
            continue
        printed = kinsift(*words).stdout
        if target:
            Path(target).write_text(printed)


@pytest.mark.parametrize(
    "shown",
    [shown for shown in pages() if any(each.language == "python" or is_run(each) for each in shown.examples())],
    ids=lambda shown: shown.path.name,
)
def test_the_examples_run_in_order(shown, stand_ins, short_budgets, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    script = types.ModuleType("example")
    vars(script).update(variables())
    monkeypatch.setitem(sys.modules, script.__name__, script)  # dataclasses look their module up
    for example in shown.examples():
        print(example.text)  # so that a failure shows where it was
        if example.language == "python":
            exec(compile(example.text, shown.path.name, "exec"), vars(script))
        elif is_run(example):
            run_line(example)


def flaws_of(words):
    """What a command line names that does not exist."""
    program, *arguments = words
    if program == "kinsift" and arguments and re.fullmatch(r"[a-z]+", arguments[0]):
        if arguments[0] not in commands():
            return arguments[:1]
        return [word for word in arguments if re.match(r"--?[a-z]", word) and word not in commands()[arguments[0]]]
    modules = [word.replace(".", "/") + ".py" for word in words if word.startswith("benchmarks.")]
    scripts = [word for word in words if re.fullmatch(r"(benchmarks|scripts|tests|\.ci)/[\w./-]*", word)]
    return [script for script in modules + scripts if not (ROOT / script).exists()]


@each_page
def test_every_command_option_and_script_exists(shown):
    lines = [example for example in shown.examples() if example.language == "sh"]
    lines += [Example("sh", span) for span in shown.code_spans() if re.match(r"(kinsift|python) |\w+/", span)]
    assert [flaw for line in lines for words in line.commands() for flaw in flaws_of(words)] == []


def test_a_wrong_command_line_is_noticed():
    assert flaws_of(["kinsift", "trian"]) == ["trian"]
    assert flaws_of(["kinsift", "info", "model", "--format", "csv", "--views"]) == ["--views"]
    assert flaws_of(["python", "-m", "benchmarks.protocols.lost"]) == ["benchmarks/protocols/lost.py"]


@each_page
def test_every_dotted_name_can_be_imported(shown):

    entry_point_groups = re.compile(r"kinsift\.(methods|readers|types)$")
    for span in shown.code_spans():
        if (name := re.match(r"kinsift(\.\w+)+", span)) and not entry_point_groups.match(span):
            resolve_name(name[0])


@each_page
def test_every_link_resolves(shown):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = shown.path.parent / file if file else shown.path
        return target.exists() and (not anchor or anchor in Page(target).anchors())

    assert [link for link in shown.relative_links() if not resolves(link)] == []


def test_the_readme_links_every_page():
    linked = {link.partition("#")[0] for link in Page(ROOT / "README.md").relative_links()}
    assert {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")} <= linked


def test_the_list_of_commands_is_complete():
    assert sorted(page("commands.md").first_cells()["Commands"]) == sorted(commands())


RESULT_TYPES = {
    "model.verdicts": ["Verdict"],
    "analysis.explain.evidence": ["Explanation", "Neighbour", "Evidence"],
    "analysis.discover.discovery": ["Discovery"],
    "analysis.discover.description": ["Cluster"],
    "analysis.rules.rule": ["Rule"],
    "analysis.family.portrait": ["Family", "Variant"],
    "analysis.family.hallmarks": ["Function"],
    "analysis.family.overlap": ["Overlap"],
    "analysis.audit": ["Finding"],
    "analysis.similar": ["Similar", "Match"],
    "analysis.rescan": ["Rescan"],
    "analysis.status": ["Status"],
    "evaluation.result": ["Evaluation"],
    "evaluation.tuning": ["Tuning"],
}


@pytest.mark.parametrize("home", [f"{module}:{name}" for module, names in RESULT_TYPES.items() for name in names])
def test_the_reference_lists_the_fields_of(home):
    result_type = imported(home, "kinsift")
    fields = {field.name for field in dataclasses.fields(result_type)}
    listed = {cell.partition("(")[0] for cell in page("result-types.md").first_cells()[result_type.__name__]}
    assert fields <= listed <= fields | set(dir(result_type))


def test_the_reference_lists_the_errors_and_warnings():
    cells = page("result-types.md").first_cells()
    defined = [name for name in vars(errors) if name.endswith(("Error", "Warning"))]
    assert sorted(cells["Errors"] + cells["Warnings"]) == sorted(defined)
    assert all(getattr(package, name) is getattr(errors, name) for name in defined)


def test_troubleshooting_quotes_real_messages():
    nodes = (node for path in ROOT.glob("src/**/*.py") for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    quoted = [message for cells in page("troubleshooting.md").first_cells().values() for message in cells]
    assert len(quoted) > 20
    fixed_parts = [part.strip() for message in quoted for part in re.split(r"\.\.\.|\b[A-Z]{4,}\b", message)]
    assert [part for part in fixed_parts if part not in texts] == []
