"""What can be checked of the manual without a device."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import api_reference
from pages import (
    FENCE,
    INTERNAL_PAGES,
    PAGES,
    ROOT,
    SAMPLED_PAGES,
    USER_PAGES,
    blocks,
    yoke_lines,
)

MAX_USER_PAGES = 16
# Their comments and messages send readers to pages.
SOURCE_FOLDERS = ("benchmarks", "examples", "include", "scripts", "shaders", "src")


def read_all(pattern: str) -> str:
    return "".join(file.read_text(encoding="utf-8") for file in ROOT.glob(pattern))


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


class Pages(unittest.TestCase):
    def test_each_link_has_its_page_and_heading(self) -> None:
        link = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
        for page in PAGES:
            for file, anchor in link.findall(prose(page)):
                with self.subTest(f"{page.name} links to {file}#{anchor}"):
                    target = page.parent / (file or page.name)
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_readme_links_to_every_page(self) -> None:
        readme = read_all("README.md")
        for page in USER_PAGES + INTERNAL_PAGES:
            link = f"]({page.relative_to(ROOT)})"
            self.assertTrue(link in readme, f"README.md has no link to {page.name}")

    def test_the_manual_for_users_stays_short(self) -> None:
        self.assertLessEqual(len(USER_PAGES), MAX_USER_PAGES)

    def test_each_page_that_the_source_names_exists(self) -> None:
        for folder in SOURCE_FOLDERS:
            for file in filter(Path.is_file, (ROOT / folder).rglob("*")):
                if file.suffix == ".pyc":
                    continue
                for name in re.findall(rb"docs/[\w/-]+\.md", file.read_bytes()):
                    with self.subTest(f"{file.name} names {name.decode()}"):
                        self.assertTrue((ROOT / name.decode()).exists())

    def test_the_reference_is_that_of_the_headers(self) -> None:
        fresh = read_all("docs/api.md") == api_reference.reference()
        self.assertTrue(fresh, "docs/api.md is stale: run scripts/reference")

    def test_the_reference_has_a_heading_for_each_function(self) -> None:
        headers = read_all("include/yoke/*.h")
        functions = re.findall(r"^YK_API [^(]*?(\w+)\(", headers, re.MULTILINE)
        headings = re.findall(r"^### .*", api_reference.reference(), re.MULTILINE)
        self.assertIn("yk_open", functions)
        self.assertEqual(set(functions) - set(re.findall(r"\w+", str(headings))), set())

    def test_each_c_block_has_a_harness_or_quotes_the_source(self) -> None:
        harnesses = read_all("tests/manual/*.c").splitlines()
        quotable = "src/**/*.[ch]", "src/**/*.def", "include/yoke/*.h"
        source = "".join(map(read_all, quotable))
        for block in (block for page in SAMPLED_PAGES for block in blocks(page, "c")):
            with self.subTest(f"{block.page.name}:{block.line}"):
                include = f'#include "{block.file}"'
                quotes = block.page in INTERNAL_PAGES and all(
                    line == "..." or line in source
                    for line in map(str.strip, block.text.splitlines())
                )
                self.assertTrue(
                    include in harnesses or quotes, f"tests/manual has no {include}"
                )

    def test_the_command_accepts_each_line(self) -> None:
        lines = [(page, line) for page in SAMPLED_PAGES for line in yoke_lines(page)]
        self.assertTrue(lines)
        for page, line in lines:
            with self.subTest(f"{page.name}: yoke {' '.join(line)}"):
                command = [os.environ["YOKE_COMMAND"], *line, "--help"]
                run = subprocess.run(command, capture_output=True, check=False)
                self.assertEqual(run.returncode, 0, run.stderr)


if __name__ == "__main__":
    unittest.main()
