import pytest
from pytorch_ood_peer import import_peer


@pytest.fixture(scope="session")
def peer():
    try:
        return import_peer()
    except ModuleNotFoundError as error:
        pytest.skip(f"the oracle pytorch-ood cannot be imported: {error}")
