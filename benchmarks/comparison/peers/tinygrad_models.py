"""Yoke's models on tinygrad's own layers and ops. Each maps a batch to logits [rows, classes]."""

from safetensors.numpy import load_file
from tinygrad import Tensor, nn

from ..work import Work

STATISTICS = ("running_mean", "running_var")


class Model:
    def __init__(self, work: Work, weights_file: str) -> None:
        self.work = work
        self.tensors = {
            key: Tensor(values).is_param_(not key.endswith(STATISTICS)).realize()
            for key, values in load_file(weights_file).items()
            if key != "lm_head.weight" and not key.endswith("num_batches_tracked")
        }

    def __call__(self, x: Tensor) -> Tensor:
        models = {
            "mlp": self.mlp,
            "cnn": self.cnn,
            "resnet18": self.resnet18,
            "gpt2": self.gpt2,
        }
        return models[self.work.model](x)

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def linear(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.pair(name)
        return x.linear(weight.transpose(), bias)

    def convolve_and_norm(
        self, x: Tensor, convolution: str, name: str, stride: int = 1
    ) -> Tensor:
        weight = self.tensors[f"{convolution}.weight"]
        x = x.conv2d(weight, stride=stride, padding=int(weight.shape[-1]) // 2)
        norm = nn.BatchNorm(int(weight.shape[0]))
        norm.weight, norm.bias = self.pair(name)
        norm.running_mean = self.tensors[f"{name}.running_mean"]
        norm.running_var = self.tensors[f"{name}.running_var"]
        return norm(x)

    def mlp(self, x: Tensor) -> Tensor:
        return self.linear(self.linear(x.flatten(1), "fc1").relu(), "fc2")

    def cnn(self, x: Tensor) -> Tensor:
        for stage in (1, 2):
            x = self.convolve_and_norm(x, f"conv{stage}", f"bn{stage}").relu()
            x = x.max_pool2d(2)
        return self.linear(x.flatten(1), "fc")

    def residual_block(self, x: Tensor, name: str) -> Tensor:
        shortcut = f"{name}.downsample"
        stride = 2 if f"{shortcut}.0.weight" in self.tensors else 1
        y = self.convolve_and_norm(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        y = self.convolve_and_norm(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = self.convolve_and_norm(x, f"{shortcut}.0", f"{shortcut}.1", stride)
        return (x + y).relu()

    def resnet18(self, x: Tensor) -> Tensor:
        x = self.convolve_and_norm(x, "conv1", "bn1", stride=2).relu()
        x = x.max_pool2d(3, stride=2, padding=1)
        for block in range(8):
            x = self.residual_block(x, f"layer{1 + block // 2}.{block % 2}")
        return self.linear(x.mean((2, 3)), "fc")

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.pair(name)
        return x.layernorm() * weight + bias

    def attention(self, x: Tensor, name: str) -> Tensor:
        split = (*x.shape[:2], self.work.heads, -1)
        queries, keys, values = (
            part.reshape(split).transpose(1, 2)
            for part in x.linear(*self.pair(f"{name}.c_attn")).chunk(3, dim=-1)
        )
        mixed = queries.scaled_dot_product_attention(keys, values, is_causal=True)
        return mixed.transpose(1, 2).flatten(2).linear(*self.pair(f"{name}.c_proj"))

    def gpt2(self, tokens: Tensor) -> Tensor:
        embedding = nn.Embedding(self.work.classes, self.work.width)
        embedding.weight = self.tensors["transformer.wte.weight"]
        x = embedding(tokens) + self.tensors["transformer.wpe.weight"]
        for layer in range(self.work.layers):
            name = f"transformer.h.{layer}"
            x = x + self.attention(self.layer_norm(x, f"{name}.ln_1"), f"{name}.attn")
            y = self.layer_norm(x, f"{name}.ln_2")
            y = y.linear(*self.pair(f"{name}.mlp.c_fc")).gelu()
            x = x + y.linear(*self.pair(f"{name}.mlp.c_proj"))
        x = self.layer_norm(x, "transformer.ln_f").flatten(0, 1)
        return x.linear(embedding.weight.transpose())
