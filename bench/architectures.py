"""The models that are too large to keep with the test data, and that bench/export.py makes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    source: str
    """Its name on the Hugging Face hub."""
    size: int
    """The side of its picture, or its number of tokens."""
    held_out: bool = False


ARCHITECTURES = {
    "resnet18": Architecture("timm/resnet18.a1_in1k", 224),
    "resnet50": Architecture("timm/resnet50.a1_in1k", 224),
    "mobilenet_v2_100": Architecture("timm/mobilenetv2_100.ra_in1k", 224),
    "efficientnet_b0": Architecture("timm/efficientnet_b0.ra_in1k", 224),
    "vit_b16": Architecture("google/vit-base-patch16-224", 224),
    "minilm_16": Architecture("sentence-transformers/all-MiniLM-L6-v2", 16),
    "minilm_128": Architecture("sentence-transformers/all-MiniLM-L6-v2", 128),
    "mobilenet_v3_small_192": Architecture("timm/mobilenetv3_small_100.lamb_in1k", 192, held_out=True),
    "regnety_004_160": Architecture("timm/regnety_004.pycls_in1k", 160, held_out=True),
    "densenet121_128": Architecture("timm/densenet121.ra_in1k", 128, held_out=True),
    "convnext_atto_256": Architecture("timm/convnext_atto.d2_in1k", 256, held_out=True),
    "distilbert_48": Architecture("distilbert/distilbert-base-uncased", 48, held_out=True),
}
