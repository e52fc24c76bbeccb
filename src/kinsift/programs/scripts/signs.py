"""How each language is told from other text."""

from __future__ import annotations

from typing import NamedTuple


class Signs(NamedTuple):
    """The patterns see lower-case code, without indentation, comments and the contents of literals."""

    suffixes: str
    interpreters: str  # a pattern for the programs that run it
    sure: tuple[str, ...]  # each is enough, if the text as a whole looks like code
    likely: tuple[str, ...]  # two are


_SHELL_COMMANDS = (
    "cd|rm|cp|mv|cat|chmod|chown|mkdir|curl|wget|tftp|ftpget|busybox|kill|killall|pkill|nohup|crontab|sed|grep"
)
LAUNCH = r"\n@?(?:start .{0,40})?\"?[\w:\\%.]*(?:powershell|pwsh|cmd|mshta)(?:\.exe)?\"? +(?:[-/][a-z]|\"|\w+script:)"
_VERBS = (
    "get|set|new|add|remove|invoke|start|stop|write|out|select|where|foreach|test|import|convertto|convertfrom|join"
)

SIGNS = {
    "javascript": Signs(
        ".js .jse .mjs .cjs",
        r"node|nodejs|deno|bun|[cw]script",
        (
            r"new activexobject ?\(",
            r"module\.exports\b",
            r"eval ?\( ?(?:atob|unescape|decodeuri|string\.|function)",
            r"\A\n(?:new )?function\(\"",
            r"= ?require ?\(\"",
            r"\n\"\";?\n(?:var|const|let|function) ",
            r"\(function ?\([\w$, ]*\) ?\{",
            r"string\.fromcharcode\(",
            r"\nimport [^\n]*from ?\"",
            r"\b_0x[\da-f]{4}",
            r"\nexport (?:default|const|function|class|\{|\*)",
            r"\.prototype\.\w+ ?=",
        ),
        (
            r"\b(?:var|let|const) [\w$]+ ?[=;,]",
            r"\b(?:var|let|const) ?[{\[]",
            r"function ?[\w$]* ?\((?!\$[a-z]{2})[\w$, ]*\)\s?\{",
            r"[=!]==",
            r"\) ?=> ?",
            r"\bthis[.\[]",
            r"\b(?:console|document|window|json|math|object|exports|process)\.\w",
            r"wscript\.\w+\(.*\);",
            r"\btypeof ",
            r"\b(?:eval|atob|unescape|alert|settimeout|require) ?\(",
            r"\.length\b",
            r"\.(?:push|split|join|replace|then|foreach|map|indexof|reverse)\(.*\);",
            r"\]\(",
            r"\bnew [\w.]+\(.*\);",
        ),
    ),
    "powershell": Signs(
        ".ps1 .psm1",
        r"pwsh|powershell",
        (
            r"\bnew-object\b",
            r"\binvoke-[a-z]{4}",
            r"\bwrite-(?:host|output|error|verbose|warning)\b",
            r"\[cmdletbinding",
            r"\[[a-z][\w.]+\]::",
            r"\$env:\w",
            r"\$erroractionpreference",
            r"(?:\n|\| ?)iex\b",
            r"\[char(?:\[\])?\] ?[\d($]",
            r"\$psscriptroot",
            r"\$(?:shellid|pshome)\[",
            r"\" ?-f ?\"",
        ),
        (
            rf"\b(?:{_VERBS})-[a-z]{{4}}",
            r"\n\$\w+ ?= ?[^;\n]*\n",
            r"\bparam ?\(",
            r"\$(?:true|false|null)\b",
            r"\$_\.",
            r" -(?:eq|ne|match|like|not|and|or) [^\]\n]*\) ?\{",
            r"-(?:join|replace|bxor|split)\b",
            r"@[({]",
            r"\biex\b",
            r"\[(?:string|int|byte|switch|bool)(?:\[\])?\]",
            r"[&.] ?\( ?[\"($]",
            r"\$\w+\.\w+\(",
        ),
    ),
    "vbscript": Signs(
        ".vbs .vbe .vba .bas",
        r"vbscript",
        (
            r"[\n:]on error (?:resume|goto)",
            r"[\n:] ?end (?:sub|function)\b",
            r"[\n:] ?set \w+ ?= ?(?:wscript\.)?(?:create|get)object",
            r"\noption explicit",
            r"\nattribute vb_",
            r"[\n:] ?execute(?:global)? ?[(\"\w]+ ?[(&\n]",
            r"chrw?\([^)]+\) ?& ?chr",
            r"\n(?:wscript\.)?createobject\(\"\"\)\.\w+ ",
        ),
        (
            r"[\n:] ?dim \w",
            r"\nend if\b",
            r"\nif .* then\b",
            r"wscript\.\w+ [\w\"]",
            r"\bcreateobject ?\(",
            r"\" ?& ?\w",
            r"\n(?:private |public )?(?:sub|function) \w+ ?(?:\([\w, ]*\))?\n",
            r"\nset \w+ ?= ?(?:new |nothing)",
            r"\nmsgbox\b",
            r"\n(?:next|wend|loop)\b",
            r"\b(?:strreverse|chrw?|vbcrlf|ubound)\b",
            r"\n(\w+) ?= ?\1 ?& ?",
        ),
    ),
    "autoit": Signs(
        ".au3",
        r"autoit3",
        (
            r"\nendfunc\b",
            r"\n(?:global|local) (?:const )?\$\w+ ?[=,\[]",
            r"@(?:scriptdir|tempdir|appdatadir|crlf|sw_hide)\b",
        ),
        (
            r"\nfunc \w+ ?\(",
            r"\nendif\n",
            r"\$\w+ ?& ?[\"$]",
            r"\n(?:dim|for) \$\w+ ?=",
            r"\nif .*\$.* then\b",
            r"\n\$\w+ &= ",
            r"\b(?:msgbox|dllcall|inetget|filewrite|shellexecute|binarytostring|winwait\w*|consolewrite)\(",
        ),
    ),
    "autohotkey": Signs(
        ".ahk",
        r"autohotkey",
        (
            r"\n#(?:noenv|singleinstance|requires autohotkey|persistent)",
            r"\ba_(?:scriptdir|appdata|temp|index|loopfield|args)\b",
        ),
        (
            r"\n(?:msgbox|run|runwait|send|sleep|gui|fileappend|urldownloadtofile|regwrite|settimer|loop|sendmode), ?",
            r"\n[\^!+#~*$]*\w+::",
            r"\bdllcall\(",
            r"\nexitapp\b",
            r"\b(?:strlen|substr|instr|numput|numget)\(.*\n\w+ := ",
        ),
    ),
    "perl": Signs(
        ".pl .pm",
        r"perl[\d.]*",
        (r"\nuse (?:strict|warnings|socket|io::|mime::|lwp)", r"\bmy [$@%(][$\w]", r"\npackage \w+::[\w:]+;"),
        (
            r"\nsub \w+ ?\{",
            r"=~ ?[ms]?/",
            r"\belsif\b",
            r"@_\b",
            r"\nuse \w+::",
            r"\bqw ?[(/]",
            r"\$\w+(?:->)?\{",
            r"\bunless ?\(",
            r"\nprint [\"$].*;",
            r"\b(?:or|\|\|) die\b",
        ),
    ),
    "php": Signs(".php .phtml", r"php[\d.]*", (), ()),  # its opening tag tells it
    "python": Signs(
        ".py .pyw",
        r"(?:python|pypy)[\d.w]*",
        (
            r"\n(?:async )?def \w+\(.*\)(?: ?->.*)?:\n",
            r"__import__\(",
            r"\A\nexec ?\(.*\)\n",
            r"\nif __name__ ?==",
            r"\nfrom [\w.]+ import [\w(*]",
            r"\bexec\((?:[\w.]+\(|\w+\)\n)",
        ),
        (
            r"\nimport [\w.]+(?:, ?[\w.]+)*(?: as \w+|;.+)?\n",
            r"\nclass \w+(?:\(.*\))?:\n",
            r"\n(?:if|elif|while) .*:\n",
            r"\bself\.\w+",
            r"\nfor [\w, ]+ in .*:\n",
            r"\n(?:try|else|except.*):\n",
            r"\nprint\(.*\)\n",
            r"\nwith .* as \w+:",
            r"\blambda [\w, ]*:",
            r"\b(?:os|sys|subprocess|base64|zlib|socket)\.\w+",
            r"\nexec ?\(",
            r"\ndef \w+\(",
        ),
    ),
    "shell": Signs(
        ".sh .bash .ksh .zsh .command",
        r"(?:ba|da|k|mk|z|a)?sh|busybox",
        (
            r"[\n;] ?(?:fi|esac) ?[\n;]",
            r"\] ?; ?then\b",
            r"\| ?(?:ba)?sh(?:[\n;]| [-&>])",
            r"[\n;&] ?chmod (?:\+x|[0-7]{3}) ",
            r"[\n;] ?eval \"\"",
        ),
        (
            r"/dev/null",
            r"\ndone\b",
            r"; ?do\b",
            r"\n(?:export |local )?\w+=[\"$/]",
            r"\$\(\w+ ",
            r"\$\{\w+",
            r"\nset -[eux]",
            r"\necho [\"$-]",
            rf"[\n;&|] ?(?:{_SHELL_COMMANDS}) [-/\"$.]",
            r"[\n;&|] ?(?:curl|wget) .*https?:",
            r"\n\w+ ?\(\) ?\{",
            r"[\n;&] ?\./\w",
            r"\[ -[a-z] ",
            r"\| ?base64 -",
        ),
    ),
    "batch": Signs(
        ".bat .cmd",
        r"cmd",
        (r"\n@? ?echo off\b", r"%~[dpnxf]+\d", r"\n@?setlocal\b", LAUNCH, r"%\w+:~-?\d+,\d+%", r"%\w+%%\w+%%\w+%"),
        (
            r"\n@?set (?:/[ap] )?(?:\"\"|\w+=)",
            r"%[a-z_]\w+%",
            r"\bgoto :?\w",
            r"\n:\w+\n",
            r"\n@?if (?:not )?(?:exist|defined|errorlevel) ",
            r"> ?nul\b",
            r"\bexit /b",
            r"%%\w in ",
            r"\n@?(?:del|copy|xcopy|start|reg|taskkill|schtasks|timeout|attrib|net|sc) .*/[a-z]",
            r"\n@?call ",
            r"\n@?(?:pause|cls)\n",
            r"\n@?(?:certutil|bitsadmin|regsvr32|rundll32|msiexec|wmic)\b",
        ),
    ),
}

# Texts that are not read, and whose lines look like a script's.
FOREIGN = "|".join(
    (
        r"\n#\s*(?:include\s*[<\"](?![^\n]*\.a(?:u3|hk))|ifn?def |define \w)",  # C
        r"\npackage [\w.]+;?\n(?:import|func|type|public)|\n(?:pub )?fn \w+[(<]",  # Java, Go and Rust
        r"\n(?:using [\w.]+;|namespace [\w.]+\s*\{)|\n(?:public|private|internal) [a-z ]*(?:void|class|int) ",  # C#
        r"\n(?:export )?(?:declare \w+|interface \w+.*\{|type \w+(?:<.*>)? =)",  # TypeScript's declarations
        r"\nlocal \w+ = |\ndef [\w.?]+(?:\(.*\))?\n",  # Lua and Ruby
        r"\n(?:proc|template) [\w`]+\*?[(\[]|\{\.\w+[ .:,]|\nwhen .*defined\(",  # Nim
        r"\n\.phony ?:|\n\w+ [:?]= .*\$\(|\n(?:endmacro\b|ac_defun|m4_define|dnl )",  # make, CMake and m4
        r"\nfrom \S+\n(?:run|env|arg|copy|workdir) |\n(?:- )?(?:name|runs-on|steps|script):[^,\n]*\n- ",  # Docker, YAML
        r"\A\n\[[\w ]+\]\n[\w.-]+ ?=",  # INI
        r"\ndiff -|\n@@ -\d|\n(?:={4,}|-{4,})\n",  # patches and underlined headings
    )
)
