"""Published models fine-tune in an ordinary loop, and transformers alone opens the result."""

import json
import random
import subprocess
import sys

import huggingface_hub
import peft
import pytest
import torch
import transformers
import yoke
from torch.nn.utils.rnn import pad_sequence

from following import find_command, run_child, unprepared
from test_adapters import round_base

LABELS = torch.tensor([0, 2, 1, 2])


def vit():
    model = transformers.ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", num_labels=3, ignore_mismatched_sizes=True
    )
    return model, {"pixel_values": torch.rand(4, 3, 224, 224) * 2 - 1}


def distilbert():
    name = "distilbert/distilbert-base-uncased"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=3, dropout=0.0, attention_dropout=0.0, seq_classif_dropout=0.0
    )
    sentences = [
        "A fine film.",
        "It rained for the whole of the week.",
        "No.",
        "Two cards are faster than one.",
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return model, tokenizer(sentences, padding=True, return_tensors="pt")


def fine_tune(load, prepare, autocast):
    torch.manual_seed(1)
    model, inputs = load()
    model, optimizer = prepare(model.train(), torch.optim.SGD(model.parameters(), lr=0.002))
    losses = []
    for _ in range(3):
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = model(**inputs, labels=LABELS).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return model.eval(), inputs, torch.tensor(losses)


def weights(model):
    return torch.cat([value.flatten() for value in model.state_dict().values()]).double()


@pytest.mark.parametrize("load", [vit, distilbert])
def test_a_published_model(load, tmp_path):
    exact, _, exact_losses = fine_tune(load, unprepared, autocast=False)
    allowed = 2 * (weights(fine_tune(load, unprepared, autocast=True)[0]) - weights(exact)).norm()
    for autocast in (False, True):
        model, inputs, losses = fine_tune(load, yoke.prepare, autocast)
        assert losses[-1] < losses[0]
        if autocast:
            assert (weights(model) - weights(exact)).norm() <= allowed
        else:
            torch.testing.assert_close(losses, exact_losses, rtol=1e-4, atol=0)
        model.save_pretrained(tmp_path / str(autocast))
        plain = type(model).from_pretrained(tmp_path / str(autocast))
        with torch.no_grad():
            found, expected = model(**inputs).logits.cpu(), plain(**inputs).logits
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("devices", "placement"), [(1, None), (3, None), (3, "pipeline")])
def test_lora_on_a_published_language_model_follows_peft(devices, placement):
    run_child(f"""
        import following, peft, transformers
        yoke.init(devices=["opencl:0"] * {devices}, placement={placement!r})
        def make():
            base = transformers.AutoModelForCausalLM.from_pretrained(
                "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32, use_cache=False
            )
            return peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
        def loss_of(model):
            tokens = torch.randint(1000, (3, 16))
            return model(input_ids=tokens, labels=tokens).loss
        def prepare(*objects):
            return yoke.prepare(*objects, base_type="bf16")  # the file's type, so nothing is rounded
        runs = [following.train(make, loss_of, p, steps=5) for p in (prepare, following.unprepared)]
        following.assert_runs_match(*runs)
        assert min(device["work"] for device in yoke.usage()) > 0
    """)


def make_examples(count):
    """The prompt does not tell which desk answers, so the loss cannot fall to zero."""
    generator = random.Random(1)
    prompts = ["Where is order {}?", "Order {} came damaged.", "Please cancel order {}."]
    examples = []
    for number in generator.sample(range(10, 2000), count):
        answer = f"I have opened a ticket for order {number} at desk {generator.randrange(10)}."
        examples.append({"prompt": generator.choice(prompts).format(number), "completion": answer})
    return examples


def loss_of_answers(model, tokenizer, examples):
    """Returns the mean over the answers' tokens, which include the token that ends the turn."""
    rows, labels = [], []
    for example in examples:
        chat = [{"role": "user", "content": example["prompt"]}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        answer = [*tokenizer(example["completion"]).input_ids, tokenizer.eos_token_id]
        rows.append(torch.tensor(prompt + answer))
        labels.append(torch.tensor([-100] * len(prompt) + answer))
    return model(
        input_ids=pad_sequence(rows, batch_first=True),
        labels=pad_sequence(labels, batch_first=True, padding_value=-100),
    ).loss


def tune_in_peft(base, examples, held_out, start):
    """Saves the untrained adapter, and returns the held-out loss before and after one epoch."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    adapters = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = round_base(peft.get_peft_model(model, adapters), "nf4")
    model.save_pretrained(start)
    score = torch.no_grad()(lambda: loss_of_answers(model, tokenizer, held_out).item())
    before = score()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
    for first in range(0, len(examples), 4):
        optimizer.zero_grad()
        loss_of_answers(model, tokenizer, examples[first : first + 4]).backward()
        optimizer.step()
    return before, score()


def test_the_tutorial_on_an_nf4_base_ends_at_the_held_out_loss_of_peft(tmp_path):
    """Both runs must start from the same adapter and see the same batches. So the command gets
    PEFT's untrained adapter in place of --lora, and a held-out file in place of --val-fraction."""
    base = huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    examples = make_examples(56)
    parts = {"train": examples[:48], "val": examples[48:]}
    before, expected = tune_in_peft(base, parts["train"], parts["val"], tmp_path / "start")

    for name, part in parts.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(e) + "\n" for e in part))
        files = [tmp_path / f"{name}.jsonl", tmp_path / f"{name}.safetensors"]
        subprocess.check_call([sys.executable, "-m", "yoke.text", base, *files])
    command = [find_command(), "train", "llama", "--init", base]
    options = """--data train.safetensors --val val.safetensors --adapter start --no-shuffle
        --base-type nf4 --batch 4 --lr 5e-4 --save adapter --json"""
    output = subprocess.check_output([*command, *options.split()], cwd=tmp_path)
    events = [json.loads(line) for line in output.splitlines()]
    (found,) = (event["test_loss"] for event in events if event["event"] == "epoch")

    print(f"held-out loss: {before:.5f} at first, {expected:.5f} in PEFT, {found:.5f} in Yoke")
    assert expected < before / 2
    assert found == pytest.approx(expected, rel=0.01)
