"""Turns the public headers into docs/api.md: each comment as prose, above its declarations."""

import re

from pages import ROOT

PAGE = ROOT / "docs/api.md"
# In the order of reading. Any other header follows them.
FIRST_HEADERS = (
    "types context tensor ops indexing windows attention layers parameters optimizer data "
    "weights checkpoint models lora pretrained devices placement inspect custom mpi version"
)
OPENING = """# API reference

`scripts/reference` writes this page from the headers in `include/yoke`. `<yoke/yoke.h>` includes all of
them but `mpi.h`. Start with [a first model](first-model.md).
"""
COMMENT = re.compile(r"/\*(.*?)\*/\n?", re.DOTALL)
DECLARED_NAME = re.compile(
    r"^(?:#define (\w+)|typedef (?:struct|enum) (\w+)|\w[^(\n]*?\b(yk_\w+)\()",
    re.MULTILINE,
)


def as_c_sees(header: str) -> str:
    """Without the guard, the includes, the linkage and what is for C++ alone."""
    for pattern, kept in (
        (r"^#ifdef __cplusplus\n.*?^#else\n(.*?)^#endif\n", r"\1"),
        (r"^#ifndef __cplusplus\n(.*?)^#endif\n", r"\1"),
        (r"^#(ifndef YOKE_|define YOKE_|define YK_API|include|endif)[^\n]*\n", ""),
    ):
        header = re.sub(pattern, kept, header, flags=re.MULTILINE | re.DOTALL)
    return re.sub(
        r"^YK_API (.*?;)",
        lambda found: found[1].replace("\n" + " " * len("YK_API "), "\n"),
        header,
        flags=re.MULTILINE | re.DOTALL,
    )


def prose(comment: str) -> str:
    lines = [re.sub(r"^ (\* ?)?", "", line) for line in comment.rstrip().splitlines()]
    special = re.compile(r"(`[^`]*`)|([*<])")
    return "\n".join(
        line
        if line.startswith("    ")  # an example
        else special.sub(lambda found: found[1] or "\\" + found[2], line)
        for line in lines
    )


def entry(paragraph: str) -> list[str]:
    comment = COMMENT.match(paragraph)
    code = paragraph[comment.end() :] if comment else paragraph
    names = [found[found.lastindex or 0] for found in DECLARED_NAME.finditer(code)]
    parts = ["### " + ", ".join(f"`{name}`" for name in names)] if names else []
    if comment:
        parts.append(prose(comment[1]))
    if code:
        parts.append(f"```c\n{code}\n```")
    return parts


def reference() -> str:
    first = [f"{name}.h" for name in FIRST_HEADERS.split()]
    present = {header.name for header in ROOT.glob("include/yoke/*.h")} - {"yoke.h"}
    contents = ["| Header | Has |", "|---|---|"]
    sections = []
    for name in first + sorted(present - set(first)):
        text = as_c_sees((ROOT / "include/yoke" / name).read_text(encoding="utf-8"))
        # A blank line ends an entry, unless it is inside a struct.
        paragraphs = re.split(r"\n{2,}(?! )", text.strip())
        parts = [part for paragraph in paragraphs for part in entry(paragraph)]
        summary = re.split(r"(?<=\.)\s", parts[0].replace("\n", " "))[0]
        contents.append(f"| [{name}](#{name.replace('.', '')}) | {summary} |")
        sections += [f"## {name}", *parts]
    return "\n\n".join([OPENING.strip(), "\n".join(contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
