"""A script means what it means in PyTorch on one CPU."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
import yoke
from torch import nn
from torch.utils.checkpoint import checkpoint

from following import assert_same


def same_as_pytorch(script):
    def test():
        assert_same(script)

    return test


def mlp():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3))


def normed():
    return nn.Sequential(nn.Linear(5, 7, bias=False), nn.BatchNorm1d(7), nn.Tanh(), nn.Linear(7, 3))


def batch(size=6):
    return torch.randn(size, 5), torch.randint(3, (size,))


def loss_of(model, size=6):
    x, y = batch(size)
    return F.cross_entropy(model(x), y)


def gradients(model):
    return [p.grad for p in model.parameters()]


def with_sgd(prepare, model):
    return prepare(model, torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9))


@same_as_pytorch
def test_the_loss_and_the_logits_stay_usable_after_the_step(prepare):
    model, optimizer = with_sgd(prepare, mlp())
    results, total = [], torch.zeros(())
    for _ in range(3):
        x, y = batch()
        logits = model(x)
        loss = F.cross_entropy(logits, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
        results += [loss.item(), (logits.argmax(1) == y).sum().item(), logits, loss]
    return model, results, total, gradients(model)


@same_as_pytorch
def test_reads_may_come_anywhere_in_a_step(prepare):
    model, optimizer = with_sgd(prepare, normed())
    results = []
    for _ in range(2):
        loss = loss_of(model)
        results.append(loss.item())
        if loss > 0.5:
            loss = loss * 2
        results.append(copy.deepcopy(model.state_dict()))
        loss.backward()
        results += [loss.item(), model[0].weight.grad.norm().item(), model[0].weight.tolist()]
        optimizer.step()
        optimizer.zero_grad()
    return model, results


@same_as_pytorch
def test_modes_buffers_and_no_grad(prepare):
    model, optimizer = with_sgd(prepare, normed())
    scores = []
    for _ in range(2):
        model.train()
        loss_of(model).backward()
        optimizer.step()
        model.zero_grad()
        model.eval()
        with torch.no_grad():
            scores += [model(batch()[0]) for _ in range(3)]
        with torch.inference_mode():
            scores.append(model(batch()[0]).sum())
    assert not any(score.requires_grad for score in scores)
    return model, scores


@same_as_pytorch
def test_gradients_accumulate_over_batches_and_over_steps(prepare):
    model, optimizer = with_sgd(prepare, normed())
    for step in range(3):
        for size in (6, 4, 6):
            loss_of(model, size).backward()
        optimizer.step()
        if step == 1:
            optimizer.zero_grad(set_to_none=False)
    return model, gradients(model)


@same_as_pytorch
def test_no_gradient_flows_through_what_was_detached(prepare):
    model = prepare(mlp())
    x = batch()[0]
    with torch.no_grad():
        teacher, scale = model(x), model[0].weight.abs().mean()
    student = model(x)
    copied = model[2].weight.detach().sum() + model[2].bias.data[0]
    ((student * teacher).sum() * scale * copied + (student * student.detach()).sum()).backward()
    return gradients(model)


@same_as_pytorch
def test_a_gan_keeps_the_generators_graph_across_the_critics_step(prepare):
    generator, critic = (
        normed(),
        nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1), nn.Sigmoid()),
    )
    (generator, first), (critic, second) = with_sgd(prepare, generator), with_sgd(prepare, critic)
    label, scores = torch.empty(6, 1), []
    for _ in range(3):
        critic.zero_grad()
        F.binary_cross_entropy(critic(torch.randn(6, 3)), label.fill_(1)).backward()
        fake = generator(batch()[0])
        output = critic(fake.detach())
        F.binary_cross_entropy(output, label.fill_(0)).backward()
        scores.append(output.mean().item())
        second.step()
        generator.zero_grad()
        F.binary_cross_entropy(critic(fake), label.fill_(1)).backward()
        first.step()
    return generator, critic, scores


def test_a_graph_that_outlives_a_step_keeps_its_dropout_mask():
    layer = yoke.prepare(nn.Linear(1, 64, bias=False))
    y = F.dropout(layer(torch.ones(4, 1)), 0.5)
    kept = (y.detach().cpu() != 0).sum(0)
    yoke.wait()
    y.sum().backward()
    assert 0 < kept.sum() < 256
    assert torch.equal(layer.weight.grad.cpu().flatten(), 2.0 * kept)


def test_pytorchs_seed_decides_the_dropout_mask():
    x = yoke.to_devices(torch.ones(6, 50))
    masks = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        masks.append(F.dropout(x, 0.5).cpu())
    assert torch.equal(masks[0], masks[2])
    assert not torch.equal(masks[0], masks[1])
    assert not torch.equal(masks[0][0], masks[0][5])


@same_as_pytorch
def test_frozen_and_tied_parameters(prepare):
    model = nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 5), nn.Linear(5, 3))
    model[2].weight = model[0].weight
    model[0].bias.requires_grad_(False)
    model, optimizer = with_sgd(prepare, model)
    for step in range(4):
        model[3].requires_grad_(step % 2 == 0)
        first = loss_of(model)
        model[3].requires_grad_(True)
        optimizer.zero_grad()
        (first + model[3].weight.square().sum()).backward()
        optimizer.step()
    state = model.state_dict()
    assert state["0.weight"].data_ptr() == state["2.weight"].data_ptr()
    return model, gradients(model)


@same_as_pytorch
def test_writes_go_through_views(prepare):
    model = prepare(mlp())
    y = model(batch()[0]) * 1
    row, columns, same = y[1], y.t()[1:], y.view(-1)
    copied = y.t().contiguous()
    row.mul_(3)
    columns += 1
    y[::2, 0] = y[1::2, 2]
    y[torch.tensor([0, 4]), 1] = 7.0
    y[y > 1.1] *= 0.5
    y.diagonal().sub_(2)
    y[5].zero_()
    y.unsqueeze(0).unsqueeze_(0).add_(0.5).relu_()
    first, second = y.split(3)
    (same.square().sum() + (first * second).sum() + copied.sum()).backward()
    return y, row, columns, copied, gradients(model)


@same_as_pytorch
def test_results_can_be_written_into_plain_tensors(prepare):
    model = prepare(mlp())
    outputs, sums = torch.zeros(6, 2, 3), torch.zeros(2, 6, 3)
    shared = torch.zeros(2, 6, 3)
    array = shared.numpy()
    for step in range(2):
        y = model(batch()[0])
        outputs[:, step] = y
        sums[step] += y.square()
        shared[step] = y.detach()
    (outputs.sin().sum() + sums.sum()).backward()
    return outputs, sums, torch.from_numpy(array), gradients(model)


@same_as_pytorch
def test_parameters_can_be_changed_by_hand(prepare):
    model, optimizer = with_sgd(prepare, mlp())
    average = copy.deepcopy(model).requires_grad_(False)
    for _ in range(3):
        loss_of(model).backward()
        model[0].bias.data.mul_(0.5)
        optimizer.step()
        with torch.no_grad():
            model[0].weight.clamp_(-0.3, 0.3)
            model[2].weight -= 0.1 * model[2].weight.grad
            for mean, latest in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(latest, 0.25)
        model.zero_grad()
    nn.init.normal_(model[2].bias)
    return model, average, average(batch()[0])


@same_as_pytorch
def test_data_can_be_swapped_out_and_back(prepare):
    model, optimizer = with_sgd(prepare, mlp())
    for _ in range(2):
        saved = model[0].weight.data
        model[0].weight.data = saved.sign()
        loss_of(model).backward()
        model[0].weight.data = saved
        optimizer.step()
    return model


@same_as_pytorch
def test_writes_to_a_state_dict_reach_the_model(prepare):
    model = prepare(normed())
    for value in model.state_dict().values():
        value.mul_(2)
    return model.eval()(batch()[0]), model


@same_as_pytorch
def test_state_goes_through_files(prepare):
    model = prepare(normed())
    before = model(batch()[0])
    model.load_state_dict(normed().state_dict())
    file = io.BytesIO()
    torch.save({"state": model.state_dict(), "result": before.detach()}, file)
    file.seek(0)
    return torch.load(file), model(batch()[0]), model.cpu().float().to("cpu")


@same_as_pytorch
def test_hooks_see_and_change_gradients(prepare):
    model = prepare(mlp())
    seen = []
    model[0].weight.register_hook(lambda gradient: gradient * 2)
    model[0].bias.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.clone()))
    model[2].register_full_backward_hook(lambda _, inner, outer: seen.extend([inner[0], outer[0]]))
    model[1].register_forward_hook(lambda _, __, output: output + 1)
    hidden = model[1](model[0](batch()[0]))
    twin = hidden.clone()
    loss = model[2](twin).square().sum() + hidden.sum()
    twin.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
    hidden.retain_grad()
    loss.backward()
    return seen, hidden.grad, gradients(model)


class Split(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        ctx.save_for_backward(x)
        return x.round(), x.square(), x.argmax(1)

    @staticmethod
    def backward(ctx, first, second, _):
        return ctx.factor * first + second * ctx.saved_tensors[0], None


@same_as_pytorch
def test_an_autograd_function_gives_its_own_gradient(prepare):
    model = prepare(mlp())
    hidden = model[0](batch()[0])
    rounded, squared, places = Split.apply(hidden, -3.0)
    again = Split.apply(rounded + hidden, 2.0)[0]
    model[2](again + squared + hidden).square().sum().backward()
    return places, gradients(model)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_code_gives_the_same_gradients(reentrant):
    def script(prepare):
        model = prepare(mlp())
        hidden = model[0](batch()[0])
        checkpoint(model[1:], hidden, use_reentrant=reentrant).square().sum().backward()
        return gradients(model)

    assert_same(script)


@same_as_pytorch
def test_gradient_penalties_and_the_gradients_of_inputs(prepare):
    model = prepare(mlp())
    x = batch()[0].requires_grad_()
    mixed = (model[0](x)[:, :5] + x).detach().requires_grad_()
    scores = model(mixed).sum() + model(x).square().sum() + model(x * 2).sum()
    aside, calls = model[2].bias * 1, []
    aside.register_hook(calls.append)
    (slope,) = torch.autograd.grad(scores + aside.sum(), mixed, create_graph=True)
    (direct,) = torch.autograd.grad(scores, x, retain_graph=True)
    (scores + (slope.norm(dim=1) - 1).square().mean()).backward()
    return slope, direct, len(calls), x.grad, mixed.grad, gradients(model)


@same_as_pytorch
def test_a_module_that_was_not_prepared_still_trains(prepare):
    body, head = prepare(nn.Linear(5, 4)), nn.Linear(4, 3)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        loss_of(lambda x: head(body(x))).backward()
        optimizer.step()
    return body, head


@same_as_pytorch
def test_noise_is_that_of_the_seed(prepare):
    y = prepare(mlp())(batch()[0])
    return y + torch.randn_like(y), y * y.new_empty(6, 1).bernoulli_(0.5), F.dropout1d(y, 0.5)


@same_as_pytorch
def test_spectral_and_weight_norm(prepare):
    model = mlp()
    nn.utils.parametrizations.spectral_norm(model[0])
    nn.utils.parametrizations.weight_norm(model[2])
    model, optimizer = with_sgd(prepare, model)
    for _ in range(2):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
    return model


@same_as_pytorch
def test_empty_tensors(prepare):
    model = prepare(mlp())
    y = model(batch()[0])
    none = y[y[:, 0] > 100]
    (torch.cat([none, y, torch.empty(0)]).sum() + (none * 2).sum()).backward()
    return none, gradients(model)


@same_as_pytorch
def test_a_state_dict_that_is_kept_takes_writes_while_its_model_does_not_train(prepare):
    model, optimizer = with_sgd(prepare, mlp())
    average = prepare(mlp())
    kept, scores = average.state_dict(), []
    for _ in range(3):
        loss_of(model).backward()
        optimizer.step()
        for name, latest in model.state_dict().items():
            kept[name].lerp_(latest, 0.5)
        scores.append(loss_of(average).item())
    return scores, average


@same_as_pytorch
def test_values_cross_between_plain_tensors_and_the_devices(prepare):
    model = prepare(mlp())
    model[0].weight.detach().numpy()[0] = 0
    head = nn.Linear(5, 7)
    head.weight.data = model[0].weight.data.clone()
    losses = [loss_of(model).detach() for _ in range(2)]
    total = torch.zeros((), dtype=torch.float64)
    total += losses[0]
    model[2].bias.grad = given = torch.ones(3)
    given.add_(1)
    shared = torch.from_dlpack(losses[1])
    return head(batch()[0]), torch.tensor(losses), total, shared, model[2].bias.grad, model


@same_as_pytorch
def test_a_retained_gradient_is_that_of_the_tensor_after_its_writes(prepare):
    model = prepare(mlp())
    hidden = model[0](batch()[0])
    hidden.retain_grad()
    loss = model[2](hidden.relu_()).sum()
    model[2].bias.requires_grad_(False)
    loss.backward()
    return hidden.grad, gradients(model)


@same_as_pytorch
def test_an_input_can_be_attacked_and_then_trained_on(prepare):
    model, optimizer = with_sgd(prepare, mlp())
    x = batch()[0]
    for _ in range(5):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x)
        x = (x + 0.1 * slope.sign()).clamp(-1, 1)
    model(x).sum().backward()
    optimizer.step()
    return model, x


@same_as_pytorch
def test_distributions_check_their_arguments_and_have_gradients(prepare):
    model = prepare(mlp())
    x, y = batch()
    scores = model(x)
    normal = torch.distributions.Normal(scores, scores.exp())
    choice = torch.distributions.Categorical(logits=scores)
    (normal.rsample().square().sum() + (choice.log_prob(y) + choice.entropy()).sum()).backward()
    return gradients(model)


@same_as_pytorch
def test_a_16_bit_tensor_overflows_and_rounds_where_it_is_tested(prepare):
    x = torch.tensor([300.0, 2048.0, 1.0], dtype=torch.float16)
    x = yoke.to_devices(x) if prepare is yoke.prepare else x
    return (x * x).isinf(), (x * 200).nan_to_num(), x + 1 == x, (x + 1).float()


def test_detaching_again_and_again_makes_no_chain():
    x = yoke.to_devices(torch.ones(2))
    for _ in range(3000):
        x = x.detach()
    assert x.tolist() == [1, 1]


def test_a_layers_result_for_one_sample_broadcasts_against_a_batch():
    def script(prepare):
        layer, convolution = prepare(nn.Linear(4, 4), nn.Conv1d(5, 5, 1))
        shared = convolution(layer(torch.randn(1, 5, 4)))
        batch = layer(torch.randn(6, 5, 4))
        joined = torch.cat([shared.expand(6, -1, -1), batch + shared, batch @ shared.mT @ batch], 1)
        loss = torch.cat([shared.repeat(1, 3, 1), joined]).square().mean()
        loss.backward()
        return loss, layer.weight.grad, convolution.weight.grad

    assert_same(script)


@pytest.mark.parametrize("ids", [[[0, 1, 2]], [[0, 2, 1]], [[1, 2, 3]], [[0, 1, 2, 3, 4]]])
def test_position_embeddings_take_their_own_rows(ids):
    def script(prepare):
        table = prepare(nn.Embedding(5, 4))
        rows = table(torch.tensor(ids))
        (rows * torch.randn(6, len(ids[0]), 4)).sum().backward()
        return rows, table.weight.grad

    assert_same(script)
