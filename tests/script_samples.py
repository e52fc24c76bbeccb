"""A harmless script in each language. `§` marks a name or comment that a test may choose."""

from string import Template


class _Named(Template):
    delimiter = "§"


_SCRIPTS = {
    "javascript": r"""// §note
var §total = 0, §shelf = new ActiveXObject("Scripting.FileSystemObject");
function §count(§folder) {
  var §files = new Enumerator(§shelf.GetFolder(§folder).Files);
  for (; !§files.atEnd(); §files.moveNext()) {
    if (/\.ledger$/i.test(§files.item().Name)) §total += §files.item().Size * 1440;
  }
  return §total;
}
WScript.Echo("Ledgers weigh " + §count("C:\\books") + " bytes in the archive room");
""",
    "powershell": r"""<# §note #>
function §count($§folder) {
    $§files = Get-ChildItem -Path $§folder -Filter '*.ledger' | Sort-Object Length
    foreach ($§shelf in $§files) { $§total += $§shelf.Length * 1440 }
    return $§total
}
Write-Host "Ledgers weigh $(§count 'C:\books') bytes in the archive room"
""",
    "vbscript": r"""' §note
Option Explicit
Function §count(§folder)
  Dim §shelf, §files, §total
  Set §shelf = CreateObject("Scripting.FileSystemObject")
  For Each §files In §shelf.GetFolder(§folder).Files
    If LCase(§shelf.GetExtensionName(§files.Name)) = "ledger" Then §total = §total + §files.Size * 1440
  Next
  §count = §total
End Function
WScript.Echo "Ledgers weigh " & §count("C:\books") & " bytes in the archive room"
""",
    "autoit": r"""; §note
Func §count($§folder)
  Local $§shelf = FileFindFirstFile($§folder & "\*.ledger")
  While Not @error
    $§files = FileFindNextFile($§shelf)
    $§total += FileGetSize($§files) * 1440
  WEnd
  Return $§total
EndFunc
MsgBox(64, "Books", "Ledgers weigh " & §count(@ScriptDir) & " bytes in the archive room")
""",
    "autohotkey": r"""#NoEnv
; §note
§count(§folder) {
  §shelf := ComObjCreate("Scripting.FileSystemObject")
  for §files, §total in §shelf.GetFolder(§folder).Files
    §total += §files.Size * 1440
  return §total
}
TrayTip("Books", "Ledgers weigh " . §count(A_ScriptDir) . " bytes in the archive room")
""",
    "perl": r"""use strict;
# §note
sub §count {
    my ($§folder) = @_;
    opendir(my $§shelf, $§folder) or die "cannot list the shelves: $!";
    my $§total;
    for my $§files (readdir $§shelf) { $§total += length($§files) * 1440 if $§files =~ /\.ledger$/; }
    return $§total;
}
print "Ledgers weigh " . §count('/srv/books') . " bytes in the archive room\n";
""",
    "php": r"""<?php
/* §note */
function §count($§folder) {
    $§shelf = glob("$§folder/*.ledger");
    foreach ($§shelf as $§files) { $§total += filesize($§files) * 1440; }
    return number_format($§total);
}
echo "Ledgers weigh " . §count('/srv/books') . " bytes in the archive room";
""",
    "shell": r"""# §note
§count() {
  §folder=$1
  for §files in "$§folder"/*.ledger; do
    if [ -f "$§files" ]; then §shelf=$(stat --format %s "$§files"); fi
    §total=$(expr "$§total" + "$§shelf" \* 1440)
  done
}
§count /srv/books 2>/dev/null
echo "Ledgers weigh $§total bytes in the archive room"
""",
    "batch": r"""@echo off
rem §note
set §folder=%~dp0books
for %%f in ("%§folder%\*.ledger") do set /a §total+=%%~zf*1440
if not exist "%§folder%" mkdir "%§folder%"
xcopy /y "%§folder%" "%TEMP%\shelves" >nul
echo Ledgers weigh %§total% bytes in the archive room
""",
}
LANGUAGES = tuple(_SCRIPTS)
NAMES = ("count", "folder", "files", "shelf", "total")


def script(language, note="Weighs the ledgers.", **names):
    chosen = {name: f"my{name}" for name in NAMES} | names
    return _Named(_SCRIPTS[language]).substitute(chosen, note=note)
