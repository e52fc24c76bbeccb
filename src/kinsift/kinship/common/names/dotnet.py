"""The namespaces and assemblies of .NET's platform."""

from __future__ import annotations

from kinsift.kinship.common.names.library import Library, Patterns, root_among

_PLATFORM = """
    Internal.Runtime Microsoft.CSharp Microsoft.CodeAnalysis Microsoft.FSharp Microsoft.VisualBasic Microsoft.Win32
    System Windows.Foundation XamlGeneratedNamespace <CrtImplementationDetails>
"""
_PLATFORM_ROOTS = frozenset(_PLATFORM.split())


def library_of(namespace: str) -> Library | None:
    return Library(".NET runtime", is_runtime=True) if root_among(namespace, _PLATFORM_ROOTS) else None


assembly_library_of = Patterns(
    {
        Library(".NET NativeAOT runtime", is_runtime=True): r"""
            System(\..+)? mscorlib netstandard FSharp\.Core
            Microsoft\.(CSharp|VisualBasic|Win32|AspNetCore|Extensions).*
        """
    }
)
