import pytest
from compiled import program

from kinsift.inputs.file_reader import Reader
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.training import main_batch
from kinsift.inputs.walk import walk


@pytest.fixture(scope="session")
def reader():
    with Reader(ReadOptions(jobs=1, cache=False)) as warm:
        yield warm


@pytest.fixture
def read(reader, tmp_path):
    """Write one file and read it into one batch."""

    def read(name, content, kind=None):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return main_batch(list(reader.read_files(walk([path]), kind)), kind)

    return read


@pytest.fixture(scope="session")
def alder():
    return program("alder").read_bytes()


@pytest.fixture(scope="session")
def birch():
    return program("birch").read_bytes()
