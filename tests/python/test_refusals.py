"""What cannot be kept raises an error that names the cause, and training can go on afterwards."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
import yoke
from torch import nn

from following import run_child


@pytest.fixture
def layer():
    return yoke.prepare(nn.Linear(4, 4))


def test_an_op_without_a_rule_names_itself_and_the_line(layer):
    y = layer(torch.ones(4, 4))
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(yoke.UnsupportedError, match=rf"aten\.lgamma.* at {__file__}:{line}: "):
        y.lgamma()
    y.sum().backward()
    assert layer.bias.grad.tolist() == [4] * 4


def test_wrong_shapes_and_indices_fail_at_their_line(layer):
    with pytest.raises(RuntimeError, match="4"):
        layer(torch.ones(2, 5))
    y = layer(torch.ones(2, 4))
    with pytest.raises(IndexError, match="Target 4"):
        F.cross_entropy(y, torch.tensor([0, 4]))
    with pytest.raises(IndexError, match="index 4"):
        F.embedding(torch.tensor([4]), layer.weight)
    with pytest.raises(IndexError, match="index -3"):
        y[torch.tensor([-3]), torch.tensor([0])]
    with pytest.raises(yoke.Error, match="epsilon"):
        F.layer_norm(y, [4], eps=-1)
    y.sum().backward()
    assert layer.bias.grad.tolist() == [2] * 4


def test_a_computed_index_out_of_range_refuses_its_whole_step():
    model = nn.Sequential(nn.Embedding(5, 4), nn.BatchNorm1d(4))
    model, optimizer = yoke.prepare(model, torch.optim.SGD(model.parameters(), 0.1))

    def step(first):
        optimizer.zero_grad()
        loss = model(yoke.to_devices(torch.arange(3)) + first)[0].sum()
        loss.backward()
        optimizer.step()
        return loss.item()

    step(0)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(yoke.Error, match="is 5, and not from 0 to 4"):
        step(3)
    for name in ("0.weight", "1.weight", "1.running_mean"):
        assert torch.equal(model.state_dict()[name], before[name])
    step(1)
    assert not torch.equal(model.state_dict()["1.bias"], before["1.bias"])


def test_integers_that_need_64_bits_are_refused():
    with pytest.raises(yoke.Error, match="32-bit"):
        yoke.to_devices(torch.tensor([2**31]))
    x = yoke.to_devices(torch.tensor([2**20, 3]))
    assert (x * 1023 + 1).tolist() == [2**20 * 1023 + 1, 3070]
    with pytest.raises(yoke.Error, match="32-bit"):
        (x * 2048).tolist()


def test_float64_comes_to_the_host_or_is_refused(layer):
    y = layer(torch.ones(2, 4))
    assert type(y.detach().double()) is torch.Tensor
    for call in (y.double, lambda: y * torch.ones(4, dtype=torch.float64)):
        with pytest.raises(yoke.UnsupportedError, match=r"float64.*\.float\(\)"):
            call()
    with pytest.raises(yoke.UnsupportedError, match="float64"):
        yoke.prepare(nn.Linear(2, 2).double())


def test_a_graph_from_before_an_update_is_not_differentiated_with_the_new_weights(layer):
    optimizer = yoke.prepare(torch.optim.SGD(layer.parameters(), 0.1))
    hidden = layer(torch.ones(2, 4))
    hidden.sum().backward(retain_graph=True)
    optimizer.step()
    with pytest.raises(yoke.Error, match=r"\.detach\(\)"):
        layer(hidden).sum().backward()


def test_a_function_that_yoke_did_not_see_is_not_left_out_in_silence(layer):
    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return 2 * x

    unpatched = torch._C._FunctionBase.__dict__["apply"].__get__(None, Doubling)
    y = layer(torch.ones(2, 4))
    with pytest.raises(yoke.Error, match="Import yoke before"):
        (unpatched(y) + y).sum().backward()


def test_habits_from_cuda_give_the_edit(layer):
    for call in (layer.cuda, layer(torch.ones(4)).cuda, lambda: layer.to("cuda")):
        with pytest.raises(yoke.UnsupportedError, match=r"remove \.cuda\(\)"):
            call()
    if not torch.cuda.is_available():
        with pytest.raises(yoke.UnsupportedError, match=r"remove \.cuda\(\)"):
            torch.ones(1).cuda()
    with pytest.raises(yoke.UnsupportedError, match="remove the DataParallel"):
        yoke.prepare(nn.DataParallel(nn.Linear(2, 2)))


def test_prepare_refuses_by_name(layer):
    with pytest.raises(yoke.UnsupportedError, match="SparseAdam"):
        yoke.prepare(torch.optim.SparseAdam(layer.parameters()))
    with pytest.raises(yoke.UnsupportedError, match="run one batch"):
        yoke.prepare(nn.LazyLinear(2))
    with pytest.raises(TypeError, match="DataLoader"):
        yoke.prepare(layer, torch.utils.data.DataLoader([1]))
    with pytest.raises(yoke.Error, match="before yoke.prepare"):
        yoke.init()


def test_what_is_too_large_to_keep_fails_when_it_is_used():
    run_child("""
        import pytest
        with pytest.raises(yoke.Error, match="nonsense"):
            yoke.init(devices="nonsense")
        yoke.init(keep_bytes=1000, keep_gradient_bytes=1000)
        layer = nn.Linear(4, 100)
        layer, optimizer = yoke.prepare(layer, torch.optim.SGD(layer.parameters(), 0.0))
        large = layer(torch.zeros(3, 4))
        small = large[:, 7] * 1
        large.sum().backward()
        optimizer.step()
        assert small.tolist() == [layer.bias[7].item()] * 3
        with pytest.raises(yoke.Error, match="1200 bytes .* keep_bytes"):
            large.sum()
        with pytest.raises(yoke.Error, match="2000 bytes .* keep_gradient_bytes"):
            layer(torch.zeros(3, 4)).sum().backward()
        optimizer.zero_grad(set_to_none=False)
        layer(torch.zeros(3, 4)).sum().backward()
        assert layer.bias.grad.tolist() == [3] * 100
    """)


def test_a_refusal_discards_only_what_depends_on_the_bad_index(layer):
    table = yoke.prepare(nn.Embedding(5, 1))
    optimizer = yoke.prepare(torch.optim.SGD(layer.parameters(), 1.0))
    table(torch.tensor([1])).sum().backward()
    bias, weights = layer.bias.detach().cpu(), table.weight.detach().cpu()
    yoke.wait()
    with torch.no_grad():
        table.weight.mul_(2)
    bad = table(yoke.to_devices(torch.tensor([1, 2])) + 9).sum()
    (layer(torch.zeros(1, 4)).sum() + bad).backward(inputs=[table.weight])
    layer.bias.grad = torch.ones(4)
    optimizer.step()
    with pytest.raises(yoke.Error, match=f"discarded. The devices check the ops at {__file__}"):
        yoke.wait()
    assert torch.equal(layer.bias.detach().cpu(), bias - 1)
    assert torch.equal(table.weight.detach().cpu(), 2 * weights)
    assert table.weight.grad.flatten().tolist() == [0, 1, 0, 0, 0]
    with pytest.raises(yoke.Error, match="has failed"):
        bad.item()


def test_aliases_that_cannot_be_kept_are_not_lost_in_silence(layer):
    pair = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2))
    pair[1].weight = nn.Parameter(pair[0].weight.t())
    with pytest.raises(yoke.UnsupportedError, match="share memory"):
        yoke.prepare(pair)
    other = yoke.prepare(nn.Linear(4, 4))
    with pytest.warns(yoke.Notice, match="does not tie"):
        other.weight.data = layer.weight.data
    with pytest.raises(yoke.UnsupportedError, match="other processes"):
        layer.share_memory()

    optimizer = yoke.prepare(torch.optim.SGD(layer.parameters(), 0.1))
    old = layer.state_dict()
    layer(torch.ones(4)).sum().backward()
    optimizer.step()
    yoke.wait()
    old["bias"].zero_()
    with pytest.raises(yoke.UnsupportedError, match=r"call state_dict\(\) again"):
        layer(torch.ones(4))
