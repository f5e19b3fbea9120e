"""Autocast and GradScaler. Each 16-bit type has a process of its own, as it has in a script."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
import yoke
from torch import nn

from following import run_child, train, unprepared


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pictures = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU())
        self.block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, F.gelu, batch_first=True)
        self.head = nn.Linear(16, 5)

    def forward(self, x):
        tokens = self.block(self.pictures(x).flatten(2).transpose(1, 2))
        return self.head(torch.einsum("btc,bte->bc", tokens, tokens.softmax(1)) / 16)


def run(prepare, context):
    def loss_of(model):
        with context():
            return F.cross_entropy(model(torch.randn(6, 3, 6, 6)), torch.randint(5, (6,)))

    return train(Model, loss_of, prepare)


def distance(first, second):
    names = [name for name, value in first[2].items() if value.is_floating_point()]
    return float(torch.cat([(first[2][n] - second[2][n]).flatten() for n in names]).norm())


def check_autocast(dtype, context):
    exact = run(unprepared, contextlib.nullcontext)
    theirs = distance(run(unprepared, lambda: torch.autocast("cpu", dtype)), exact)
    mine = distance(run(yoke.prepare, context), exact)
    assert theirs / 20 < mine <= 2 * theirs, (mine, theirs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_is_within_twice_pytorchs_own_distance_from_f32(dtype):
    check_autocast(dtype, lambda: torch.autocast("cpu", dtype))


def test_the_precision_of_init_needs_no_autocast():
    run_child("""
        import contextlib, test_precision
        yoke.init(precision="f16")
        test_precision.check_autocast(torch.float16, contextlib.nullcontext)
    """)


def test_types_follow_autocast_and_a_region_can_opt_out():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)
    yoke.prepare(layer)
    x = torch.tensor([[257.0], [1001.0], [3.0]])
    with torch.autocast("cpu", torch.bfloat16):
        rounded = layer(x)
        with torch.autocast("cpu", enabled=False):
            exact = layer(x)
    assert (rounded.dtype, exact.dtype) == (torch.bfloat16, torch.float32)
    assert rounded.flatten().tolist() == [256, 1000, 3]
    assert exact.flatten().tolist() == [257, 1001, 3]


def scaled_run(prepare, optimizer_type, device, clips):
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))
    model, optimizer = prepare(model, optimizer_type(model.parameters(), 0.05, eps=1e-2))
    scaler = torch.amp.GradScaler(
        device, init_scale=2.0**24, backoff_factor=2**-12, growth_interval=2
    )
    scales = []
    for _ in range(5):
        with torch.autocast(device, torch.float16):
            loss = F.cross_entropy(model(torch.randn(6, 5)), torch.randint(3, (6,)))
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        if clips:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_value_(model.parameters(), 0.1)
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    assert model[2].bias.grad.abs().max() < 1, "the scale must be gone from the gradients"
    return scales, model.state_dict(), optimizer.state_dict()["state"][0]["step"]


def check_scaler():
    for optimizer_type, clips in (
        (torch.optim.Adam, False),
        (torch.optim.Adam, True),
        (torch.optim.Adagrad, False),
    ):
        expected = scaled_run(unprepared, optimizer_type, "cpu", clips)
        found = scaled_run(yoke.prepare, optimizer_type, "cuda", clips)
        assert expected[0][0] < 2.0**24, "the first step must overflow"
        assert (found[0], float(found[2])) == (expected[0], float(expected[2])), (found, expected)
        torch.testing.assert_close(found[1], expected[1], atol=2e-3, rtol=0)


def test_grad_scaler_skips_what_overflows_also_if_the_script_says_cuda():
    run_child("import test_precision; test_precision.check_scaler()")
