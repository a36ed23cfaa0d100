"""Checks README.md and docs/: C snippets compile, t4_ names exist, and links lead somewhere.

Usage: check_docs.py COMPILER [FLAG...]

A snippet may mix definitions that start with `static`, `typedef` or `#` with statements, and may
use the names in snippet_context.h. A line of `...` is left out. One with `int main` stands alone.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

PAGES = sorted([*Path().glob("README.md"), *Path("docs").glob("*.md")])
DEFINITION = re.compile(r"(static|typedef|enum|TEST)\b|#")


def snippets(page: Path) -> Iterator[tuple[int, str]]:
    text = page.read_text()
    for block in re.finditer(r"^( *)```c\n(.*?)^\1```$", text, re.M | re.S):
        yield text.count("\n", 0, block.start(2)) + 1, re.sub(rf"(?m)^{block[1]}", "", block[2])


def as_program(page: Path, first_line: int, snippet: str) -> str:
    if "int main(" in snippet:
        return f'#line {first_line} "{page}"\n{snippet}'
    definitions: list[str] = []
    statements: list[str] = []
    depth, target = 0, statements
    for number, line in enumerate(snippet.splitlines(), first_line):
        if depth == 0 and not line.startswith(" "):
            target = definitions if DEFINITION.match(line) else statements
        depth += line.count("{") - line.count("}")
        target.append(f'#line {number} "{page}"\n' + re.sub(r"^\s*\.\.\.$", ";", line))
    parts = ['#include "snippet_context.h"', *definitions, "int snippet(void) {", *statements]
    return "\n".join([*parts, "return 0; }\n"])


def compiler_faults(page: Path, compiler: list[str]) -> Iterator[str]:
    for line, snippet in snippets(page):
        command = [*compiler, "-Itools", "-fsyntax-only", "-xc", "-"]
        if subprocess.run(command, input=as_program(page, line, snippet), text=True).returncode:
            yield f"the snippet at line {line} does not compile"


def name_faults(page: Path, known: set[str]) -> Iterator[str]:
    for name in sorted(set(re.findall(r"\b(?:t4_[a-z0-9_]*|T4_?[A-Z]\w*)\b", page.read_text()))):
        if name not in known and not re.search("mish|^t4_(x|x_with|)$", name, re.I):
            yield f"{name} is not in the code"


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def link_faults(page: Path) -> Iterator[str]:
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link to {path}#{anchor} leads nowhere"


def main() -> int:
    sources = [p for top in ("include", "src", "tests") for p in Path(top).rglob("*.[chp]*")]
    known = {word for path in sources for word in re.findall(rb"\b[tT]4\w+", path.read_bytes())}
    names = {word.decode() for word in known}
    faults = [
        f"{page}: {fault}"
        for page in PAGES
        for found in (
            compiler_faults(page, sys.argv[1:]),
            name_faults(page, names),
            link_faults(page),
        )
        for fault in found
    ]
    count = sum(len(list(snippets(page))) for page in PAGES)
    print(*faults, f"{count} snippets on {len(PAGES)} pages, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
