"""Writes tiny models of the Llama family into tests/data/llama, with what transformers and PEFT
compute from them. It needs both libraries.

Each model is a folder as transformers saves it, and `adapter` is a folder as PEFT saves it.
expected.safetensors has these results for batch.safetensors, which are computed in f64:

    NAME.logits     of each model
    adapted.logits  of llama3 with the adapter
    lora.losses     of five steps of SGD on the adapter, which end with the tensors lora.KEY
    full.losses     of five steps of SGD on all of llama3
    rotary.NAME     the cosines and sines that transformers has in f32 at `rotary.positions`
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

FOLDER = Path(__file__).parent.parent / "data/llama"
VOCABULARY, BATCH, LENGTH, STEPS, RATE = 19, 3, 8, 5, 0.05
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 64,
}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = "original_max_position_embeddings"

# The type in the file, and the config. Each `rope_scaling` stays in the form of transformers 4.
MODELS: dict[str, tuple[torch.dtype, dict[str, Any]]] = {
    "llama2": (
        torch.float16,
        {
            "model_type": "llama",
            "num_key_value_heads": 4,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_theta": 100.0,
            "rope_scaling": {"type": "linear", "factor": 2.0},
        },
    ),
    "llama3": (
        torch.bfloat16,
        {
            "model_type": "llama",
            "num_hidden_layers": 3,
            "tie_word_embeddings": True,
            "pad_token_id": 2,
            "rms_norm_eps": 0.01,
            "rope_theta": 50.0,
            "rope_scaling": LLAMA3 | {"factor": 8.0, ORIGINAL: 32},
        },
    ),
    "mistral": (torch.bfloat16, {"model_type": "mistral", "sliding_window": 3}),
    "qwen2": (
        torch.float32,
        {
            "model_type": "qwen2",
            "use_sliding_window": True,
            "sliding_window": 4,
            "max_window_layers": 1,
        },
    ),
    "qwen3": (
        torch.bfloat16,
        {
            "model_type": "qwen3",
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 50.0,
                "factor": 2.0,
                ORIGINAL: 32,
            },
        },
    ),
}

# The width of a head, and the rotary positions, as in published models.
ROTARIES: dict[str, tuple[int, dict[str, Any]]] = {
    "smollm2": (64, {"rope_theta": 1e5}),
    "linear": (128, {"rope_theta": 1e4, "rope_type": "linear", "factor": 3.0}),
    "llama3.1": (128, LLAMA3 | {"rope_theta": 5e5, "factor": 8.0, ORIGINAL: 8192}),
    "llama3.2": (64, LLAMA3 | {"rope_theta": 5e5, "factor": 32.0, ORIGINAL: 8192}),
    "yarn": (
        128,
        {"rope_theta": 1e6, "rope_type": "yarn", "factor": 4.0, ORIGINAL: 32768},
    ),
}
POSITIONS = torch.tensor([1, 8191, 100003, 131071])


def write_model(name: str, dtype: torch.dtype, fields: dict[str, Any]) -> None:
    config = AutoConfig.for_model(**json.loads(json.dumps(SIZES | fields)))
    create: Any = AutoModelForCausalLM.from_config
    model = create(config)
    for key, value in model.named_parameters():
        value.data.normal_(1 if "norm" in key else 0, 0.3)
    shard = "8KB" if name == "llama2" else "1GB"
    model.to(dtype).save_pretrained(FOLDER / name, max_shard_size=shard)
    (FOLDER / name / "generation_config.json").unlink()
    if "rope_scaling" in fields:
        path = FOLDER / name / "config.json"
        saved = json.loads(path.read_text())
        del saved["rope_parameters"]
        saved["torch_dtype"] = saved.pop("dtype")
        path.write_text(json.dumps(saved | fields, indent=2) + "\n")


def load_model(name: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(FOLDER / name, dtype=torch.float64)


def write_adapter() -> None:
    config = LoraConfig(r=2, lora_alpha=3, target_modules="all-linear")
    model = get_peft_model(load_model("llama3").float(), config)
    for key, value in model.named_parameters():
        if "lora_B" in key:
            value.data.normal_(0, 0.1)
    model.save_pretrained(str(FOLDER / "adapter"))
    (FOLDER / "adapter/README.md").unlink()
    path = FOLDER / "adapter/adapter_config.json"
    saved = json.loads(path.read_text())
    saved["base_model_name_or_path"] = "llama3"
    saved["target_modules"].sort()
    path.write_text(json.dumps(saved, indent=2) + "\n")


def train(model: Any, inputs: Tensor, labels: Tensor) -> Tensor:
    optimizer = torch.optim.SGD(model.train().parameters(), RATE)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = model(inputs).logits.flatten(0, 1)
        loss = functional.cross_entropy(logits, labels.flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def rotary_table(width: int, fields: dict[str, Any]) -> Tensor:
    """[positions, width], with the cosines before the sines."""
    config: Any = AutoConfig.for_model(
        "llama", head_dim=width, max_position_embeddings=131072, rope_parameters=fields
    )
    cosines, sines = LlamaRotaryEmbedding(config)(torch.zeros(1), POSITIONS[None])
    return torch.cat([cosines[0, :, : width // 2], sines[0, :, : width // 2]], -1)


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH + 1))
    tokens[1, 2] = 2  # the padding token of llama3
    inputs, labels = tokens[:, :-1].clone(), tokens[:, 1:].clone()
    labels[0, :5] = -100
    results = {}
    for name, (dtype, fields) in MODELS.items():
        write_model(name, dtype, fields)
        results[f"{name}.logits"] = load_model(name)(inputs).logits
    write_adapter()
    adapted = PeftModel.from_pretrained(
        load_model("llama3"), FOLDER / "adapter", is_trainable=True
    ).double()
    results["adapted.logits"] = adapted(inputs).logits
    results["lora.losses"] = train(adapted, inputs, labels)
    state_of: Any = get_peft_model_state_dict
    trained = state_of(adapted, save_embedding_layers=False)
    results |= {f"lora.{key}": value for key, value in trained.items()}
    results["full.losses"] = train(load_model("llama3"), inputs, labels)
    for name, (width, fields) in ROTARIES.items():
        results[f"rotary.{name}"] = rotary_table(width, fields)
    results = {key: value.detach().float() for key, value in results.items()}
    results["rotary.positions"] = POSITIONS
    save_file(results, FOLDER / "expected.safetensors")
    save_file({"inputs": inputs, "labels": labels}, FOLDER / "batch.safetensors")


if __name__ == "__main__":
    main()
