"""Proves that the gate on matrix kernels is live. `scripts/compilers matrices` gets its tools."""

import contextlib
import io
import json
import os
import re
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

import matrices
from assembly import matrix_loop
from compilers import MatrixTools, ReportError
from matrices import Kernel, measure, others_per_matrix, read_kernels, report_models

BUILD = Path(os.environ.get("YOKE_BUILD", Path(__file__).parents[2] / "build"))
TOOLS = MatrixTools.of_build(BUILD)


def product(sums: int = 4, extra: str = "") -> str:
    """A loop of so many multiplications of matrices, with further work on `x`."""
    each = f"[[unroll]] for (uint i = 0; i < {sums}; i++)"
    return f"""#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_control_flow_attributes : require
#define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>
layout(local_size_x = 64) in;
layout(push_constant) uniform arguments {{ uint trips; }};
layout(binding = 0) readonly buffer operands {{ uvec4 given[]; }};
layout(binding = 1) buffer results {{ float result[]; }};
shared float passed[256];
void main() {{
    MATRIX(float, gl_MatrixUseAccumulator) c[{sums}];
    {each} coopMatLoad(c[i], result, 256 * i, 16, 0);
    float x = result[gl_LocalInvocationID.x];
    for (uint k = 0; k < trips; k++) {{
        MATRIX(float16_t, gl_MatrixUseA) a;
        MATRIX(float16_t, gl_MatrixUseB) b;
        coopMatLoad(a, given, 64 * k, 2, 0);
        coopMatLoad(b, given, 64 * k + 32, 2, 1);
        {each} c[i] = coopMatMulAdd(a, b, c[i]);
        {extra}
    }}
    {each} coopMatStore(c[i], result, 256 * i, 16, 0);
    result[65536 + gl_LocalInvocationID.x] = x;
}}"""


def busy(others: int) -> str:
    """With so many more instructions for each of four multiplications."""
    return product(extra="x = inversesqrt(x * x + 1.0);" * (2 * others))


LEAN = product()
SPILLING = product(sums=40)  # of 8 registers each
ROLLED = product(
    extra="[[dont_unroll]] for (uint j = 0; j < trips; j++) x = sin(x) + 1.0;"
)
# GLSL's own accesses to shared memory, each of which the compiler waits for.
DRAINING = product(
    extra="".join(f"passed[gl_LocalInvocationID.x + {64 * i}] = x;" for i in range(4))
    + "x = passed[k % 256];"
)
WITHOUT_MATRICES = LEAN.replace("coopMatMulAdd(a, b, c[i])", "c[i] * x")


def kernel(kind: str, source: str, work: float = 100) -> Kernel:
    return Kernel(1, kind, f"planted {kind}", source, 32, 1, work)


def gate(model: str, *planted: Kernel) -> tuple[int, str]:
    """The gate's status and words, with these beside sound kernels in one model's plans."""

    def plan(_yoke: Path, name: str, *_options: str) -> list[Kernel]:
        sound = [kernel(kind, LEAN, 1) for kind in matrices.PRODUCTS]
        return sound + list(planted if name == model else ())

    with (
        mock.patch.object(matrices, "plan", plan),
        contextlib.redirect_stdout(io.StringIO()) as words,
    ):
        return report_models(TOOLS, BUILD / "yoke", each=True), words.getvalue()


class MatrixGateTest(unittest.TestCase):
    def assert_fails(self, words: str, model: str, *planted: Kernel) -> None:
        status, printed = gate(model, *planted)
        self.assertEqual(status, 1)
        self.assertRegex(printed, f"FAILED: {model} .*{words}")

    def test_each_kind_of_kernel_has_its_own_limit(self) -> None:
        self.assertEqual(gate("gpt2", kernel("attention", busy(12)))[0], 0)
        self.assert_fails("limit is 20", "gpt2", kernel("attention", busy(21)))
        self.assert_fails("limit is 8", "gpt2", kernel("matmul", busy(9)))
        self.assert_fails("limit is 10", "resnet50", kernel("convolution", busy(11)))

    def test_lora_is_limited_on_a_16_bit_base_and_never_spills(self) -> None:
        planted = kernel("matmul", busy(9)), kernel("attention", busy(21))
        status, printed = gate("llama", *planted, kernel("map", SPILLING, 0))
        self.assertEqual(status, 1)
        for words, bases in (
            ("limit is 8", {"bf16", "f16"}),
            ("limit is 20", {"bf16", "f16"}),
            ("spills", {"bf16", "f16", "nf4"}),
        ):
            failed = re.findall(f"FAILED: llama with LoRA on (\\w+) .*{words}", printed)
            self.assertEqual(set(failed), bases)

    def test_kernels_weigh_as_their_work(self) -> None:
        kernels = [kernel("matmul", LEAN, 3), kernel("matmul", busy(40), 1)]
        lean, heavy = measure(TOOLS, {"": kernels})[""]
        assert lean.loop
        self.assertEqual(lean.loop.counts["matrix"], 4)
        both = others_per_matrix([lean, heavy], ("matmul",))
        assert both
        self.assertAlmostEqual(both - lean.loop.others_per_matrix, 10, delta=0.5)

    def test_a_spill_fails_however_little_work_it_has(self) -> None:
        self.assert_fails("spills", "resnet50", kernel("map", SPILLING, 0))

    def test_waiting_for_each_access_to_shared_memory_fails(self) -> None:
        self.assert_fails("drains", "gpt2", kernel("matmul", DRAINING))

    def test_a_rolled_inner_loop_fails(self) -> None:
        self.assert_fails("rolled loops", "gpt2", kernel("attention", ROLLED))

    def test_a_product_without_matrix_instructions_counts_against_the_share(
        self,
    ) -> None:
        plain = kernel("convolution", WITHOUT_MATRICES, 4)
        self.assertEqual(gate("resnet50", kernel("matmul", LEAN, 93), plain)[0], 0)
        more = replace(plain, work=6)
        self.assert_fails("only 94.0%", "resnet50", kernel("matmul", LEAN, 91), more)

    def test_the_worst_loop_with_matrices_counts(self) -> None:
        inner = "BB2:\n\tv_wmma_f32 v0\n\tds_load_b32 v1\n\ts_cbranch_scc1 BB2\n"
        outer = f"BB1:\n\tv_add_f32 v0\n\ts_cbranch_scc1 BB1\n{inner}\ts_branch BB1\n"
        later = "BB3:\n\tv_wmma_f32 v0\n" + "\tv_fma_f32 v1\n" * 5 + "\ts_branch BB3\n"
        for assembly, others in ((inner, 1), (outer, 2), (outer + later, 5)):
            loop = matrix_loop(assembly)
            assert loop
            self.assertEqual((loop.others_per_matrix, loop.hidden), (others, 0))

    def test_launches_of_one_source_add_up_and_a_wrong_line_is_named(self) -> None:
        entry = {"op": "matmul", "scope": "fc", "backward": False, "kernel": "matmul"}
        line = json.dumps(entry | {"source": "", "subgroup_size": 0, "work": 7}) + "\n"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernels")
            path.write_text(line * 2)
            self.assertEqual([k.work for k in read_kernels(path)], [14])
            path.write_text(line + "{}\n")
            with self.assertRaisesRegex(ReportError, "kernels:2 is not a line"):
                read_kernels(path)


if __name__ == "__main__":
    unittest.main()
