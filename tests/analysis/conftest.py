import pytest
from compiled import program
from lineages import PARENTS, borrower, lay_out, version
from running import kinsift


@pytest.fixture(scope="session")
def forked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forked")
    files = {f"fork/{name}": version(name) for name in PARENTS} | {"borrower/1": borrower()}
    lay_out(folder / "train", files | {"elm/1": program("elm").read_bytes()})
    kinsift("train", folder / "train", "-o", folder / "model")
    return folder / "model"
