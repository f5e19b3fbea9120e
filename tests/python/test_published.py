"""Published models fine-tune in an ordinary loop, and transformers alone opens the result."""

import pytest
import torch
import transformers
import yoke

from following import run_child, unprepared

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
