"""Optimizers, schedulers, clipping, and their state."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
import yoke
from torch import nn, optim

from following import assert_runs_match, assert_same, train, unprepared


def mlp():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3))


def loss_of(model):
    return F.cross_entropy(model(torch.randn(6, 5)), torch.randint(3, (6,)))


def steps(model, optimizer, count):
    def closure():
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        return loss

    return [optimizer.step(closure) for _ in range(count)]


OPTIMIZERS = {
    "nesterov": lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True),
    "dampened": lambda p: optim.SGD(p, 0.1, 0.9, dampening=0.4, maximize=True),
    "adam": lambda p: optim.Adam(p, 0.05, (0.0, 0.9), 1e-3, weight_decay=0.2, maximize=True),
    "amsgrad": lambda p: optim.Adam(p, 0.05, (0.8, 0.3), 1e-3, amsgrad=True),
    "adamw": lambda p: optim.AdamW(p, torch.tensor(0.05), eps=1e-3, weight_decay=0.3, fused=True),
    "rmsprop": lambda p: optim.RMSprop(p, 0.01, eps=1e-2, momentum=0.5, centered=True),
    "adagrad": lambda p: optim.Adagrad(p, 0.1, eps=1e-2),
    "adadelta": lambda p: optim.Adadelta(p, eps=1e-3),
    "adamax": lambda p: optim.Adamax(p, eps=1e-3),
    "nadam": lambda p: optim.NAdam(p, eps=1e-3, foreach=True),
    "radam": lambda p: optim.RAdam(p, 0.05),
    "adafactor": optim.Adafactor,
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_and_its_state_follow_pytorch_across_a_file(name):
    def script(prepare):
        model = mlp()
        model, optimizer = prepare(model, OPTIMIZERS[name](model.parameters()))
        losses = steps(model, optimizer, 3)
        file = io.BytesIO()
        torch.save([model.state_dict(), optimizer.state_dict()], file)
        file.seek(0)
        weights, state = torch.load(file)

        model = prepare(mlp())
        optimizer = prepare(OPTIMIZERS[name](model.parameters()))
        model.load_state_dict(weights)
        optimizer.load_state_dict(copy.deepcopy(state))
        losses += steps(model, optimizer, 2)
        states = [s["state"] for s in (state, optimizer.state_dict())]
        return losses, model, [{i: dict(sorted(s[i].items())) for i in sorted(s)} for s in states]

    assert_same(script, 1e-4)


def test_lbfgs_finds_the_least_squares_line():
    x = torch.randn(12, 2)
    line = nn.Linear(2, 1)
    line, optimizer = yoke.prepare(line, optim.LBFGS(line.parameters(), max_iter=12))

    def closure():
        optimizer.zero_grad()
        loss = F.mse_loss(line(x), x @ torch.tensor([[2.0], [-3.0]]) + 1)
        loss.backward()
        return loss

    optimizer.step(closure)
    torch.testing.assert_close(
        line.weight.detach().cpu(), torch.tensor([[2.0, -3.0]]), atol=1e-2, rtol=0
    )


@pytest.mark.parametrize("scheduler_first", [False, True])
@pytest.mark.filterwarnings("error::UserWarning:torch")
def test_groups_schedulers_and_clipping(scheduler_first):
    def script(prepare):
        model = mlp()
        groups = [
            {"params": model[0].parameters(), "weight_decay": 0.0},
            {"params": [model[2].weight]},
        ]
        optimizer = optim.AdamW(groups, eps=1e-3, weight_decay=0.5)
        if not scheduler_first:
            prepare(optimizer)
        scheduler = optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.02], total_steps=6)
        prepare(optimizer, model)
        norms = []
        for step in range(4):
            model.zero_grad()
            loss_of(model).backward()
            norms.append(nn.utils.clip_grad_norm_(model.parameters(), 0.3 if step % 2 else 9))
            nn.utils.clip_grad_value_(model[0].parameters(), 0.05)
            optimizer.step()
            scheduler.step()
        return model, norms

    assert_same(script, 1e-4)


def test_training_that_began_on_the_cpu_goes_on():
    def script(prepare):
        model = mlp()
        optimizer = optim.Adam(model.parameters(), 0.05, eps=1e-3)
        steps(model, optimizer, 2)
        loss_of(model).backward()
        prepare(model, optimizer)
        optimizer.step()
        return steps(model, optimizer, 1), model, optimizer.state[model[0].bias]["exp_avg"]

    assert_same(script, 1e-4)


def test_an_idle_head_keeps_its_weights_and_its_count():
    def script(prepare):
        heads = nn.ModuleList([mlp(), mlp()])
        heads, optimizer = prepare(heads, optim.AdamW(heads.parameters(), 0.05, eps=1e-3))
        for index in (0, 0, 1, 0):
            steps(heads[index], optimizer, 1)
        return heads, [optimizer.state[head[0].bias]["step"] for head in heads]

    assert_same(script, 1e-4)


def test_the_comparison_finds_a_gradient_that_is_a_tenth_too_short():
    expected = train(mlp, loss_of, unprepared, steps=1)
    assert_runs_match(train(mlp, loss_of, yoke.prepare, steps=1), expected)
    with pytest.raises(AssertionError):
        assert_runs_match(train(mlp, loss_of, yoke.prepare, steps=1, rate=0.045), expected)


def test_changes_to_the_state_reach_the_devices():
    def script(prepare):
        model = mlp()
        model, optimizer = prepare(model, optim.Adam(model.parameters(), 0.05, eps=1e-3))
        assert optimizer.state[model[0].bias] == {}
        steps(model, optimizer, 2)
        optimizer.state[model[0].weight]["exp_avg"].zero_()
        optimizer.state[model[0].bias]["exp_avg_sq"] = torch.ones(7)
        optimizer.state[model[0].bias]["note"] = 5
        del optimizer.state[model[2].weight]
        steps(model, optimizer, 2)
        note = optimizer.state[model[0].bias]["note"]
        optimizer.state.clear()
        return steps(model, optimizer, 2), model, note

    assert_same(script, 1e-4)
