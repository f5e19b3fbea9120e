"""The five examples follow PyTorch, and every device does its share of each."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
import yoke

from following import assert_runs_match, on_host, run_child, unprepared

FOLDER = Path(__file__).parents[2] / "examples" / "python"
EXAMPLES = {
    "large_classifier": ["200", "1"],
    "two_models": ["4"],
    "loss_inside": ["4"],
    "autoencoder": ["4"],
    "entry_points": ["4"],
}


def run(name, prepare, monkeypatch, capsys):
    """Returns the printed losses, and the modules' state at `prepare` and at the end."""
    modules, starts = [], []

    def noting(*objects):
        for item in objects:
            if isinstance(item, torch.nn.Module):
                modules.append(item)
                starts.append({key: value.clone() for key, value in item.state_dict().items()})
        return prepare(*objects)

    with monkeypatch.context() as patch:
        patch.setattr(yoke, "prepare", noting)
        patch.setattr(torch.nn.Dropout, "forward", lambda _, x: x)
        patch.setattr(sys, "argv", [name, *EXAMPLES[name]])
        torch.manual_seed(1)
        runpy.run_path(str(FOLDER / f"{name}.py"))
    losses = [float(text) for text in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    return losses, on_host(starts), on_host(modules)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.long if n == "large_classifier" else ()) for n in EXAMPLES],
)
def test_an_example(name, monkeypatch, capsys):
    expected = run(name, unprepared, monkeypatch, capsys)
    before = yoke.usage()
    assert_runs_match(run(name, yoke.prepare, monkeypatch, capsys), expected)
    samples = [
        now["samples"] - then["samples"] for now, then in zip(yoke.usage(), before, strict=True)
    ]
    assert min(samples) > 0.9 * max(samples), samples


@pytest.mark.long
def test_the_tutorials_script_trains_and_saves_plain_weights(tmp_path):
    page = (FOLDER.parents[1] / "docs" / "python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    output = run_child(f"import os; os.chdir({str(tmp_path)!r})\n" + "".join(blocks))
    assert len(output.splitlines()) >= 2 + len(yoke.usage())
    assert torch.load(tmp_path / "model.pt")["bn1.num_batches_tracked"] == 2
