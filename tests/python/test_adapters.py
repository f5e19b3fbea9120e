"""A transformers model with PEFT's LoRA trains on a narrow base, and is placed to fit."""

import copy
import io
import json

import peft
import pytest
import torch
import transformers
import yoke
from torch import nn
from yoke._session import session

from following import assert_follows, assert_runs_match, assert_same, run_child, train, unprepared

# The levels of NF4, from the appendix of the QLoRA paper.
LEVELS = torch.tensor(
    [
        *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
        *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
        *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
        *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
    ]
)


def quantized(weight):
    blocks = weight.reshape(-1, 64)
    scales = blocks.abs().amax(1, keepdim=True)
    nearest = ((blocks / scales)[..., None] - LEVELS).abs().argmin(-1)
    return (LEVELS[nearest] * scales).reshape(weight.shape)


def make_model(layers=2, family="llama", **options):
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=48,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        use_cache=False,
        **options,
    )
    adapters = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    return peft.get_peft_model(transformers.AutoModelForCausalLM.from_config(config), adapters)


def round_base(model, base_type):
    for name, parameter in model.named_parameters():
        if base_type == "bf16" and not parameter.requires_grad:
            parameter.data = parameter.bfloat16().float()
        elif base_type == "nf4" and "base_layer" in name:
            parameter.data = quantized(parameter.data)
    return model


def loss_of(model, shape=(6, 8)):
    tokens = torch.randint(48, shape)
    return model(input_ids=tokens, labels=tokens).loss


@pytest.mark.parametrize("base_type", ["nf4", pytest.param("bf16", marks=pytest.mark.long)])
def test_lora_follows_peft_on_the_rounded_base(base_type):
    expected = train(lambda: round_base(make_model(), base_type), loss_of, unprepared, steps=5)
    losses, _, end = train(
        make_model, loss_of, lambda *objects: yoke.prepare(*objects, base_type=base_type), steps=5
    )
    assert_runs_match((losses, None, end), expected)


@pytest.mark.long
@pytest.mark.parametrize(
    ("family", "options"), [("mistral", {"sliding_window": 5}), ("qwen2", {}), ("qwen3", {})]
)
def test_lora_follows_peft_in_the_other_families(family, options):
    def make():
        return make_model(1, family, head_dim=8, **options)

    assert_follows(make, loss_of, steps=5)


def test_a_base_that_the_script_changes_or_trains_is_not_rounded_again():
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(16, 8), nn.Linear(8, 8)).requires_grad_(False)
    reference = copy.deepcopy(model)
    for layer in reference:
        layer.weight.data = quantized(layer.weight.data)
    yoke.prepare(model, base_type="nf4")
    x, change = torch.randn(6, 16), torch.randn(8, 16) / 1000

    def merge_and_train(layers):
        layers[0].weight.data += change
        optimizer = torch.optim.SGD([layers[1].weight.requires_grad_()], lr=0.01)
        layers(x).square().mean().backward()
        optimizer.step()
        return layers.state_dict()

    with pytest.warns(yoke.Notice, match="now take the memory of f32"):
        found = merge_and_train(model)
    torch.testing.assert_close(found, merge_and_train(reference), rtol=0, atol=1e-6)


def test_weights_that_are_loaded_after_unfreezing_are_not_rounded():
    layer = yoke.prepare(nn.Linear(16, 8, bias=False).requires_grad_(False), base_type="nf4")
    trained = torch.randn(8, 16)
    with pytest.warns(yoke.Notice, match="now take the memory of f32"):
        layer.requires_grad_().load_state_dict({"weight": trained})
    assert torch.equal(layer.state_dict()["weight"], trained)


def test_the_placement_follows_requires_grad_from_the_first_evaluation_on():
    """A trained matrix of 4 MiB is split to save its gradient's traffic, and a frozen one is not."""
    placements = []

    def note_placement(prepare):
        if prepare is yoke.prepare:
            parameters = json.loads(yoke.explain(json=True))["parameters"]
            placements.extend(p["placement"] for p in parameters if p["shape"] == [1024, 1024])

    def script(prepare):
        model = nn.Sequential(nn.Linear(1024, 1024, bias=False), nn.Linear(1024, 4))
        model, optimizer = prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
        model[0].requires_grad_(False)
        x = torch.randn(6, 1024)
        with torch.no_grad():
            loss = model(x).square().mean()
        note_placement(prepare)
        losses = [loss.item()]
        for trains in (False, True):
            model[0].requires_grad_(trains)
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            note_placement(prepare)
            losses.append(loss.item())
        return losses, model

    assert_same(script)
    assert placements == ["replicated", "replicated", "split"]


def test_a_weight_that_is_frozen_after_backward_is_still_updated():
    def script(prepare):
        layer = nn.Linear(4, 4)
        layer, optimizer = prepare(layer, torch.optim.SGD(layer.parameters(), lr=0.1))
        x = torch.randn(6, 4)
        layer(x).square().mean().backward()
        layer.requires_grad_(False)
        before = layer(x).sum().item()
        optimizer.step()
        return before, layer(x), layer

    assert_same(script)


def test_a_weight_that_is_frozen_for_one_pass_of_a_step_trains_in_the_others():
    def script(prepare):
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
        model, optimizer = prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
        for trains in (False, True, False):
            model[1].requires_grad_(trains)
            model(torch.randn(6, 4)).square().mean().backward()
        optimizer.step()
        return model

    assert_same(script)


def test_a_base_type_that_would_apply_to_nothing_is_refused():
    with pytest.raises(yoke.Error, match="no frozen parameter"):
        yoke.prepare(nn.Linear(4, 4), base_type="bf16")
    with pytest.raises(yoke.Error, match="no frozen linear layer"):
        yoke.prepare(nn.Embedding(8, 8).requires_grad_(False), base_type="nf4")
    with pytest.raises(ValueError, match="base_type is 'int8'"):
        yoke.prepare(nn.Linear(4, 4), base_type="int8")


def test_a_prepared_model_with_blocks_can_be_pickled():
    model = nn.Sequential(nn.Sequential(nn.Linear(4, 4)), nn.Sequential(nn.Linear(4, 2)))
    x = torch.randn(3, 4)
    expected = model(x)
    file = io.BytesIO()
    torch.save(yoke.prepare(model), file)
    file.seek(0)
    torch.testing.assert_close(torch.load(file, weights_only=False)(x), expected)


def test_a_result_of_a_block_can_be_used_in_later_steps():
    def script(prepare):
        model = nn.Sequential(nn.Sequential(nn.Linear(8, 8), nn.Tanh()))
        model, optimizer = prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
        results = [torch.randn(300, 8)]  # too large to come to the host between steps
        for _ in range(3):
            results.append(model(results[-1].detach()))
            loss = results[-1].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()
        return results

    assert_same(script)


def test_a_block_that_ctrl_c_has_left_does_not_take_in_later_work():
    def interrupt(*_):
        raise KeyboardInterrupt

    model = yoke.prepare(nn.Sequential(nn.Sequential(nn.Linear(4, 4))))
    with model[0][0].register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        model(torch.ones(3, 4))
    model(torch.ones(3, 4))
    assert session.scope == ""


def test_the_base_takes_the_memory_of_its_type():
    output = run_child(
        """
        for base_type in ("nf4", "bf16", None):
            layer = nn.Linear(2048, 2048, bias=False).requires_grad_(False)
            globals()[str(base_type)] = yoke.prepare(layer, base_type=base_type)
            layer(torch.ones(1, 2048)).sum().item()
            print(yoke.usage()[0]["peak_bytes"] / 2048**2)
        """,
        YOKE_DEVICES="vulkan:0",
    )
    peaks = [float(line) for line in output.splitlines()[-3:]]
    assert peaks == pytest.approx([0.5625, 2.5625, 6.5625], abs=0.3)


def test_one_sample_runs_on_one_device_and_in_16_bits():
    layer = yoke.prepare(nn.Linear(16, 8, bias=False))
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        result = layer(torch.ones(1, 5, 16))
    values = json.loads(yoke.explain(json=True))["values"]
    (product,) = (value for value in values if value["op"].startswith("matmul"))
    assert product["type"] == "bf16"
    assert sum(work > 0 for work in product["work"]) == 1
    assert result.shape == (1, 5, 8)


@pytest.mark.long
def test_one_sample_that_does_not_fit_recomputes_the_blocks():
    output = run_child(
        """
        import json
        from following import train, unprepared
        from test_adapters import loss_of, make_model
        yoke.init(devices="vulkan:0", max_memory_bytes=3 << 20)
        for prepare in (yoke.prepare, unprepared):
            run = train(lambda: make_model(8), lambda m: loss_of(m, (1, 256)), prepare, steps=2)
            print(json.dumps(run[0]))
        """
    )
    assert 'activation checkpointing of "base_model.model.model.layers.*"' in output
    found, expected = map(json.loads, output.splitlines()[-2:])
    assert found == pytest.approx(expected, rel=1e-4)
