"""Records a PyTorch program of each example's structure, for tests/examples/test_examples.c.

Where an example reads a data set, the run's own file is that data set.
"""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import torch
from make_references import noise
from runs import FOLDER, Run, record
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import cross_entropy, l1_loss, silu, softplus

BATCH = 64
STEPS = 5
CLASSES = 5
PRETRAINED = {
    "fc1.weight": noise(1, 12 * 16).view(12, 16) / 2,
    "fc1.bias": noise(2, 12) / 4,
    "fc2.weight": noise(3, 3 * 12).view(3, 12),
    "fc2.bias": noise(4, 3),
}


def batches(run: Run, side: int) -> Iterator[tuple[Tensor, Tensor]]:
    inputs = run.data("inputs", (run.noise(2 * BATCH, 1, side, side) + 1) / 2)
    labels = run.data("labels", run.labels(CLASSES, 2 * BATCH))
    return cycle(zip(inputs.split(BATCH), labels.split(BATCH), strict=True))


def sines(run: Run, first: int, count: int) -> Tensor:
    positions = torch.arange(first, first + count, dtype=torch.float64)
    return positions.square().sin().float().to(run.dtype)


def large_classifier(classes: int, run: Run) -> None:
    """With the backbone of tests/examples/small_backbone.c."""
    m = run.start_as_yoke(
        {
            "backbone.conv": nn.Conv2d(3, 4, 8, stride=8, bias=False),
            "backbone.bn": nn.BatchNorm2d(4),
            "backbone.fc": nn.Linear(64, 8),
            "classifier.fc": nn.Linear(8, classes),
        }
    )
    pictures = sines(run, 0, BATCH * 3 * 32 * 32).view(BATCH, 3, 32, 32)
    labels = (classes - 1) * torch.arange(BATCH) // (BATCH - 1)
    sgd = run.sgd(0.05)
    for _ in range(3):
        x = m.backbone.bn(m.backbone.conv(pictures)).tanh().flatten(1)
        features = 16 * functional.normalize(m.backbone.fc(x))
        logits = m.classifier.fc(
            run.streams.dropout(features, "classifier.dropout", 0.1)
        )
        run.minimize(sgd, cross_entropy(logits, labels))


def two_models(run: Run) -> None:
    data = batches(run, 4)
    m = run.start_as_yoke(
        {
            "first.fc1": nn.Linear(16, 12),
            "first.projection": nn.Linear(12, 64),
            "second.fc1": nn.Linear(64, 64),
            "second.fc2": nn.Linear(64, CLASSES),
        }
    )
    m.first.load_state_dict(PRETRAINED, strict=False)
    run.adopt(m)
    sgd = run.sgd(0.02, 0.9)
    for _ in range(STEPS):
        x, labels = next(data)
        features = m.first.projection(functional.relu(m.first.fc1(x.flatten(1))))
        logits = m.second.fc2(functional.gelu(m.second.fc1(features)))
        run.minimize(sgd, cross_entropy(logits, labels))


def loss_inside(run: Run) -> None:
    m = nn.ParameterDict({"slope": torch.zeros(1), "intercept": torch.zeros(1)})
    run.adopt(m)
    x = torch.arange(1, BATCH + 1, dtype=run.dtype) / BATCH
    sgd = run.sgd(0.2)
    for _ in range(STEPS):
        run.minimize(sgd, functional.mse_loss(x * m["slope"] + m["intercept"], 3 * x))


def autoencoder(run: Run) -> None:
    data = batches(run, 8)
    window = {"kernel_size": 4, "stride": 2, "padding": 1, "bias": False}
    m = run.start_as_yoke(
        {
            "encoder.conv1": nn.Conv2d(1, 8, **window),
            "encoder.bn1": nn.BatchNorm2d(8),
            "encoder.conv2": nn.Conv2d(8, 16, **window),
            "encoder.bn2": nn.BatchNorm2d(16),
            "encoder.fc": nn.Linear(64, 32),
            "decoder.fc": nn.Linear(32, 64),
            "decoder.conv1": nn.ConvTranspose2d(16, 8, **window),
            "decoder.bn1": nn.BatchNorm2d(8),
            "decoder.conv2": nn.ConvTranspose2d(8, 1, **window),
            "classifier": nn.Linear(32, CLASSES),
            "critic": nn.Linear(32, 1),
        }
    )

    def encode(x: Tensor) -> Tensor:
        x = silu(m.encoder.bn1(m.encoder.conv1(x)))
        x = silu(m.encoder.bn2(m.encoder.conv2(x)))
        return torch.tanh(m.encoder.fc(x.flatten(1)))

    def decode(codes: Tensor) -> Tensor:
        x = silu(m.decoder.fc(codes)).view(-1, 16, 2, 2)
        return torch.sigmoid(m.decoder.conv2(silu(m.decoder.bn1(m.decoder.conv1(x)))))

    def perturb(codes: Tensor) -> Tensor:
        return codes + 0.1 * run.streams.normal("noise", codes.shape).to(run.dtype)

    sgd = run.sgd(0.02, 0.9)
    for step in range(1, STEPS + 1):
        x, labels = next(data)
        codes = encode(x)
        restored = decode(codes)
        varied = decode(perturb(codes))
        recoded = encode(varied)
        loss = 20 * l1_loss(restored, x) + 10 * l1_loss(varied, x)
        loss += l1_loss(recoded, codes.detach())
        loss += cross_entropy(m.classifier(codes), labels)
        loss += cross_entropy(m.classifier(recoded), labels)
        if step % 2 == 0:
            loss += softplus(-m.critic(codes.detach())).mean()
            loss += softplus(m.critic(2 * recoded.detach() - recoded)).mean()
        run.minimize(sgd, loss)

    m.eval()
    with torch.no_grad():
        x = run.entries["inputs"][:BATCH].to(run.dtype)
        rows = (x, decode(encode(x)), decode(perturb(encode(x))))
        run.losses.append(l1_loss(rows[1], x).item())
        sheet = torch.cat([torch.cat(list(row[:16, 0]), dim=1) for row in rows])
        run.data("picture", (255 * sheet).round().long())


def entry_points(run: Run) -> None:
    data = batches(run, 4)
    m = run.start_as_yoke(
        {
            "encode": nn.Linear(16, 32),
            "refine.fc": nn.Linear(32, 32),
            "refine.norm": nn.LayerNorm(32),
            "classify": nn.Linear(32, CLASSES),
        }
    )

    def final_state(x: Tensor, trips: int) -> Tensor:
        state = summary = torch.tanh(m.encode(x.flatten(1)))
        for _ in range(trips):
            state = m.refine.norm(state + (m.refine.fc(state) + summary).tanh())
        return state

    sgd = run.sgd(0.02, 0.9)
    for step in range(1, STEPS + 1):
        x, labels = next(data)
        state = final_state(x, 3 * (step % 2))
        penalty = 0.1 * state.square().mean()
        run.minimize(sgd, cross_entropy(m.classify(state), labels) + penalty)
    x, labels = next(data)
    run.losses.append(cross_entropy(m.classify(final_state(x, 3)), labels).item())


def embedded(run: Run) -> None:
    m = run.start_as_yoke({"fc1": nn.Linear(4, 16), "fc2": nn.Linear(16, 4)})
    sgd = run.sgd(0.5)
    for step in range(STEPS):
        x = sines(run, step * BATCH * 4, BATCH * 4).view(BATCH, 4)
        run.minimize(sgd, cross_entropy(m.fc2(m.fc1(x).tanh()), x.argmax(1)))


if __name__ == "__main__":
    save_file(PRETRAINED, FOLDER / "pretrained.safetensors")
    for count in (200, 100_003):
        record(f"classes_{count}", partial(large_classifier, count))
    for example in (two_models, loss_inside, autoencoder, entry_points, embedded):
        record(example.__name__, example)
