"""Makes the demo's model, labels and picture.

It needs TensorFlow, Pillow and Debian's `dataset-fashion-mnist` package. The picture is the first sneaker of the test
split, which neither training nor quantization sees.
"""

import argparse
import gzip
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image
from tensorflow.lite.tools import flatbuffer_utils

LABELS = ["T-shirt or top", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
SIZE = 28
EPOCHS = 6
BATCH = 128
HERE = Path(__file__).parent

Bytes = NDArray[np.uint8]


def read_split(folder: Path, name: str) -> tuple[Bytes, Bytes]:
    """Pictures and their classes, from IDX files."""
    pictures = np.frombuffer(
        gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    classes = np.frombuffer(gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return pictures.reshape(-1, SIZE, SIZE, 1), classes


def train(pictures: Bytes, classes: Bytes) -> keras.Model:
    layers = keras.layers
    image = keras.Input((SIZE, SIZE, 1), name="image")
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    x = layers.MaxPool2D()(x)
    x = layers.SeparableConv2D(32, 3, padding="same", activation="relu")(x)
    x = layers.MaxPool2D()(x)
    x = layers.Dense(48, activation="relu")(layers.Reshape((7 * 7 * 32,))(x))
    model = keras.Model(image, layers.Dense(len(LABELS), activation="softmax")(x))
    rate = keras.optimizers.schedules.CosineDecay(5e-3, EPOCHS * len(classes) // BATCH)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(pictures / np.float32(255), classes, batch_size=BATCH, epochs=EPOCHS, verbose=2)
    return model


def quantize(model: keras.Model, pictures: Bytes) -> bytes:
    """An int8 model whose uint8 input is the pixels as they are."""

    def samples() -> Iterator[list[NDArray[np.float32]]]:
        for picture in pictures[:500]:
            yield [picture[None] / np.float32(255)]

    image = keras.Input((SIZE, SIZE, 1), batch_size=1, name="image")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model({"image": image}, {"scores": model(image)}))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.uint8
    file = flatbuffer_utils.read_model_from_bytearray(converter.convert())
    graph = file.subgraphs[0]
    graph.tensors[graph.inputs[0]].name, graph.tensors[graph.outputs[0]].name = b"image", b"scores"
    return bytes(flatbuffer_utils.convert_object_to_bytearray(file))


def accuracy(model: bytes, pictures: Bytes, classes: Bytes) -> float:
    run = tf.lite.Interpreter(model_content=model).get_signature_runner()
    return float(np.mean([run(image=picture[None])["scores"].argmax() for picture in pictures] == classes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    folder = parser.parse_args().data
    keras.utils.set_random_seed(0)
    pictures, classes = read_split(folder, "train")
    model = quantize(train(pictures, classes), pictures)

    pictures, classes = read_split(folder, "t10k")
    print(f"Accuracy of the quantized model on the test split: {accuracy(model, pictures, classes):.2%}")
    (HERE / "fashion.tflite").write_bytes(model)
    (HERE / "labels.txt").write_text("\n".join(LABELS) + "\n")
    Image.fromarray(pictures[classes == LABELS.index("sneaker")][0, :, :, 0]).save(HERE / "sneaker.png")


if __name__ == "__main__":
    main()
