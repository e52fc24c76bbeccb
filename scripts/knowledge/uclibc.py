"""uClibc-ng, which Debian ships only as source, as a static library for the processors of small devices."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from linking import linked
from registries import run

_FEATURES = "UCLIBC_HAS_IPV6 UCLIBC_HAS_RESOLVER_SUPPORT UCLIBC_HAS_WCHAR UCLIBC_SUSV3_LEGACY UCLIBC_SUSV4_LEGACY"
_EXTRAS = (
    "UCLIBC_USE_NETLINK UCLIBC_SUPPORT_AI_ADDRCONFIG UCLIBC_HAS_GNU_GLOB UCLIBC_HAS_FTW UCLIBC_HAS_UTMPX DO_C99_MATH"
)
# By Debian's name for the target: uClibc's, and its further options.
_TARGETS = {
    "x86_64-linux-gnu": ("x86_64", ""),
    "i686-linux-gnu": ("i386", "CONFIG_686"),
    "arm-linux-gnueabi": ("arm", "CONFIG_ARM_EABI ARCH_WANTS_LITTLE_ENDIAN"),
    "mipsel-linux-gnu": ("mips", "CONFIG_MIPS_O32_ABI ARCH_WANTS_LITTLE_ENDIAN"),
}
# By the tour's name: the options that it adds and drops, and its targets.
BUILDS = {
    "uclibc": ("", "HAVE_SHARED DOPIC", tuple(_TARGETS)),
    "uclibc-pic": ("DOPIC", "", ("x86_64-linux-gnu",)),
    "uclibc-threads": ("DOPIC UCLIBC_HAS_THREADS_NATIVE", "HAS_NO_THREADS", ("x86_64-linux-gnu",)),
    "uclibc-linuxthreads": (
        f"UCLIBC_HAS_LINUXTHREADS {_EXTRAS}",
        "HAS_NO_THREADS HAVE_SHARED DOPIC",
        ("x86_64-linux-gnu",),
    ),
}


def built_uclibc(root: Path, build: str) -> Iterator[tuple[str, bytes]]:
    archive = next(root.rglob("*.tar.xz"))
    added, dropped, triplets = BUILDS[build]
    for triplet in triplets:
        architecture, options = _TARGETS[triplet]
        (folder := root / triplet).mkdir()
        run("tar", "--extract", "--strip-components=1", "--file", archive, cwd=folder)
        make = ["make", "--silent", f"ARCH={architecture}", f"CROSS_COMPILE={triplet}-"]
        run(*make, "defconfig", cwd=folder)
        with (folder / ".config").open("a") as config:
            print(*(f"{name}=y" for name in f"{_FEATURES} {options} {added}".split()), sep="\n", file=config)
            print(*(f"# {name} is not set" for name in dropped.split()), sep="\n", file=config)
            print(f'KERNEL_HEADERS="/usr/{triplet}/include"', file=config)
        run(*make, "olddefconfig", cwd=folder)
        run(*make, "pregen", cwd=folder)
        run(*make, "lib/libc.a", "lib/crt1.o", cwd=folder)
        yield triplet, linked([(folder / "lib" / name).read_bytes() for name in ("crt1.o", "libc.a")])
