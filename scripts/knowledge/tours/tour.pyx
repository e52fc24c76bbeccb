# cython: language_level=3
"""Uses Python's everyday statements, so that Cython adds the helpers that compiled modules hold."""

import os.path
import re as patterns
from collections import OrderedDict, namedtuple

Pair = namedtuple("Pair", ["a", "b"])
count = 0


def decorated(function):
    def inner(*arguments, **keywords):
        nonlocal function
        return function(*arguments, **keywords)

    return inner


class Base:
    """A class."""

    limit = 10

    def __init__(self, a, b=None, *rest, c=2, **more):
        self.a, self.b = a, b
        self.rest = [*rest, c, {**more}]

    @property
    def size(self):
        return len(self.a)

    @classmethod
    def make(cls):
        return cls.__name__

    @staticmethod
    def twice(a):
        return a * 2


class Derived(Base, metaclass=type):
    @decorated
    def walk(self, items):
        super().make()
        for index, (key, value) in enumerate(items):
            try:
                yield key, value
                yield from items[index:]
            except (KeyError, ValueError) as error:
                raise RuntimeError(key) from error
            finally:
                del self.a

    async def wait(self, other):
        async with other as opened:
            async for item in opened:
                await item


def numbers(a, b):
    global count
    count += 1
    a -= 1
    if a == 0 or b != 1 or a < b <= 3 or a is None:
        return a + 1, 1 - b, a * b, a / 2, a // 3, a % 4, a**2, a << 1, a >> 2, a & 7, a | 8, a ^ 9, -a, a + 0.5
    return int(a), float(b), abs(a), min(a, b), max(a, b), round(a), divmod(a, b), bool(a), ord(b), chr(a)


def texts(a: str, b, c):
    assert a, b
    first, *others = a.split(b)
    if a == "x" or b in ("y", "z") or a.startswith("w") or b.endswith(c) or c not in a or b == b"v":
        print(f"{a} {b!r} {c:>4}", "%s %d" % (a, c), "{}".format(b), sep="", file=c)
    return "".join(others) + first[1:-1].strip().lower().replace(a, b), a[0], b.encode(), c.decode("utf-8"), str(b), repr(c)


def collections(a, b):
    table, items, members = {a: b}, [a], {a}
    items.append(b)
    items.extend(a)
    members.add(items.pop())
    a.append(a.pop(0))
    table[b] = table.get(a, b) or table.setdefault(a, []) or table[a] or a[b] or items[-1] or a[1:b]
    b[0], b[1:] = table.pop(a, None), items
    del table[b], items[0]
    for key, value in a.items():
        while key in table and not isinstance(value, (list, dict, str)):
            key = next(iter(value), None)
    found = [x for x in a if x], {x: y for x, y in zip(a, b)}, {x for x in range(b)}, any(x for x in a), sum(x for x in b)
    return found, sorted(a.keys(), key=lambda x: x[1]), list(reversed(b.values())), tuple(a), dict(b), set(a), OrderedDict(a=b)


def files(path):
    with open(os.path.join(path, "a")) as file:
        try:
            return getattr(file, path, None) or hasattr(file, "b") or patterns.match(path, file.read(), flags=1)
        except Exception:
            setattr(file, path, callable(type(file)))
            raise


if __name__ == "__main__":
    files(__file__)
