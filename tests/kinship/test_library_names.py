import pytest

from kinsift.kinship.common.names import library_of


@pytest.mark.parametrize(
    ("runtime", "package", "expected"),
    [
        ("Android", "com.google.android.gms.ads", "com.google.android.gms"),
        ("Android", "com.google.firebase.messaging", "com.google.firebase"),
        ("Android", "okhttp3.internal.http", "okhttp3"),
        ("Android", "retrofit2", "retrofit2"),
        ("Android", "ch.qos.logback.core", "ch.qos"),
        ("Android", "org.example.shaded.okio", "okio"),
        ("Android", "com.google.android.update", None),
        ("Delphi", "Vcl.Forms", "Delphi VCL"),
        ("Delphi", "IdTCPClient", "Indy"),
        ("Delphi", "Identity", None),
        ("Delphi", "Unit1", None),
        ("Free Pascal", "gtk2wsforms", "Lazarus LCL"),
        ("Free Pascal", "lazpaintmainform", None),
        (None, "CMFCToolBar", "MFC"),
        (None, "CMFCApplication1Dlg", None),
        (None, "CMainFrame", None),
        (".NET NativeAOT", "System.Text.Json", ".NET NativeAOT runtime"),
        (".NET NativeAOT", "SystemMonitor", None),
    ],
)
def test_a_package_is_a_librarys_by_its_whole_name(runtime, package, expected):
    library = library_of(runtime, package)
    assert (library and library.name) == expected
