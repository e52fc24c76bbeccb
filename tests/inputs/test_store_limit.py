import hashlib
import os

import pytest

from kinsift import SettingError
from kinsift.inputs.store import Store, size_limit


def digest(number):
    return hashlib.sha256(bytes(number)).hexdigest()


def test_the_store_stays_near_its_limit(tmp_path):
    store = Store(tmp_path, most_bytes=256 * 20_000)
    for number in range(600):
        store.put("00" + digest(number)[2:], bytes(500))
    assert 19_000 <= sum(path.stat().st_size for path in tmp_path.rglob("00?*")) <= 26_000


def test_what_was_used_longest_ago_goes_first(tmp_path):
    store, names = Store(tmp_path, most_bytes=256 * 300), ["00" + digest(number)[2:] for number in range(4)]
    for age, name in enumerate(names[:3]):
        store.put(name, bytes(100))
        os.utime(store.path_of(name), (age, age))
    store.get(names[0])
    store.put(names[3], bytes(100))
    assert [store.path_of(name).exists() for name in names] == [True, False, True, True]


def test_the_limit_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("KINSIFT_CACHE_GIB", "0.5")
    assert size_limit() == 512 * 1024 * 1024
    monkeypatch.setenv("KINSIFT_CACHE_GIB", "lots")
    with pytest.raises(SettingError, match="KINSIFT_CACHE_GIB"):
        size_limit()
