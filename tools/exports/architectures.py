"""Small, seeded PyTorch models of varied architectures, for checking what today's exporters write.

Each takes tensors and returns a tuple of tensors. `build(name)` makes one; `ARCHITECTURES` has the names.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models

Inputs = dict[str, Tensor]
VOCABULARY = 100


@dataclass
class Architecture:
    """A model with example inputs. `resized` has other sizes on the `dynamic` axes, which are named by input."""

    model: nn.Module
    inputs: Inputs
    dynamic: dict[str, dict[int, str]] = field(default_factory=dict)
    resized: Inputs | None = None


class Adapter(nn.Module):
    """Gives a model positional inputs and a flat tuple of outputs."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.call(self.model, *inputs)
        return (result,) if isinstance(result, Tensor) else tuple(result)


def plain(model: nn.Module, *inputs: Tensor) -> Any:
    return model(*inputs)


def hidden_state(model: nn.Module, *inputs: Tensor) -> Any:
    return model(*inputs).last_hidden_state


def vision(model: nn.Module, side: int = 64, any_size: bool = True, call: Callable[..., Any] = plain) -> Architecture:
    axes = {0: "batch", 2: "height", 3: "width"} if any_size else {0: "batch"}
    resized = (1, 3, side + 32, side + 64) if any_size else (3, 3, side, side)
    return Architecture(
        Adapter(model, call), {"image": torch.randn(2, 3, side, side)}, {"image": axes}, {"image": torch.randn(resized)}
    )


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(VOCABULARY, (batch, length))


def text_encoder(model: nn.Module) -> Architecture:
    def inputs(batch: int, length: int) -> Inputs:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, -3:] = 0
        return {"tokens": tokens(batch, length), "mask": mask}

    def call(encoder: nn.Module, ids: Tensor, mask: Tensor) -> Any:
        return encoder(input_ids=ids, attention_mask=mask).last_hidden_state

    axes = {0: "batch", 1: "length"}
    return Architecture(Adapter(model, call), inputs(2, 12), {"tokens": axes, "mask": axes}, inputs(3, 19))


def decoder(model: nn.Module, layers: int, heads: int, depth: int) -> Architecture:
    """A language model whose key-value cache is two tensors of [layers, batch, heads, past, depth]."""

    def inputs(new: int, past: int) -> Inputs:
        shape = (layers, 1, heads, past, depth)
        return {"tokens": tokens(1, new), "keys": torch.randn(shape), "values": torch.randn(shape)}

    def call(language_model: nn.Module, ids: Tensor, keys: Tensor, values: Tensor) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(keys[layer], values[layer], layer)
        logits = language_model(input_ids=ids, past_key_values=cache, use_cache=True).logits
        return logits, torch.stack([x.keys for x in cache.layers]), torch.stack([x.values for x in cache.layers])

    dynamic = {"tokens": {1: "new"}, "keys": {3: "past"}, "values": {3: "past"}}
    return Architecture(Adapter(model, call), inputs(3, 5), dynamic, inputs(2, 9))


TRANSFORMER: dict[str, Any] = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
}


class UNet(nn.Module):
    """With group norms, transposed convolutions and bilinear upsampling."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 8), self.block(8, 16), self.block(16, 32)])
        self.grow = nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1)
        self.up = nn.ModuleList([self.block(32, 16), self.block(24, 8)])
        self.head = nn.Conv2d(8, 2, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU())

    def forward(self, x: Tensor) -> Any:
        full = self.down[0](x)
        half = self.down[1](functional.max_pool2d(full, 2))
        quarter = self.down[2](functional.avg_pool2d(half, 2))
        half = self.up[0](torch.cat([half, self.grow(quarter)], 1))
        grown = functional.interpolate(half, scale_factor=2.0, mode="bilinear")
        return self.head(self.up[1](torch.cat([full, grown], 1)))


class Recognizer(nn.Module):
    """A 1-D convolution, a bidirectional LSTM and a GRU, as in speech and handwriting models."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(10, 16, 5, stride=2, padding=2)
        self.lstm = nn.LSTM(16, 12, num_layers=2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(24, 20, batch_first=True)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = functional.leaky_relu(self.conv(x)).transpose(1, 2)
        hidden = self.gru(self.lstm(features)[0])[0]
        return hidden, functional.log_softmax(hidden, -1)


class SpatialTransformer(nn.Module):
    """Warps the image by an affine map that it predicts."""

    def __init__(self) -> None:
        super().__init__()
        self.locate = nn.Sequential(
            nn.Conv2d(3, 8, 5, 2), nn.ELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 6)
        )

    def forward(self, x: Tensor) -> Tensor:
        theta = self.locate(x).view(-1, 2, 3) + torch.eye(2, 3)
        return functional.grid_sample(x, functional.affine_grid(theta, list(x.shape), False), align_corners=False)


def style_transfer() -> Architecture:
    layers = [nn.ReflectionPad2d(3), nn.Conv2d(3, 8, 7, 2), nn.InstanceNorm2d(8, affine=True), nn.PReLU(8)]
    layers += [nn.Upsample(scale_factor=2.0), nn.Conv2d(8, 12, 3, padding=2, dilation=2), nn.PixelShuffle(2), nn.Tanh()]
    return vision(nn.Sequential(*layers), 32)


def video() -> Architecture:
    layers = [
        nn.Conv3d(3, 8, 3, (1, 2, 2), 1),
        nn.BatchNorm3d(8),
        nn.ReLU(),
        nn.MaxPool3d(2),
        nn.Conv3d(8, 16, 3, padding=1),
    ]
    model = Adapter(nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(16, 5)), plain)
    dynamic = {"clip": {2: "frames"}}
    return Architecture(model, {"clip": torch.randn(1, 3, 8, 16, 16)}, dynamic, {"clip": torch.randn(1, 3, 12, 16, 16)})


def recognizer() -> Architecture:
    dynamic = {"features": {0: "batch"}}
    model = Adapter(Recognizer(), plain)
    return Architecture(model, {"features": torch.randn(2, 10, 20)}, dynamic, {"features": torch.randn(3, 10, 20)})


def convnext() -> Architecture:
    config = transformers.ConvNextConfig(hidden_sizes=[8, 16, 24, 32], depths=[1, 1, 2, 1], layer_scale_init_value=0.5)
    return vision(transformers.ConvNextModel(config), call=hidden_state)


def vit() -> Architecture:
    config = transformers.ViTConfig(image_size=32, patch_size=8, **TRANSFORMER)
    return vision(transformers.ViTModel(config), 32, any_size=False, call=hidden_state)


def swin() -> Architecture:
    config = transformers.SwinConfig(image_size=64, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4)
    return vision(transformers.SwinModel(config), any_size=False, call=hidden_state)


def segformer() -> Architecture:
    config = transformers.SegformerConfig(
        hidden_sizes=[8, 16, 24, 32], depths=[1] * 4, num_attention_heads=[1, 2, 3, 4], decoder_hidden_size=16
    )
    return vision(transformers.SegformerForSemanticSegmentation(config), call=lambda model, x: model(x).logits)


ENCODER_DECODER: dict[str, Any] = {"d_model": 32} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 64}.items()
}


def detr() -> Architecture:
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4)
    config = transformers.DetrConfig(backbone_config=backbone, num_queries=10, **ENCODER_DECODER)

    def call(model: nn.Module, image: Tensor) -> Any:
        found = model(image)
        return found.logits, found.pred_boxes

    return vision(transformers.DetrForObjectDetection(config), call=call)


def whisper_encoder() -> Architecture:
    config = transformers.WhisperConfig(num_mel_bins=16, max_source_positions=30, **ENCODER_DECODER)
    model = Adapter(transformers.WhisperModel(config).get_encoder(), hidden_state)
    return Architecture(model, {"mel": torch.randn(2, 16, 60)}, {"mel": {0: "batch"}}, {"mel": torch.randn(1, 16, 60)})


def wav2vec2() -> Architecture:
    config = transformers.Wav2Vec2Config(
        conv_dim=[16] * 3, conv_stride=[5, 2, 2], conv_kernel=[10, 3, 3], num_conv_pos_embeddings=16, **TRANSFORMER
    )
    model = Adapter(transformers.Wav2Vec2Model(config), hidden_state)
    return Architecture(
        model, {"audio": torch.randn(1, 800)}, {"audio": {1: "samples"}}, {"audio": torch.randn(1, 1234)}
    )


def t5_encoder() -> Architecture:
    config = transformers.T5Config(vocab_size=VOCABULARY, d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4)
    return text_encoder(transformers.T5EncoderModel(config))


def gpt2() -> Architecture:
    config = transformers.GPT2Config(vocab_size=VOCABULARY, n_positions=64, n_embd=32, n_layer=2, n_head=4)
    return decoder(transformers.GPT2LMHeadModel(config), 2, 4, 8)


def llama() -> Architecture:
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, **TRANSFORMER)
    return decoder(transformers.LlamaForCausalLM(config), 2, 2, 8)


ARCHITECTURES: dict[str, Callable[[], Architecture]] = {
    "resnet": lambda: vision(models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=10)),
    "mobilenet_v3": lambda: vision(models.mobilenet_v3_small(num_classes=10)),
    "efficientnet": lambda: vision(models.efficientnet_b0(num_classes=10)),
    "shufflenet": lambda: vision(models.shufflenet_v2_x0_5(num_classes=10)),
    "convnext": convnext,
    "vit": vit,
    "swin": swin,
    "segformer": segformer,
    "detr": detr,
    "unet": lambda: vision(UNet(), 32),
    "style_transfer": style_transfer,
    "spatial_transformer": lambda: vision(SpatialTransformer(), 32, any_size=False),
    "video": video,
    "recognizer": recognizer,
    "bert": lambda: text_encoder(transformers.BertModel(transformers.BertConfig(vocab_size=VOCABULARY, **TRANSFORMER))),
    "t5_encoder": t5_encoder,
    "whisper_encoder": whisper_encoder,
    "wav2vec2": wav2vec2,
    "gpt2": gpt2,
    "llama": llama,
}


def build(name: str) -> Architecture:
    """The same weights and inputs every time, in evaluation mode."""
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name]()
    model = architecture.model
    with torch.no_grad():
        # Fresh models have zero biases, unit scales and tiny weights, which would hide mistakes.
        for parameter in model.parameters():
            fan_in = parameter.numel() // len(parameter) if parameter.dim() > 1 else 100
            parameter.add_(torch.randn_like(parameter) * 0.5 / fan_in**0.5)
        # Batch norms take their statistics from a sample, so that the input's effect neither vanishes nor explodes.
        model.eval()
        norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d)]
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            model(*(torch.randn(16, *x.shape[1:]) for x in architecture.inputs.values()))
    model.eval().requires_grad_(False)
    return architecture
