"""Yoke's models in PyTorch, under the same keys. Each maps a batch to logits [rows, classes]."""

from collections import OrderedDict

from safetensors.torch import load_file
from torch import Tensor, nn

from ..work import Work

MLP_WIDTH = 500


def _mlp(work: Work) -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            flatten=nn.Flatten(),
            fc1=nn.Linear(work.channels * work.side**2, MLP_WIDTH),
            relu=nn.ReLU(inplace=True),
            fc2=nn.Linear(MLP_WIDTH, work.classes),
        )
    )


def _cnn(work: Work) -> nn.Module:
    model = nn.Sequential()
    for stage, (inputs, outputs) in enumerate([(work.channels, 16), (16, 32)], 1):
        model.add_module(
            f"conv{stage}", nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False)
        )
        model.add_module(f"bn{stage}", nn.BatchNorm2d(outputs))
        model.add_module(f"relu{stage}", nn.ReLU(inplace=True))
        model.add_module(f"pool{stage}", nn.MaxPool2d(2))
    model.add_module("flatten", nn.Flatten())
    model.add_module("fc", nn.Linear(32 * (work.side // 4) ** 2, work.classes))
    return model


def _resnet(work: Work) -> nn.Module:
    import torchvision

    model: nn.Module = torchvision.models.get_model(
        work.model, num_classes=work.classes
    )
    return model


class _Gpt2(nn.Module):
    """Hugging Face's, with PyTorch's fused attention and its one-kernel GELU."""

    def __init__(self, work: Work) -> None:
        import transformers

        super().__init__()
        sizes = {
            "vocab_size": work.classes,
            "n_positions": work.tokens,
            "n_embd": work.width,
            "n_layer": work.layers,
            "n_head": work.heads,
            "activation_function": "gelu_pytorch_tanh",
            "attn_implementation": "sdpa",
            "use_cache": False,
            **dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0),
        }
        config = transformers.AutoConfig.for_model("gpt2", **sizes)
        whole = transformers.GPT2LMHeadModel(config)
        self.transformer, self.lm_head = whole.transformer, whole.lm_head

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.lm_head(self.transformer(tokens).last_hidden_state)
        return logits.flatten(0, 1)


def load_model(work: Work, weights_file: str) -> nn.Module:
    model = {"mlp": _mlp, "cnn": _cnn, "gpt2": _Gpt2}.get(work.model, _resnet)(work)
    model.load_state_dict(load_file(weights_file))
    return model.train()
