"""The twins of tests/ops/table/second_order.c."""

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows


def differentiate(loss: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(loss, x, create_graph=True)[0]


def slope(y: Tensor, x: Tensor) -> Tensor:
    return differentiate(y.square().sum(), x)


def activations(x: Tensor) -> Tensor:
    z = x * 3
    y = functional.gelu(z) + functional.gelu(z, approximate="tanh") + functional.silu(z)
    return slope(y + functional.softplus(z) + z.sigmoid() + z.tanh(), z)


def functions(x: Tensor) -> Tensor:
    z = x + 1.5
    y = z.sin() * z.cos() + z.erf() / z.sqrt() - z.rsqrt() + z.log() * (-z).exp()
    return slope(y + z**1.3, z)


def kinks(a: Tensor, b: Tensor) -> Tensor:
    return slope(torch.where(b < a, a.abs() + a.clamp(-0.5, 0.25), a.maximum(-b)), a)


def gradient_penalty(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    hidden = (functional.leaky_relu(x @ first, 0.2).tanh() @ second).relu()
    gradient = differentiate(hidden.mean(), x)
    return ((gradient.square().sum(1) + 1e-3).sqrt() - 1).square()


def reductions(x: Tensor) -> Tensor:
    y = x.softmax(0) * x.log_softmax(1) + functional.normalize(x) * x.amax(0)
    return slope(y, x)


def losses(x: Tensor, targets: Tensor) -> Tensor:
    entropy = functional.cross_entropy(x, torch.tensor([3, -100, 0, 4, 4, 1, 2]))
    return slope(entropy + functional.binary_cross_entropy_with_logits(x, targets), x)


def norms(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = functional.batch_norm(x, None, None, weight, training=True, eps=0.01)
    return slope(functional.layer_norm(y, (5,), weight, bias, 0.01), x)


def pictures(x: Tensor, weight: Tensor) -> Tensor:
    y = functional.group_norm(functional.conv2d(x, weight), 1, eps=0.1)
    y = functional.interpolate(functional.avg_pool2d(y, 2), (3, 3), mode="bilinear")
    return slope(y, x)


def indexing(x: Tensor) -> Tensor:
    parts = [x.topk(1).values, functional.rms_norm(x[:, 1:4], (3,), eps=0.1)]
    return slope(functional.pad(torch.cat(parts, 1), (0, 0, 1, 0), value=2).var(0), x)


ROWS: Rows = {
    "activations": (activations, [(7, 9)]),
    "functions": (functions, [(7, 9)]),
    "kinks": (kinks, [(7, 9), (9,)]),
    "gradient_penalty": (gradient_penalty, [(7, 6), (6, 5), (5, 3)]),
    "reductions": (reductions, [(7, 5)]),
    "losses": (losses, [(7, 5), (7, 5)]),
    "norms": (norms, [(7, 5), (5,), (5,)]),
    "pictures": (pictures, [(4, 1, 5, 5), (2, 1, 2, 2)]),
    "indexing": (indexing, [(7, 5)]),
}
