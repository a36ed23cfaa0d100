"""Prints the public headers as one Markdown page: their comments as text, the rest as code."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

HEADERS = sorted(Path("include/tensor4d").glob("*.h"))
BOILERPLATE = re.compile(r"#include|#ifndef TENSOR4D|#define TENSOR4D|T4_API_|// clang-format")


def as_text(comment: str) -> str:
    """Indented lines stay so, which makes them a list or a code block."""
    text = comment.removeprefix("//").removeprefix(" ")
    if text.startswith("---- "):
        title, _, rest = text.removeprefix("---- ").partition(". ")
        return f"### {title}\n\n{rest}"
    return text if text.startswith("    ") else re.sub(r"([*<])", r"\\\1", text)


def blocks(header: Path) -> Iterator[str]:
    lines = header.read_text().removesuffix("#endif\n").splitlines()
    wanted = (line for line in lines if not BOILERPLATE.match(line))
    for is_comment, group in itertools.groupby(wanted, lambda line: line.startswith("//")):
        if is_comment:
            yield "\n".join(map(as_text, group))
        elif code := "\n".join(group).strip():
            yield f"```c\n{code}\n```"


def main() -> None:
    print("# API reference\n")
    print(", ".join(f"[{header.name}](#{header.stem}h)" for header in HEADERS))
    for header in HEADERS:
        print(f"\n## {header.name}", *blocks(header), sep="\n\n")


if __name__ == "__main__":
    main()
