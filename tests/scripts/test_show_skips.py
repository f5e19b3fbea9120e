"""show_skips.sh tells a program that skipped from one that passed, and hides no failure."""

import subprocess
import unittest
from pathlib import Path

PASSED = "[       OK ] one\n"
SKIPPED = "[  SKIPPED ] another\n"
NO_MATRICES = "Skipped for lack of cooperative matrices: none\n" + SKIPPED


class ShowSkipsTest(unittest.TestCase):
    def test_the_status_follows_the_output_unless_the_program_failed(self) -> None:
        script = Path(__file__).parents[1] / "show_skips.sh"
        for output, status, expected in (
            (PASSED, 0, 0),
            (PASSED + SKIPPED, 0, 0),
            (SKIPPED, 0, 77),
            (PASSED + NO_MATRICES, 0, 77),
            (NO_MATRICES, 3, 3),
        ):
            program = ["sh", "-c", 'printf %s "$0"; exit $1', output, str(status)]
            done = subprocess.run(
                [script, *program], check=False, capture_output=True, text=True
            )
            self.assertEqual((done.returncode, done.stdout), (expected, output))


if __name__ == "__main__":
    unittest.main()
