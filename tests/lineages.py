"""A family with two lines of descent, and a stranger that has borrowed from it."""

import random
import re

from compiled import IMPORTS, _function, build

# By parent. Each step rewrites three functions and adds four.
PARENTS = {"root": None, "a1": "root", "a2": "a1", "a3": "a2", "b1": "root", "b2": "b1"}


def seeds_of(version):
    if PARENTS[version] is None:
        return [f"root {number}" for number in range(20)]
    seeds = seeds_of(PARENTS[version])
    for number in random.Random(version).sample(range(8, len(seeds)), 3):
        seeds[number] = f"{version} {number}"
    return seeds + [f"{version} new {number}" for number in range(4)]


def source_of(seeds):
    lines = [f"IMPORT int {name}(const char *, int);" for name in IMPORTS[:8]]
    lines.append("struct state { " + " ".join(f"unsigned m{field};" for field in range(40)) + " };")
    lines += [_function(number, random.Random(seed), IMPORTS[:8]) for number, seed in enumerate(seeds)]
    calls = " ".join(f"x += f{number}(s, x);" for number in range(len(seeds)))
    return "\n".join([*lines, f"EXPORT unsigned start(struct state *s, unsigned x) {{ {calls} return x; }}"])


def version(name, target="elf64", *, with_text=True):
    source = source_of(seeds_of(name))
    return build(source if with_text else re.sub(r'"[a-z ]+"', "0", source), target, "-O2").read_bytes()


BORROWED = [f"root {number}" for number in range(5)]


def borrower():
    return build(source_of(BORROWED + [f"other {number}" for number in range(20)]), "elf64", "-O2").read_bytes()


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
