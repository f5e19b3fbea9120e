"""The manual's pages and their code blocks. As a program, it cuts the C blocks out."""

import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USER_PAGES = sorted(ROOT.glob("docs/*.md"))
INTERNAL_PAGES = sorted(ROOT.glob("docs/internals/*.md"))
PAGES = [ROOT / "README.md", *USER_PAGES, *INTERNAL_PAGES]
# api.md has only declarations, and the samples of install.md have their own test.
SAMPLED_PAGES = [page for page in PAGES if page.name not in ("api.md", "install.md")]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
OPERATORS = ("|", "||", "&&", ";", ">")


@dataclass(frozen=True)
class Block:
    page: Path
    number: int  # from 1, among the page's blocks in its language
    line: int
    text: str

    @property
    def file(self) -> str:
        """The name under which a harness includes it."""
        return f"{self.page.stem.lower().replace('-', '_')}/{self.number}.inc"


def blocks(page: Path, language: str) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    fences = [fence for fence in FENCE.finditer(text) if fence[2] == language]
    return [
        Block(page, number, text.count("\n", 0, fence.start(3)) + 1, fence[3])
        for number, fence in enumerate(fences, 1)
    ]


def yoke_lines(page: Path) -> list[list[str]]:
    """The arguments of each `yoke` in the page's shell blocks, also behind a launcher."""
    found = []
    for block in blocks(page, "sh"):
        for line in block.text.replace("\\\n", " ").splitlines():
            if call := re.search(r"^[^#]*?(?<!\S)(?:build/)?yoke (.*)", line):
                words = shlex.split(call[1], comments=True)
                found.append(list(takewhile(lambda word: word not in OPERATORS, words)))
    return found


def extract(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for page in SAMPLED_PAGES:
        for block in blocks(page, "c"):
            file = folder / block.file
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f'#line {block.line} "{page}"\n{block.text}', "utf-8")


if __name__ == "__main__":
    extract(Path(sys.argv[1]))
