import re
import shutil
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--may-skip", metavar="PATTERN", help="fail if a test skips for a reason that lacks this pattern")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session):
    allowed, reporter = session.config.getoption("may_skip"), session.config.pluginmanager.getplugin("terminalreporter")
    if allowed is None or reporter is None:
        return
    for report in reporter.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if not re.search(allowed, reason):
            reporter.write_line(f"\n{report.nodeid} may not skip here. {reason}", red=True)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _own_extraction_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KINSIFT_CACHE", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Compiled programs and a model of them: `train` holds old releases, `new` later ones, `unseen` other families."""
    from compiled import FAMILIES, lay_out
    from running import kinsift

    folder = tmp_path_factory.mktemp("world")
    for target in ("elf64", "pe32"):
        lay_out(folder / "train", FAMILIES[:4], range(2), target)
    lay_out(folder / "new", FAMILIES[:4], [3], "pe64")
    lay_out(folder / "unseen", FAMILIES[4:7], range(4))
    kinsift("train", folder / "train", "-o", folder / "model")
    return folder


@pytest.fixture
def model(world, tmp_path):
    """A copy of the world's model that a test may change."""
    return Path(shutil.copy(world / "model", tmp_path / "model"))
