"""Published architectures, unchanged and at small sizes, follow PyTorch for three SGD steps."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, regnet
from torchvision.models.segmentation import deeplabv3

from following import assert_follows

BATCH, CLASSES, WORDS, LENGTH = 6, 5, 50, 8


def long_but_for(quick, names):
    return [pytest.param(n, marks=() if n == quick else pytest.mark.long) for n in names]


def without_noise(model):
    for module in model.modules():
        if isinstance(module, nn.Dropout) or type(module).__name__ == "StochasticDepth":
            module.p = 0.0
    return model


def mobilenet():
    block = mobilenetv3.InvertedResidualConfig
    blocks = [block(8, 3, 16, 8, True, "RE", 2, 1, 1.0), block(8, 5, 24, 8, True, "HS", 1, 1, 1.0)]
    return models.MobileNetV3(blocks, 16, CLASSES)


def efficient():
    blocks = [
        efficientnet.FusedMBConvConfig(1, 3, 1, 8, 8, 1),
        efficientnet.MBConvConfig(2, 5, 2, 8, 16, 2),
    ]
    return models.EfficientNet(blocks, 0.0, num_classes=CLASSES, last_channel=16)


def conv_next():
    blocks = [convnext.CNBlockConfig(8, 16, 1), convnext.CNBlockConfig(16, None, 1)]
    return models.ConvNeXt(blocks, layer_scale=0.5, num_classes=CLASSES)


def reg():
    blocks = regnet.BlockParams([1, 2], [8, 16], [4, 4], [1.0, 1.0], [2, 2], se_ratio=0.25)
    return models.RegNet(blocks, CLASSES, stem_width=8)


def vit():
    model = models.VisionTransformer(16, 4, 2, 2, 16, 32, num_classes=CLASSES)
    nn.init.normal_(model.heads.head.weight, std=0.1)  # it starts at zero, which hides the rest
    return model


CLASSIFIERS = {
    "resnet": (lambda: models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], CLASSES), 40),
    "mobilenet_v3": (mobilenet, 16),
    "efficientnet": (efficient, 16),
    "convnext": (conv_next, 16),
    "densenet": (lambda: models.DenseNet(4, (2, 2), 8, 2, num_classes=CLASSES), 16),
    "regnet": (reg, 16),
    "shufflenet": (lambda: models.ShuffleNetV2([2, 1, 1], [8, 8, 16, 16, 16], CLASSES), 40),
    "squeezenet": (lambda: models.SqueezeNet("1_1", CLASSES), 36),
    "swin": (
        lambda: models.SwinTransformer([2, 2], 8, [2, 1], [2, 2], [3, 3], num_classes=CLASSES),
        16,
    ),
    "vit": (vit, 16),
}


@pytest.mark.parametrize("name", long_but_for("convnext", CLASSIFIERS))
def test_a_classifier_of_torchvision(name):
    make, side = CLASSIFIERS[name]

    def loss_of(model):
        pictures = torch.randn(BATCH, 3, side, side)
        return F.cross_entropy(model(pictures), torch.randint(CLASSES, (BATCH,)))

    assert_follows(lambda: without_noise(make()), loss_of, rate=0.01)


@pytest.mark.long
def test_deeplab():
    def make():
        body = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1])
        layers = models._utils.IntermediateLayerGetter(body, {"layer1": "out"})
        return without_noise(
            deeplabv3.DeepLabV3(layers, deeplabv3.DeepLabHead(64, CLASSES, (1, 2)))
        )

    def loss_of(model):
        labels = torch.randint(CLASSES, (BATCH, 16, 16))
        labels[:, :3] = 255
        return F.cross_entropy(
            model(torch.randn(BATCH, 3, 16, 16))["out"], labels, ignore_index=255
        )

    assert_follows(make, loss_of, rate=0.01)


def padded_words():
    mask = (torch.arange(LENGTH) < torch.randint(3, LENGTH + 1, (BATCH, 1))).long()
    words = torch.randint(3, WORDS, (BATCH, LENGTH)) * mask
    return words, mask, words.masked_fill(mask == 0, -100)


SIZES = {"vocab_size": WORDS, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
GROUPED = {**SIZES, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
GPT2_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}

LANGUAGE_MODELS = {
    "bert": lambda: transformers.BertForMaskedLM(
        transformers.BertConfig(**SIZES, num_attention_heads=2, **NO_DROPOUT)
    ),
    "gpt2": lambda: transformers.GPT2LMHeadModel(
        transformers.GPT2Config(
            vocab_size=WORDS, n_embd=16, n_layer=2, n_head=2, n_positions=16, **GPT2_DROPOUT
        )
    ),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**GROUPED)),
    "qwen3": lambda: transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**GROUPED)),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(
            vocab_size=WORDS,
            d_model=16,
            d_kv=8,
            d_ff=32,
            num_layers=2,
            num_heads=2,
            dropout_rate=0.0,
            decoder_start_token_id=0,
        )
    ),
}


@pytest.mark.parametrize("name", long_but_for("llama", LANGUAGE_MODELS))
def test_a_language_model_of_transformers(name):
    def loss_of(model):
        words, mask, labels = padded_words()
        return model(input_ids=words, attention_mask=mask, labels=labels).loss

    assert_follows(LANGUAGE_MODELS[name], loss_of)


@pytest.mark.long
def test_whisper():
    halves = {
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    }
    tokens = dict.fromkeys(
        ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0
    )
    config = transformers.WhisperConfig(
        vocab_size=WORDS, num_mel_bins=8, d_model=16, max_source_positions=10, **halves, **tokens
    )

    def loss_of(model):
        _, mask, labels = padded_words()
        return model(torch.randn(BATCH, 8, 20), decoder_attention_mask=mask, labels=labels).loss

    assert_follows(lambda: transformers.WhisperForConditionalGeneration(config), loss_of)


@pytest.mark.parametrize("packed", [False, pytest.param(True, marks=pytest.mark.long)])
def test_lstm(packed):
    def loss_of(model):
        x = torch.randn(4, BATCH, 6)
        if packed:
            x = nn.utils.rnn.pack_padded_sequence(
                x, torch.tensor([3, 4, 4, 3, 4, 4]), enforce_sorted=False
            )
        y, (hidden, memory) = model(x)
        y = nn.utils.rnn.pad_packed_sequence(y)[0] if packed else y
        return (y - 1).square().mean() + hidden.sum() * memory.mean()

    assert_follows(lambda: nn.LSTM(6, 16, 2, bidirectional=True), loss_of)


@pytest.mark.parametrize("batch_first", [pytest.param(False, marks=pytest.mark.long), True])
def test_transformer(batch_first):
    def loss_of(model):
        source, target = torch.randn(BATCH, LENGTH, 16), torch.randn(BATCH, 5, 16)
        if not batch_first:
            source, target = source.transpose(0, 1), target.transpose(0, 1)
        padding = padded_words()[1] == 0
        causal = nn.Transformer.generate_square_subsequent_mask(5)
        y = model(
            source,
            target,
            tgt_mask=causal,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return F.mse_loss(y, target.sin())

    assert_follows(lambda: nn.Transformer(16, 2, 1, 1, 32, 0.0, batch_first=batch_first), loss_of)
