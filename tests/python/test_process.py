"""Steps, memory, signals and forks."""

import signal
import threading

import pytest
import torch
import torch.nn.functional as F
import yoke
from torch import nn
from yoke._nodes import api

from following import child, run_child


def trainer():
    model = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 9))
    return yoke.prepare(model, torch.optim.AdamW(model.parameters()))


@pytest.mark.parametrize("reads", [False, True])
def test_a_step_is_one_plan_that_later_steps_only_replay(reads, monkeypatch):
    model, optimizer = trainer()
    total = torch.zeros(())

    def train(count):
        nonlocal total
        for _ in range(count):
            ids = yoke.to_devices(torch.randint(8, (6,))) if reads else torch.randint(8, (6,))
            logits = model(ids + 1)
            loss = F.cross_entropy(logits, ids)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            total += loss.item() if reads else loss.detach()

    train(8)
    before = yoke.usage()
    train(4)
    between = yoke.usage()
    calls = []
    for name in ("read", "step_end", "step_end_deferred"):
        real = getattr(api, name)
        monkeypatch.setattr(
            api, name, lambda *a, name=name, real=real: calls.append(name) or real(*a)
        )
    train(10)
    assert calls == (["step_end"] * 10 if reads else ["step_end_deferred"] * 9)
    after = yoke.usage()
    assert [d["samples"] - e["samples"] for d, e in zip(after, between, strict=True)] == [
        60 // len(after)
    ] * len(after)
    for counter in ("compilations", "peak_bytes"):
        assert [device[counter] for device in after] == [device[counter] for device in before]
    assert [d["recordings"] for d in after] == [d["recordings"] for d in between]


def test_loops_without_an_optimizer_do_not_grow():
    run_child("""
        model = yoke.prepare(nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 9)))
        def score(count, tracks, reads, move):
            correct = 0
            with torch.set_grad_enabled(tracks):
                for _ in range(count):
                    logits = model(move(torch.randn(900, 8)) / 2)
                    correct += logits.argmax(1).sum().item() if reads else logits.argmax(1).sum()
            return [device["peak_bytes"] for device in yoke.usage()]
        for tracks, reads, move in (
            (False, False, torch.clone),
            (False, False, yoke.to_devices),
            (True, True, torch.clone),
            (True, False, torch.clone),
        ):
            assert score(16, tracks, reads, move) == score(64, tracks, reads, move)
    """)


def test_discarded_models_and_optimizers_give_their_memory_back():
    run_child("""
        import copy, gc
        lasting = yoke.prepare(nn.Linear(1000, 1000))
        peaks = []
        for width in range(1000, 988, -1):
            model = nn.Sequential(copy.deepcopy(lasting), nn.Linear(1000, width), nn.Linear(width, 1000), lasting)
            model, optimizer = yoke.prepare(model, torch.optim.Adam(model.parameters()))
            model(torch.ones(3, 1000)).sum().backward()
            optimizer.step()
            peaks.append(yoke.usage()[0]["peak_bytes"])
            del model, optimizer
            gc.collect()
        assert peaks[-1] <= 1.05 * peaks[5], peaks
    """)


def test_a_list_of_losses_costs_no_new_recordings():
    model, optimizer = trainer()
    losses, counts = [], []
    for _ in range(3):
        for _ in range(6):
            loss = F.cross_entropy(model(torch.arange(6)), torch.arange(6))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        counts.append(yoke.usage()[0]["recordings"])
    assert counts[2] == counts[1]
    assert torch.stack(losses).diff().max() < 0


def test_explain_and_verify_look_at_the_recorded_step():
    model, optimizer = trainer()
    before = model.state_dict()["3.bias"].clone()
    F.cross_entropy(model(torch.arange(6)), torch.arange(6)).backward()
    optimizer.step()
    assert "3.bias" in yoke.explain(everything=True)
    differences = yoke.verify()
    assert sum(found["kind"] == "gradient" for found in differences) == (
        7 if len(yoke.usage()) > 1 else 0
    )
    torch.testing.assert_close(
        (model.state_dict()["3.bias"] - before).abs(), torch.full((9,), 1e-3), atol=1e-5, rtol=0
    )


def test_other_threads_run_while_a_step_is_awaited():
    layer = yoke.prepare(nn.Linear(1024, 1024))
    y = layer(torch.ones(256, 1024)).sum()
    turns, done = [], threading.Event()

    def count():
        while not done.wait(0.001):
            turns.append(1)

    thread = threading.Thread(target=count)
    thread.start()
    y.item()
    seen = len(turns)
    done.set()
    thread.join()
    assert seen > 0


def test_loaders_that_fork_work_and_their_workers_get_a_clear_error():
    model, optimizer = trainer()
    samples = torch.utils.data.TensorDataset(torch.arange(9), torch.arange(9))
    for _ in range(2):
        for x, y in torch.utils.data.DataLoader(
            samples, 3, num_workers=2, multiprocessing_context="fork"
        ):
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    assert optimizer.state[model[0].weight]["step"] == 6
    misusing = torch.utils.data.DataLoader(
        [0],
        num_workers=1,
        multiprocessing_context="fork",
        collate_fn=lambda _: model[0].weight.sum().item(),
    )
    with pytest.raises(yoke.Error, match="forked process"):
        next(iter(misusing))


def test_after_ctrl_c_the_state_is_that_of_a_whole_step():
    process = child("""
        # A background job inherits SIGINT as ignored.
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 1))
        for parameter in model.parameters():
            nn.init.zeros_(parameter)
        model, optimizer = yoke.prepare(model, torch.optim.SGD(model.parameters(), 1.0))
        try:
            for step in range(200):
                optimizer.zero_grad()
                (0 * model(torch.zeros(600, 512)).sum() - sum(p.sum() for p in model.parameters())).backward()
                optimizer.step()
                print(step, flush=True)
        except KeyboardInterrupt:
            (steps,) = torch.cat([v.flatten() for v in model.state_dict().values()]).unique().tolist()
            assert step <= steps <= step + 1 and steps > 3, (step, steps)
            print("whole")
    """)
    for line in process.stdout:
        if line == "4\n":
            process.send_signal(signal.SIGINT)
            break
    output = process.stdout.read()
    assert process.wait() == 0, output
    assert output.endswith("whole\n")


@pytest.mark.long
def test_an_interrupt_at_any_moment_leaves_a_whole_step():
    run_child("""
        import random, signal
        random.seed(0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        model = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 1))
        for parameter in model.parameters():
            nn.init.zeros_(parameter)
        model, optimizer = yoke.prepare(model, torch.optim.SGD(model.parameters(), 1.0))

        def add_one():
            optimizer.zero_grad()
            (0 * model(torch.zeros(6, 16)).sum() - sum(p.sum() for p in model.parameters())).backward()
            optimizer.step()

        add_one()
        add_one()
        steps = 2
        for _ in range(1500):
            least = int(steps)
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-2))
                for least in range(least, least + 200):
                    add_one()
                raise AssertionError("the interrupt was lost")
            except KeyboardInterrupt:
                torch.set_grad_enabled(True)  # an interrupt can cut torch.no_grad itself short
            (steps,) = torch.cat([v.flatten() for v in model.state_dict().values()]).unique().tolist()
            assert least <= steps <= least + 1, (least, steps)
    """)


def test_notices_become_warnings():
    output = run_child("""
        import pytest
        layer = yoke.prepare(nn.Linear(2, 2))
        with pytest.warns(yoke.Notice, match="pass its module to yoke.prepare"):
            nn.Linear(2, 2)(layer(torch.ones(2)))
        with pytest.warns(yoke.Notice, match="missing the cache"):
            for size in range(2, 50):
                layer(torch.ones(size, 2)).tolist()
        print("warned")
    """)
    assert "warned" in output


@pytest.mark.parametrize(
    "options",
    [
        'placement="pipeline"',
        'micro_batches=2, recompute="block"',
        'shares=[5, 1, 1], split="head"',
    ],
)
def test_placements_give_the_same_results(options):
    run_child(f"""
        import collections, following
        yoke.init({options})
        def make():
            block = nn.Sequential(nn.Linear(5, 9), nn.GELU(), nn.Linear(9, 9), nn.Tanh())
            return nn.Sequential(collections.OrderedDict(block=block, head=nn.Linear(9, 6)))
        def loss_of(model):
            return nn.functional.cross_entropy(model(torch.randn(13, 5)), torch.randint(6, (13,)))
        following.assert_runs_match(*(following.train(make, loss_of, p) for p in (yoke.prepare, following.unprepared)))
    """)
