"""The source files of the standard libraries of D, Nim and Zig, and the folders of their package managers."""

from __future__ import annotations

from kinsift.kinship.common.names.library import Library, Patterns

d_library_of = Patterns(
    {
        Library("D runtime", is_runtime=True): r"""
            (.*/(include/d|import|phobos|druntime/src|libdruntime|dmd\w*)/)?(std|rt|gcc|ldc|etc/c)/.+
            .*/(include/d|import|druntime/src|libdruntime)/(core/.+|object\.d)
            (src/)?core/(internal|sync|thread|stdc|sys|gc)/.+ core/(demangle|exception|lifetime|time|memory|runtime)\.d
        """,
        Library("D packages"): r".*/\.?dub/packages/.+ .*/include/d/.+",
    }
)
nim_library_of = Patterns(
    {
        Library("Nim packages"): r".*/\.?nimble/pkgs2?/.+",
        # Release builds keep only the file's name.
        Library("Nim runtime", is_runtime=True): r"""
            .*/lib/(nim/)?(system(/.+|\.nim)|(pure|std|core|impure|posix|windows|wrappers)/.+)
            (fatal|system|excpt|syncio|io|gc|arc|orc|alloc|assign|iterators|assertions|oserr|oserrors|osproc)\.nim
            (strutils|parseutils|strformat|sequtils|streams|parsejson|lexbase|strtabs|asyncdispatch|asyncfutures)\.nim
            (asyncnet|nativesockets|httpclient|httpcore|dynlib|tables|hashcommon|json|os|times|net|cmdline|envvars|osfiles)\.nim
        """,
    }
)
zig_library_of = Patterns(
    {
        Library("Zig runtime", is_runtime=True): r".*/lib/(zig/)?(std|compiler_rt)/.+",
        Library("Zig packages"): r".*/zig/p/.+",
    }
)
