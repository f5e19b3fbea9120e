"""Proves that the report's gate is live, with the real compilers. Build it with scripts/compilers."""

import contextlib
import io
import os
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from assembly import AMD, main_loop
from compilers import TARGETS, ReportError, language_of
from report import Row, find_faults, judge, measure
from variants import Kernel, list_kernels

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).parents[2] / "build"))
PROGRAMS = BUILD / "tests/compilers"

# Each sum needs all the others in the next trip, so all 320 are alive at once.
SUMS = range(320)
CROWDED = f"""
    {"".join(f"float s{i} = load_a(GLOBAL_ID + {i}u * M);" for i in SUMS)}
    for (uint k = 0u; k < K; k++) {{
        {"".join(f"s{i} = mad(s{i}, s{(i + 1) % len(SUMS)}, 1.0f);" for i in SUMS)}
    }}
    put(0u, 0u, 0u, GLOBAL_ID, {" + ".join(f"s{i}" for i in SUMS)});
"""

# No compiler calls this a spill, but the array lives in memory all the same.
INDEXED = """
    float table[1024];
    for (uint k = 0u; k < K; k++) {
        table[(k * GLOBAL_ID) % 1024u] = load_a(k);
    }
    put(0u, 0u, 0u, GLOBAL_ID, table[GLOBAL_ID % 1024u]);
"""


def verdict(rows: list[Row]) -> int:
    with contextlib.redirect_stdout(io.StringIO()):
        return judge(rows)


class GateTest(unittest.TestCase):
    kernels: dict[str, list[Kernel]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.kernels = {
            name: list_kernels(PROGRAMS, name) for name in ("glsl", "opencl")
        }

    def naive(self, target: str) -> Kernel:
        """The baseline matmul, as if it were a default."""
        kernel = next(
            k for k in self.kernels[language_of(target)] if k.origin == "baseline"
        )
        return replace(kernel, origin="planted")

    def planted(self, target: str, body: str) -> Kernel:
        kernel = self.naive(target)
        head = kernel.source[: kernel.source.rindex("KERNEL_BEGIN(")]
        source = f"{head}KERNEL_BEGIN(NO_SHARED){body}KERNEL_END\n"
        return replace(kernel, operation="map", source=source)

    def test_a_naive_matmul_fails_and_a_tiled_one_passes(self) -> None:
        tiled = next(k for k in self.kernels["glsl"] if k.variant == "matmul 128x128x8")
        naive, good = measure(PROGRAMS, {"rdna2": [self.naive("rdna2"), tiled]})
        self.assertRegex(" ".join(find_faults(naive)), "multiply-adds in its main loop")
        self.assertEqual(verdict([good, naive]), 1)
        self.assertEqual(verdict([good]), 0)
        self.assertEqual(good.figures.mix.counts["multiply_add"], 8 * 8 * 8)
        self.assertEqual(good.figures.mix.counts["barrier"], 1)

    def test_a_kernel_that_spills_fails_on_every_target(self) -> None:
        chosen = {
            t: [self.planted(t, CROWDED), self.planted(t, INDEXED)] for t in TARGETS
        }
        for row in measure(PROGRAMS, chosen):
            with self.subTest(row.target, indexed="table[" in row.kernel.source):
                self.assertRegex(" ".join(find_faults(row)), "spills")
                self.assertEqual(verdict([row]), 1)

    def test_a_missing_compiler_is_an_error(self) -> None:
        with mock.patch.dict(os.environ, PATH="", YOKE_RADV_MANIFEST=os.devnull):
            for target, package in (
                ("dg2", "intel-opencl-icd"),
                ("vega", "mesa-vulkan-drivers"),
            ):
                with self.assertRaisesRegex(ReportError, package):
                    measure(PROGRAMS, {target: [self.naive(target)]})

    def test_every_block_comes_with_every_operation(self) -> None:
        for kernels in self.kernels.values():
            tiled = {k.variant for k in kernels if k.is_default and k.is_tiled_product}
            operations = {variant.rpartition(" ")[0] for variant in tiled}
            blocks = {variant.rpartition(" ")[2] for variant in tiled}
            self.assertEqual(len(operations), 4)
            self.assertEqual(tiled, {f"{o} {b}" for o in operations for b in blocks})

    def test_neither_an_inner_loop_nor_a_later_one_is_the_main_loop(self) -> None:
        assembly = (
            "BB0:\n\tv_fma_f32 v0\n"
            "BB1:\n\tbuffer_load_dword v1\n\tv_add_nc_u32_e32 v2\n\tds_write_b32 v1\n"
            "BB2:\n\tv_fmac_f32_e32 v0\n\ts_cbranch_scc1 BB2\n\ts_cbranch_scc1 BB3\n\ts_branch BB1\n"
            "BB3:\n" + "\tv_fma_f32 v0\n" * 20 + "\ts_cbranch_scc1 BB3\n"
        )
        self.assertEqual(main_loop(assembly, AMD).share, 1 / 4)


if __name__ == "__main__":
    unittest.main()
