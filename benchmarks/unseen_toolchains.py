"""Names on toolchains that the built-in knowledge does not hold.

    unseen_toolchains.py "c:gcc -O2 -static -s {source} -o {program}" "ocaml:ocamlopt {source} -o {program}" ...

Each argument is a language and the command that builds a program. For each, six generated families are built in three
releases. Every family in turn is the only one in a model, trained on its first release; its later releases should be
named, and the other families' should not. The families use the same parts of the standard library, or different ones.
"""

import random
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinsift import OpenSetClassifier, extract

FAMILIES, RELEASES, FUNCTIONS = ("alder", "birch", "cedar", "dogwood", "elm", "fir"), 3, 30


@dataclass(frozen=True)
class Language:
    suffix: str
    head: str
    function: str
    step: str
    say: str
    call: str
    library_uses: tuple[str, ...]
    main: str


LANGUAGES = {
    "c": Language(
        "c",
        "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <time.h>\nchar b[99];\n",
        "__attribute__((noinline)) unsigned {name}(unsigned x) {{ {body} return x; }}\n",
        "x = x > {a} ? x {operator} {b} : x + {c};",
        'printf("{text} %u\\n", x);',
        "x += {name}(x);",
        (
            "x += strtod(b, 0);",
            'sscanf(b, "%u", &x);',
            "x += strlen(ctime(0));",
            'x += !fopen(b, "r");',
            "x += system(b);",
        ),
        "int main(int count, char **words) {{ unsigned x = count; {body} return x; }}\n",
    ),
    "go": Language(
        "go",
        'package main\nimport ("fmt"; "os"; "regexp"; "strconv"; "strings")\n'
        "var _, _, _, _ = os.Args, regexp.QuoteMeta, strconv.Itoa, strings.Title\n",
        "//go:noinline\nfunc {name}(x int) int {{ {body} return x }}\n",
        "if x > {a} {{ x = x {operator} {b} }} else {{ x += {c} }};",
        'fmt.Println("{text}", x);',
        "x += {name}(x);",
        ("x += len(strconv.Itoa(x));", "x += len(os.Environ());", "x += regexp.MustCompile(os.Args[0]).NumSubexp();"),
        "func main() {{ x := len(os.Args); {body} os.Exit(x) }}\n",
    ),
    "rust": Language(
        "rs",
        "#![allow(warnings)]\n",
        "#[inline(never)] fn {name}(mut x: usize) -> usize {{ {body} x }}\n",
        "x = if x > {a} {{ x {operator} {b} }} else {{ x + {c} }};",
        'println!("{text} {{}}", x);',
        "x += {name}(x);",
        (
            "x += (0..x).map(|k| (k, k)).collect::<std::collections::BTreeMap<_, _>>().len();",
            "x += (0..x).map(|k| k.to_string()).collect::<std::collections::HashSet<_>>().len();",
            "x += std::fs::read_to_string(x.to_string()).map_or(0, |s| s.len());",
        ),
        "fn main() {{ let mut x = std::env::args().count(); {body} std::process::exit(x as i32) }}\n",
    ),
    "pascal": Language(
        "pas",
        "{$mode objfpc}\nuses sysutils;\nvar x: longword;\n",
        "function {name}(x: longword): longword; begin {body} result := x; end;\n",
        "if x > {a} then x := x {operator} {b} else x := x + {c};",
        "writeln('{text} ', x);",
        "x := x + {name}(x);",
        ("x := x + length(inttostr(x));", "x := x + length(datetostr(now));", "x := x + length(format('%d', [x]));"),
        "begin x := paramcount; {body} halt(x); end.\n",
    ),
    "ocaml": Language(
        "ml",
        "",
        "let[@inline never] {name} x = {body} x\n",
        "let x = if x > {a} then x {operator} {b} else x + {c} in",
        'let () = Printf.printf "{text} %d\\n" x in',
        "let x = x + {name} x in",
        (
            "let x = x + Hashtbl.length (Hashtbl.create x) in",
            "let x = x + String.length (Digest.to_hex (Digest.string (string_of_int x))) in",
            "let x = x + Random.int x in",
        ),
        "let () = let x = Array.length Sys.argv in {body} exit x\n",
    ),
    "zig": Language(
        "zig",
        'const std = @import("std");\n',
        "noinline fn {name}(start: u64) u64 {{ var x = start; {body} return x; }}\n",
        "x = if (x > {a}) x {operator}% {b} else x +% {c};",
        'std.debug.print("{text} {{}}\\n", .{{x}});',
        "x +%= {name}(x);",
        ("x +%= std.hash.Wyhash.hash(0, std.mem.asBytes(&x));", "x +%= std.hash.Crc32.hash(std.mem.asBytes(&x));"),
        "pub fn main() u8 {{ var x: u64 = @returnAddress(); {body} return @truncate(x); }}\n",
    ),
}


def source(language, family, release):
    """A release adds three functions and rewrites about one in ten."""
    style = random.Random(family)
    names = ["".join(style.choices("aeioubdgklmnprst", k=10)) for _ in range(FUNCTIONS + 3 * RELEASES)]
    names = names[: FUNCTIONS + 3 * release]
    uses = random.Random(f"{family} uses").sample(language.library_uses, 2)
    text = language.head
    for number, name in enumerate(names):
        rewrites = sum(random.Random(f"{name} {step}").random() < 0.1 for step in range(release))
        chance = random.Random(f"{name} {rewrites}")
        body = [_statement(language, chance, names[:number], uses) for _ in range(chance.randint(4, 9))]
        text += language.function.format(name=name, body=" ".join([_step(language, chance), *body]))
    return text + language.main.format(body=" ".join(language.call.format(name=name) for name in names))


def _step(language, chance):
    a, b, c = (chance.randrange(1 << chance.choice((4, 8, 20))) + 1 for _ in range(3))
    return language.step.format(a=a, b=b, c=c, operator=chance.choice("+-*"))


def _statement(language, chance, callable_names, uses):
    kind = chance.choices(("step", "say", "call", "use"), (5, 2, 2, 1))[0]
    if kind == "say":
        return language.say.format(text=" ".join("".join(chance.choices("aeioubdgklmnprst", k=6)) for _ in range(3)))
    if kind == "call" and callable_names:
        return language.call.format(name=chance.choice(callable_names))
    return chance.choice(uses) if kind == "use" else _step(language, chance)


def built(language, command, family, release):
    with tempfile.TemporaryDirectory() as scratch:
        file, program = Path(scratch, f"main.{language.suffix}"), Path(scratch, "program.exe")
        file.write_text(source(language, family, release))
        words = [word.format(source=file.name, program=program.name) for word in shlex.split(command)]
        subprocess.run(words, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        return next(extract(program, n_jobs=1, cache=False))[1]


def measure(programs):
    """Whether each relative and each stranger got the name."""
    relatives, strangers = [], []
    for family in FAMILIES:
        model = OpenSetClassifier().fit([programs[family, 0]], [family])
        tested = [key for key in programs if key[1] > 0]
        for (other, _), name in zip(tested, model.predict([programs[key] for key in tested]), strict=True):
            (relatives if other == family else strangers).append(name == family)
    return np.array(relatives), np.array(strangers)


def main():
    for argument in sys.argv[1:]:
        name, _, command = argument.partition(":")
        keys = [(family, release) for family in FAMILIES for release in range(RELEASES)]
        relatives, strangers = measure({key: built(LANGUAGES[name], command, *key) for key in keys})
        print(argument)
        print(
            f"  named {relatives.sum()} of {len(relatives)} relatives, {strangers.sum()} of {len(strangers)} strangers"
        )


if __name__ == "__main__":
    main()
