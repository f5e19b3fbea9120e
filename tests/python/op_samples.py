"""Runs PyTorch's own op and module samples through Yoke, forward and backward.

usage: op_samples.py [--only PATTERN] [--table FILE]

It fails if a result is wrong, or if an op fails without an error of Yoke's. With --table, it writes
the manual's list of ops.
"""

import argparse
import copy
import random
import re
import sys
import textwrap
import warnings
from pathlib import Path

import torch
import yoke
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES = 5
LEAST_OPS, LEAST_FUNCTIONAL = 250, 80

# These have no values to compare: they read memory outside their inputs, or Yoke's own random bits.
UNCOMPARABLE = re.compile(
    r"empty|^resize|^nn\.functional\.dropout$|^jiterator|partial_views|^multinomial$|rrelu|RReLU"
)


def chosen(samples):
    samples = [s for s in samples if not uses_device_noise(s)]
    return random.Random(0).sample(samples, min(SAMPLES, len(samples)))


def uses_device_noise(sample):
    """The tenth further argument of multi_head_attention_forward is its dropout."""
    args, kwargs = getattr(sample, "args", ()), getattr(sample, "kwargs", None) or {}
    return kwargs.get("dropout_p", args[9] if len(args) > 11 else 0) > 0


def is_float(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def outcome(function, arguments, move, parameters=()):
    """Returns the results of a call, and the gradients of a seeded weighted sum of them."""
    moved = tree_map_only(
        torch.Tensor, lambda x: move(x.detach().clone()).requires_grad_(x.requires_grad), arguments
    )
    torch.manual_seed(2)
    results = tree_leaves(function(*moved[0], **moved[1]))
    inputs = [x for x in (*tree_leaves(moved), *parameters) if is_float(x) and x.requires_grad]
    outputs = [y for y in results if is_float(y) and y.requires_grad]
    generator = torch.Generator().manual_seed(3)
    seeds = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in outputs]
    found = (
        torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
        if inputs and outputs
        else [None] * len(inputs)
    )
    gradients = [
        torch.zeros(x.shape) if g is None else g for g, x in zip(found, inputs, strict=True)
    ]
    return [y.detach().cpu() if isinstance(y, torch.Tensor) else y for y in (*results, *gradients)]


def assert_close(mine, theirs, rounding=0.0):
    if not (is_float(theirs) or isinstance(theirs, float)):
        assert type(mine) is type(theirs), f"{type(mine)} is not {type(theirs)}"
        if isinstance(theirs, torch.Tensor):
            torch.testing.assert_close(mine, theirs, rtol=0, atol=0)
        else:
            assert mine == theirs
        return
    is_short = is_float(theirs) and theirs.itemsize == 2
    relative, absolute = (0.02, 0.01) if is_short else (1e-4, 1e-5)
    allowed = absolute * max(largest(theirs), 1.0) + rounding
    torch.testing.assert_close(mine, theirs, equal_nan=True, rtol=relative, atol=allowed)


def largest(x):
    return float(x[x.isfinite()].abs().max()) if is_float(x) and x.isfinite().any() else 0.0


def assert_agree(found, expected, in_pytorch):
    """A result may also be twice as far from PyTorch's f64 result as PyTorch's f32 result is."""
    assert len(found) == len(expected), f"{len(found)} results, and not {len(expected)}"
    for index, (mine, theirs) in enumerate(zip(found, expected, strict=True)):
        try:
            assert_close(mine, theirs)
        except AssertionError:
            if not is_float(theirs):
                raise
            exact = in_pytorch(torch.float64)[index]
            assert_close(mine, exact.to(theirs.dtype), 2 * largest(theirs - exact))


def converter(dtype):
    return lambda x: x.to(dtype) if x.dtype == torch.float32 else x


def to_devices(x):
    is_held = x.layout == torch.strided and x.dtype != torch.float64 and not x.is_complex()
    return yoke.to_devices(x) if is_held else x


def op_cases(info):
    gradients = info.supports_autograd and torch.float32 in info.supported_backward_dtypes("cpu")
    types = [t for t in (torch.float32, torch.int64, torch.bool) if info.supports_dtype(t, "cpu")]
    for dtype in types[:1]:
        for sample in chosen(info.sample_inputs("cpu", dtype, requires_grad=gradients)):
            arguments = ((sample.input, *sample.args), sample.kwargs)
            if any(isinstance(x, torch.Tensor) for x in tree_leaves(arguments)):
                yield (
                    lambda dtype, a=arguments: outcome(info.op, a, converter(dtype)),
                    lambda a=arguments: outcome(info.op, a, to_devices),
                )


def module_cases(info):
    inputs = info.module_inputs_func(
        info, device="cpu", dtype=torch.float32, requires_grad=True, training=True
    )
    for sample in chosen(s for s in inputs if s.forward_input is not None):
        module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
        arguments = (sample.forward_input.args, sample.forward_input.kwargs)
        if info.is_lazy:
            module(*arguments[0], **arguments[1])
        for part in module.modules():
            if isinstance(part, torch.nn.Dropout):
                part.p = 0.0
            elif isinstance(getattr(part, "dropout", None), float):
                part.dropout = 0.0

        def run(module, move, arguments=arguments):
            return outcome(module, arguments, move, list(module.parameters())) + list(
                module.state_dict().values()
            )

        yield (
            lambda dtype, m=module, run=run: run(copy.deepcopy(m).to(dtype), converter(dtype)),
            lambda m=module, run=run: run(yoke.prepare(copy.deepcopy(m)), to_devices),
        )


def judge(cases):
    """Returns "passed", "refused", "wrong" or None for no samples, and the reason."""
    verdict, reason = None, ""
    for in_pytorch, in_yoke in cases:
        try:
            expected = in_pytorch(torch.float32)
        except RuntimeError:
            continue  # a sample that PyTorch itself refuses
        try:
            assert_agree(in_yoke(), expected, in_pytorch)
            verdict = verdict or "passed"
        except yoke.Error as error:
            if error.op is None:
                return "wrong", f"the refusal names no op: {error}"
            verdict, reason = "refused", str(error)
        except Exception as error:  # noqa: BLE001 - it is reported
            return "wrong", f"{type(error).__name__}: {error}"
    return verdict, reason


def paragraph(names):
    return textwrap.fill(
        ", ".join(f"`{name}`" for name in sorted(names, key=str.lower)), 120, break_on_hyphens=False
    )


KINDS = {
    "": "Functions of `torch`, and methods of tensors",
    "nn.functional.": "Functions of `torch.nn.functional`",
    "module.": "Modules of `torch.nn`",
}


def write_table(page, verdicts):
    """Replaces the page's last section, which has the heading "Ops"."""
    release = torch.__version__.split("+")[0]
    introduction = (
        f"`tests/python/op_samples.py` writes this section. It runs {SAMPLES} seeded samples of each op "
        f"and module in the tests of PyTorch {release}, and compares the results and the gradients "
        "with PyTorch's. A name after a dot, as in `max.binary`, is one of an op's forms. An op "
        "counts as refused if Yoke refuses any of its samples, such as one in `float64`, so its usual "
        "forms may still work."
    )
    parts = [
        page.read_text(encoding="utf-8").split("\n## Ops\n")[0] + "\n## Ops",
        textwrap.fill(introduction, 120),
    ]
    for kind, title in KINDS.items():
        own = {
            name: v
            for name, v in verdicts.items()
            if max((k for k in KINDS if name.startswith(k)), key=len) == kind
        }
        parts.append(f"### {title}")
        for verdict, words in (("passed", "agree with PyTorch"), ("refused", "are refused")):
            names = [name.removeprefix(kind) for name, found in own.items() if found == verdict]
            parts.append(f"These {len(names)} {words}:\n\n{paragraph(names)}")
    page.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regular expression that picks names")
    parser.add_argument("--table", type=Path, help="the page whose list of ops is rewritten")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    everything = [(info.full_name, op_cases, info) for info in op_db]
    everything += [(f"module.{info.module_cls.__name__}", module_cases, info) for info in module_db]
    verdicts = {}
    for name, cases, info in everything:
        if re.search(options.only, name) and not UNCOMPARABLE.search(name):
            torch.manual_seed(0)
            verdict, reason = judge(cases(info))
            if verdict:
                verdicts[name] = verdict
                print(f"{verdict:8}{name}  {' '.join(reason.split())[:300]}", flush=True)
    passed = [n for n, v in verdicts.items() if v == "passed" and not n.startswith("module.")]
    functional = [name for name in passed if name.startswith("nn.functional.")]
    wrong = [name for name, verdict in verdicts.items() if verdict == "wrong"]
    print(f"{len(passed)} ops passed, {len(functional)} of them in nn.functional; wrong: {wrong}")
    if options.table:
        write_table(options.table, verdicts)
    too_few = len(passed) < LEAST_OPS or len(functional) < LEAST_FUNCTIONAL
    return 1 if wrong or (too_few and not options.only) else 0


if __name__ == "__main__":
    sys.exit(main())
