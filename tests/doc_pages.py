"""The manual's pages, taken apart into examples, links and headings."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_SHELL_OPERATORS = ("&&", "&", "|", ";")


@dataclass(frozen=True)
class Example:
    language: str  # "python" for a whole block, or "sh" for one line
    text: str

    def commands(self):
        """The words of each command of a shell line."""
        commands = [[]]
        for word in shlex.split(self.text, comments=True):
            if word in _SHELL_OPERATORS:
                commands.append([])
            else:
                commands[-1].append(word.removeprefix(".venv/bin/"))
        return [words for words in commands if words]


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def text(self):
        return self.path.read_text("utf-8")

    @property
    def prose(self):
        return _FENCED.sub("", self.text)

    def examples(self):
        for language, block in _FENCED.findall(self.text):
            if language == "python":
                yield Example(language, block)
                continue
            for line in block.replace("\\\n", " ").splitlines():
                if language == "console":  # the lines without a prompt are output
                    line = line[2:] if line.startswith("$ ") else ""
                elif language != "sh" and not re.match(r"(kinsift|python) ", line):
                    continue
                if line.strip():
                    yield Example("sh", line)

    def code_spans(self):
        return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]

    def relative_links(self):
        return [link for link in re.findall(r"\]\(([^)\s]+)\)", self.prose) if "://" not in link]

    def anchors(self):
        """As GitHub makes them: a repeated heading gets a number."""
        found = set()
        for heading in re.findall(r"^#+ (.*)", self.prose, re.MULTILINE):
            name = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            numbered = (f"{name}-{number}" if number else name for number in range(len(found) + 1))
            found.add(next(anchor for anchor in numbered if anchor not in found))
        return found

    def first_cells(self):
        """The code spans in the first column of the tables, under their headings."""
        cells, heading = {}, None
        for line in self.prose.splitlines():
            if line.startswith("#"):
                heading = line.lstrip("# ")
            elif line.startswith("| `"):
                cells.setdefault(heading, []).extend(re.findall(r"`([^`]+)`", line.split(" | ")[0]))
        return cells


def page(name):
    return Page(ROOT / "docs" / name)


def pages(root=ROOT):
    return [Page(path) for path in [root / "README.md", root / "CHANGELOG.md", *sorted(root.glob("docs/*.md"))]]
