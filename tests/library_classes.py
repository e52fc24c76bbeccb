"""The modules and classes of a package, found by walking it, so that a test can notice what no registry names."""

import importlib
import inspect
import pkgutil

import pytest


def modules_in(*packages):
    pytest.importorskip("torch_geometric", reason="some modules need the extra `learned`")
    for package in map(importlib.import_module, packages):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(found.name)


def classes_in(module):
    return [each for each in vars(module).values() if inspect.isclass(each) and each.__module__ == module.__name__]
