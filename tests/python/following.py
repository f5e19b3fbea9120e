"""Runs one script in PyTorch alone and with yoke.prepare, and compares what the two runs give."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch
import yoke


def find_command():
    """The `yoke` beside the library under test, or else the installed one."""
    built = (Path(os.environ.get("YOKE_LIBRARY", "/")).parent / "yoke").resolve()
    return built if built.is_file() else "yoke"


def unprepared(*objects):
    return objects[0] if len(objects) == 1 else objects


def on_host(result):
    """Returns a script's results as a flat dictionary of plain tensors."""
    if isinstance(result, torch.nn.Module):
        return on_host(result.state_dict())
    if isinstance(result, dict | list | tuple):
        items = result.items() if isinstance(result, dict) else enumerate(result)
        return {f"{key}.{rest}": v for key, item in items for rest, v in on_host(item).items()}
    return {"": None if result is None else torch.as_tensor(result).detach().cpu()}


def run(script, prepare):
    torch.manual_seed(1)
    return on_host(script(prepare))


def assert_same(script, tolerance=2e-5):
    """Each result must be PyTorch's, to this part of its norm."""
    expected, found = run(script, unprepared), run(script, yoke.prepare)
    assert expected
    assert list(found) == list(expected)
    for name, value in expected.items():
        if value is None:
            assert found[name] is None, name
            continue
        assert type(found[name]) is torch.Tensor, name
        assert (found[name].shape, found[name].dtype) == (value.shape, value.dtype), name
        error = (found[name].double() - value.double()).norm()
        assert error <= tolerance * value.double().norm() + 1e-7, (name, found[name], value)


def train(make, loss_of, prepare, steps=3, rate=0.05):
    """Returns the losses of a few SGD steps, and the state before and after them."""
    torch.manual_seed(1)
    model = make()
    start = {name: value.clone() for name, value in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    model, optimizer = prepare(model, optimizer)
    losses = []
    for step in range(steps):
        torch.manual_seed(100 + step)
        loss = loss_of(model)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, start, model.state_dict()


def assert_runs_match(found, expected):
    """The losses must agree to 1e-4, and each tensor to 1e-3 of how far training has moved it."""
    torch.testing.assert_close(found[0], expected[0], rtol=1e-4, atol=0)
    moves = {
        name: (end - expected[1][name]).double().norm()
        for name, end in expected[2].items()
        if end.is_floating_point()
    }
    assert max(moves.values()) > 0
    for name, end in expected[2].items():
        if name not in moves:
            assert torch.equal(found[2][name], end), name
            continue
        # A gradient that cancels to zero, as that of a bias before a norm does, is only rounding.
        rounding = 2e-7 * end.double().norm() + 1e-6 * max(moves.values())
        error = (found[2][name] - end).double().norm()
        assert error <= 1e-3 * moves[name] + rounding, (name, error, moves[name])


def assert_follows(make, loss_of, **options):
    """Also requires that each device does at least half of an even share of the work."""
    expected = train(make, loss_of, unprepared, **options)
    before = [device["work"] for device in yoke.usage()]
    found = train(make, loss_of, yoke.prepare, **options)
    work = [device["work"] - earlier for device, earlier in zip(yoke.usage(), before, strict=True)]
    assert_runs_match(found, expected)
    assert min(work) > 0.5 * sum(work) / len(work), work


def child(source, **variables):
    """Starts a script in a process of its own."""
    return subprocess.Popen(
        [
            sys.executable,
            "-c",
            "import torch, yoke\nfrom torch import nn\n" + textwrap.dedent(source),
        ],
        env={**os.environ, **variables},
        cwd=os.path.dirname(__file__),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_child(source, **variables):
    process = child(source, **variables)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output
