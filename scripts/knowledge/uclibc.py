"""uClibc-ng, which Debian ships only as source, as a static library for the processors of small devices."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from linking import linked
from registries import run

_FEATURES = "UCLIBC_HAS_IPV6 UCLIBC_HAS_RESOLVER_SUPPORT UCLIBC_HAS_WCHAR UCLIBC_SUSV3_LEGACY UCLIBC_SUSV4_LEGACY"
# By Debian's name for the target: uClibc's, and its further options.
_TARGETS = {
    "x86_64-linux-gnu": ("x86_64", ""),
    "i686-linux-gnu": ("i386", "CONFIG_686"),
    "arm-linux-gnueabi": ("arm", "CONFIG_ARM_EABI ARCH_WANTS_LITTLE_ENDIAN"),
    "mipsel-linux-gnu": ("mips", "CONFIG_MIPS_O32_ABI ARCH_WANTS_LITTLE_ENDIAN"),
}


def built_uclibc(root: Path) -> Iterator[tuple[str, bytes]]:
    archive = next(root.rglob("*.tar.xz"))
    for triplet, (architecture, options) in _TARGETS.items():
        (folder := root / triplet).mkdir()
        run("tar", "--extract", "--strip-components=1", "--file", archive, cwd=folder)
        make = ["make", "--silent", f"ARCH={architecture}", f"CROSS_COMPILE={triplet}-"]
        run(*make, "defconfig", cwd=folder)
        with (folder / ".config").open("a") as config:
            print(*(f"{name}=y" for name in f"{_FEATURES} {options}".split()), sep="\n", file=config)
            print("# HAVE_SHARED is not set", "# DOPIC is not set", sep="\n", file=config)
            print(f'KERNEL_HEADERS="/usr/{triplet}/include"', file=config)
        run(*make, "olddefconfig", cwd=folder)
        run(*make, "pregen", cwd=folder)
        run(*make, "lib/libc.a", "lib/crt1.o", cwd=folder)
        yield triplet, linked([(folder / "lib" / name).read_bytes() for name in ("crt1.o", "libc.a")])
