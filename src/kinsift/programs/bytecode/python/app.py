"""A Python app, a .pyc file or a script as one `Program`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, pairs
from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.bytecode.methods import link
from kinsift.programs.bytecode.names import function_name
from kinsift.programs.bytecode.python.built_in import BUILT_IN
from kinsift.programs.bytecode.python.bundle import ENTRY, Bundle, decode_module
from kinsift.programs.bytecode.python.functions import Function, Module
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.program import MAX_FUNCTIONS, Program, Provenance, SignOfPacking, check_limit
from kinsift.programs.tokens import name_hash

MIN_SIZE = 16  # names and constants; an installer's launcher script has about ten
_LOADER_PAYLOAD = 20  # times the size of its code
_NAME, _NUMBER = name_hash("python name"), name_hash("python number")


def read_python_app(archive: Archive) -> Program:
    return _program(Bundle(archive).own_modules())


def read_pyc(data: bytes, base_address: int | None = None) -> Program:
    return _program({ENTRY: (decode_module(data, compiled=True), Provenance.OWN)})


def read_script(data: bytes, base_address: int | None = None) -> Program:
    return _program({ENTRY: (decode_module(data, compiled=False), Provenance.OWN)})


def _program(found: Mapping[str, tuple[Module, int]]) -> Program:
    modules = [module for module, _ in found.values()]
    functions = [function for module in modules for function in module.functions]
    check_limit(len(functions), MAX_FUNCTIONS, "functions")
    packages = tuple(name for name, (module, _) in found.items() for _ in module.functions)
    module_names = {part for name in found for part in name.split(".")}
    used = [sorted(name for name in each.names if not module_names.issuperset(name.split("."))) for each in functions]

    code = [_instructions(names, function) for names, function in zip(used, functions, strict=True)]
    shapes, opcodes = pairs(instruction for body in code for instruction in body).astype(np.uint32).T
    callees = _callees(modules, functions, packages, used)
    calls, import_calls, imports = link(_owners(used), np.arange(len(callees)), callees)
    texts = [sorted(function.strings) for function in functions]
    literals = [text for each in texts for text in each]
    project_names = {name.partition(".")[0].lower() for name in found}
    strings = keep_strings(literals, project_names, module_names | found.keys())
    return Program(
        format="python",
        architecture="python",
        addresses=np.arange(len(functions), dtype=np.uint64),
        bounds=np.cumsum([0, *map(len, code)]),
        opcodes=opcodes,
        shapes=shapes,
        calls=calls,
        import_calls=import_calls,
        constants=pairs((index, number) for index, each in enumerate(functions) for number in sorted(each.numbers)),
        imports=imports,
        strings=strings,
        opaque=_why_opaque(modules),
        string_uses=string_uses(_owners(texts), np.arange(len(literals)), literals, strings),
        provenance=np.array([whose for module, whose in found.values() for _ in module.functions], np.uint8),
        names=tuple(
            "" if each.name.startswith("<") else function_name(each.scopes, each.name, project_names)
            for each in functions
        ),
        packages=packages,
        runtime="Python",
    )


def _instructions(names: Sequence[str], function: Function) -> list[tuple[int, int]]:
    """A shape and an opcode for each name and number that it uses, in an order that no compiler changes."""
    shapes = [(name_hash(name), _NAME) for name in names]
    return sorted(shapes + [(name_hash(str(number)), _NUMBER) for number in function.numbers])


def _owners(lists: Sequence[Sequence[str]]) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(lists)), integers(map(len, lists)))


def _callees(
    modules: Sequence[Module], functions: Sequence[Function], packages: Sequence[str], used: Sequence[Sequence[str]]
) -> list[int | str | None]:
    """For each use of a name: the function of that name, or the name itself if it comes from outside the app."""
    anywhere, in_module = defaultdict(list), {}
    for index, (function, package) in enumerate(zip(functions, packages, strict=True)):
        anywhere[function.name].append(index)
        in_module[package, function.name] = index
    imported_modules = set().union(*(module.imported_modules for module in modules))
    assigned = set().union(*(module.stored - module.imported_names for module in modules)) - imported_modules

    def callee(package: str, name: str) -> int | str | None:
        if name in anywhere:
            return anywhere[name][0] if len(anywhere[name]) == 1 else in_module.get((package, name))
        return None if name in assigned or name in BUILT_IN else name

    return [callee(package, name) for package, names in zip(packages, used, strict=True) for name in names]


def _why_opaque(modules: Sequence[Module]) -> str | None:
    names = set().union(*(function.names for module in modules for function in module.functions))
    if names & {"__pyarmor__", "pyarmor_runtime"}:
        return "packed with PyArmor"
    payload = max(module.longest_literal for module in modules)
    if names & {"exec", "eval"} and payload > _LOADER_PAYLOAD * sum(module.code_size for module in modules):
        return SignOfPacking.of("a little code that runs an encoded script")
    size = sum(module.size for module in modules)
    return f"too little code: {size} names and constants" if size < MIN_SIZE else None
