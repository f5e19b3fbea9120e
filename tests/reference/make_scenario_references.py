"""Records the programs of tests/runtime/test_compositions.c and tests/runtime/test_scenarios.c."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from runs import Run, record
from streams import initial_uniform
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import cross_entropy

BATCH = 64


def gan(together: bool, run: Run) -> None:
    """Either both learn from one pass, or the generator faces the updated critic."""
    m = run.start_as_yoke(
        {
            "generator.fc1": nn.Linear(4, 8),
            "generator.fc2": nn.Linear(8, 6),
            "critic.fc1": nn.Linear(6, 8),
            "critic.fc2": nn.Linear(8, 1),
        }
    )
    real = run.data("inputs", run.noise(BATCH, 6))

    def generate() -> Any:
        draws = run.streams.normal("noise", (BATCH, 4)).to(run.dtype)
        return m.generator.fc2(m.generator.fc1(draws).tanh())

    def judge(x: Tensor, truth: float) -> Tensor:
        logits = m.critic.fc2(functional.leaky_relu(m.critic.fc1(x), 0.2))
        targets = torch.full_like(logits, truth)
        return functional.binary_cross_entropy_with_logits(logits, targets)

    for_critic = torch.optim.SGD(m.critic.parameters(), 0.3, 0.5)
    for_generator = torch.optim.SGD(m.generator.parameters(), 0.5)
    for _ in range(4):
        fake = generate()
        critic_loss = judge(real, 1) + judge(fake.detach(), 0)
        if together:
            run.minimize(for_generator, judge(fake, 1))
            for_critic.zero_grad()
            torch.autograd.backward(critic_loss)
            for_critic.step()
            run.losses.append(critic_loss.item())
        else:
            run.minimize(for_critic, critic_loss)
            run.minimize(for_generator, judge(generate(), 1))


def contrastive(run: Run) -> None:
    m = run.start_as_yoke({"left": nn.Linear(6, 8), "right": nn.Linear(5, 8)})
    left = run.data("left", run.noise(BATCH, 6))
    right = run.data("right", left[:, :5] + run.noise(BATCH, 5) / 4)
    sgd = run.sgd(0.05)
    for _ in range(5):
        a, b = functional.normalize(m.left(left)), functional.normalize(m.right(right))
        similarities = 10 * a @ b.T
        pairs = torch.arange(BATCH)
        loss = cross_entropy(similarities, pairs) + cross_entropy(similarities.T, pairs)
        run.minimize(sgd, loss)


def reading_loop(run: Run) -> None:
    m = run.start_as_yoke({"cell": nn.Linear(6, 6)})
    x = run.data("inputs", run.noise(BATCH, 6))
    sgd = run.sgd(0.02)
    for _ in range(3):
        state = x
        for _ in range(50):
            state = state + 0.05 * m.cell(state).tanh()
            state = state * state.square().mean().item() ** -0.5
        run.minimize(sgd, functional.mse_loss(state, x))


def train_classifier(
    run: Run, batches: Sequence[tuple[Tensor, Tensor]], dropout: float = 0
) -> None:
    m = run.start_as_yoke({"fc1": nn.Linear(4, 6), "fc2": nn.Linear(6, 3)})
    sgd = run.sgd(0.5)
    for step, (inputs, labels) in enumerate(batches):
        hidden = m.fc1(run.data(f"inputs/{step}", inputs)).tanh()
        logits = m.fc2(run.streams.dropout(hidden, "dropout", dropout))
        run.minimize(sgd, cross_entropy(logits, run.data(f"labels/{step}", labels)))


def batches_of(sizes: Sequence[int], run: Run) -> None:
    train_classifier(run, [(run.noise(n, 4), run.labels(3, n)) for n in sizes])


def equal_rows(run: Run) -> None:
    """Only the mask tells the rows apart."""
    batch = (run.noise(1, 4).repeat(12, 1), torch.ones(12).long())
    train_classifier(run, [batch] * 3, dropout=0.5)


def ignored_labels(run: Run) -> None:
    labels = run.labels(3, 200)
    labels[1:101] = -100
    train_classifier(run, [(run.noise(200, 4), labels)] * 3)


def distant_means(run: Run) -> None:
    m = run.start_as_yoke({"bn": nn.BatchNorm1d(4), "fc": nn.Linear(4, 3)})
    means = torch.tensor([10.0] * 7 + [-10.0])[:, None]
    x = run.data("inputs", run.noise(8, 4) + means)
    labels = run.data("labels", run.labels(3, 8))
    sgd = run.sgd(0.5)
    for _ in range(3):
        run.minimize(sgd, cross_entropy(m.fc(m.bn(x)), labels))


def tied_weights(run: Run) -> None:
    m = nn.ParameterDict({"table": initial_uniform("table", (7, 4), 1)})
    run.adopt(m)
    tokens = run.data("inputs", run.labels(7, 9))
    labels = run.data("labels", run.labels(7, 9))
    sgd = run.sgd(0.5)
    for _ in range(4):
        run.minimize(
            sgd, cross_entropy(m["table"][tokens].tanh() @ m["table"].T, labels)
        )


def smallest_chain(run: Run) -> None:
    m = run.start_as_yoke({"first": nn.Linear(10, 20), "second": nn.Linear(20, 1)})
    x = run.data("inputs", run.noise(6, 10))
    y = run.data("targets", run.noise(6, 1))
    sgd = run.sgd(0.1)
    for _ in range(5):
        run.minimize(sgd, functional.mse_loss(m.second(m.first(x)), y))


if __name__ == "__main__":
    record("gan_in_turns", partial(gan, False))
    record("gan_together", partial(gan, True))
    record("batch_13", partial(batches_of, (13, 13, 13)))
    record("batches_1_to_4", partial(batches_of, (16, 1, 2, 3, 4)))
    record("batches_5_to_8", partial(batches_of, (16, 5, 6, 7, 8)))
    record("batch_9", partial(batches_of, (16, 9)))
    for program in (
        contrastive,
        reading_loop,
        equal_rows,
        ignored_labels,
        distant_means,
        tied_weights,
        smallest_chain,
    ):
        record(program.__name__, program)
