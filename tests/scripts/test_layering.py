"""scripts/layers, on this tree and on small ones with a planted fault."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/layers"

DESIGN = """```
base/      lists
low/       boxes
mid/ side/ passes -> low
top/ runtime/     -> mid
nn/        layers -> the public API
```"""

SOUND_TREE = {
    "docs/internals/design.md": DESIGN,
    "include/yoke/yoke.h": "#include <stdint.h>\nint yk_step(void);\n",
    "src/base/list.h": "#include <yoke/yoke.h>\n",
    "src/low/box.h": '#include "base/list.h"\n/* yk_step */ char *s = "yk_step";\n',
    "src/mid/pass.h": '#include "low/box.h"\n',
    "src/side/side.h": "",
    "src/top/step.h": '#include "low/box.h"\n',
    "src/top/step.c": '#include "step.h"\nint yk_step(void) {\n}\n',
    "src/runtime/context.h": "",
    "src/runtime/inside.h": '#include "runtime/context.h"\n',
    "src/runtime/parts.h": "",
    "src/runtime/parts.c": '#include "runtime/inside.h"\n',
    "tests/test_parts.c": '#include "runtime/parts.h"\n',
    "src/nn/layer.c": "#include <yoke/yoke.h>\nvoid f(void) { yk_step(); }\n",
}


def run_script(*arguments: str) -> tuple[int, str]:
    command = [sys.executable, str(SCRIPT), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


def check_tree(changes: dict[str, str]) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as root:
        for name, content in (SOUND_TREE | changes).items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(content)
        return run_script(root)


class Layering(unittest.TestCase):
    def assert_found(self, name: str, content: str, words: str) -> None:
        status, faults = check_tree({name: content})
        self.assertEqual(status, 1)
        self.assertIn(words, faults)

    def test_this_tree_keeps_to_its_arrows(self) -> None:
        self.assertEqual(run_script(), (0, ""))

    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(check_tree({}), (0, ""))

    def test_an_upward_include_fails_however_it_is_written(self) -> None:
        for header in '"mid/pass.h"', "<mid/pass.h>", '"../../mid/pass.h"':
            self.assert_found(
                "src/low/inner/a.c",
                f"\n# include {header}\n",
                f"a.c:2: {header[1:-1]} is in mid/, which low/ does not reach",
            )

    def test_folders_on_one_line_do_not_reach_each_other(self) -> None:
        self.assert_found("src/side/a.c", '#include "mid/pass.h"', "side/ does not")

    def test_an_upward_call_through_the_public_headers_fails(self) -> None:
        self.assert_found(
            "src/mid/a.c", "/*\n*/ int x = yk_step();", "a.c:2: yk_step is in top/"
        )

    def test_the_public_api_reaches_no_internal_header(self) -> None:
        self.assert_found("src/nn/a.c", '#include "low/box.h"', "nn/ does not reach")
        self.assert_found("include/yoke/a.h", '#include "base/list.h"', "not public")

    def test_only_the_runtime_includes_the_context(self) -> None:
        for name in "src/top/a.c", "tests/plan/a.h", "benchmarks/a.c":
            self.assert_found(
                name,
                '#include "runtime/context.h"',
                f"{name}:1: runtime/context.h shows the context",
            )

    def test_a_header_cannot_pass_the_context_on(self) -> None:
        self.assert_found(
            "src/runtime/parts.h",
            '#include "inside.h"',
            "test_parts.c:1: runtime/parts.h shows the context",
        )

    def test_a_cycle_fails(self) -> None:
        for words in "boxes", "lists":
            design = DESIGN.replace(words, "-> top")
            self.assert_found(
                "docs/internals/design.md", design, "low/ lead back to it"
            )

    def test_the_block_and_the_folders_must_agree(self) -> None:
        self.assert_found("src/new/a.c", "", "src/new has no line")
        self.assert_found(
            "docs/internals/design.md", "No block.", "src/base has no line"
        )
        design = DESIGN.replace("-> mid", "-> mid, gone")
        self.assert_found("docs/internals/design.md", design, "there is no src/gone")


if __name__ == "__main__":
    unittest.main()
