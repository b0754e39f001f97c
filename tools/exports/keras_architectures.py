"""Small Keras models of many kinds. Each function takes symbolic inputs of the shapes that it is listed with."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

Shape = tuple[int, ...]
VOCABULARY = 50
WIDTH = 32


def conv_norm(x: Any, channels: int, size: int = 3, activation: str | None = "relu", **options: Any) -> Any:
    x = layers.Conv2D(channels, size, padding="same", use_bias=False, **options)(x)
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def classify(x: Any) -> Any:
    return layers.Dense(10, activation="softmax")(layers.GlobalAveragePooling2D()(x))


def feed_forward(x: Any) -> Any:
    return layers.Dense(x.shape[-1])(layers.Dense(2 * x.shape[-1], activation="gelu")(layers.LayerNormalization()(x)))


def transformer(x: Any, memory: Any = None, **options: Any) -> Any:
    normed = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(4, 8)(normed, normed if memory is None else memory, **options)
    return x + feed_forward(x)


def tokens_of(image: Any) -> Any:
    return layers.Reshape((-1, image.shape[-1]))(image)


def resnet(image: Any) -> Any:
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(conv_norm(image, 16, 7, strides=2)))
    x = layers.ReLU()(x + conv_norm(conv_norm(x, 16, groups=4), 16, activation=None))
    return classify(conv_norm(x, 32, 1, strides=2) + conv_norm(x, 32, strides=2))


def mobilenet_v3(image: Any) -> Any:
    x = conv_norm(image, 16, activation="hard_swish", strides=2)
    y = layers.DepthwiseConv2D(5, padding="same", activation="silu")(conv_norm(x, 48, 1, "relu6"))
    squeezed = layers.Conv2D(8, 1, activation="relu")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    return classify(x + conv_norm(y * layers.Conv2D(48, 1, activation="hard_sigmoid")(squeezed), 16, 1, None))


def densenet(image: Any) -> Any:
    x = layers.SeparableConv2D(8, 3, depth_multiplier=2)(image)
    for _ in range(2):
        x = layers.Concatenate()([x, layers.Conv2D(8, 3, padding="same")(layers.ELU()(layers.BatchNormalization()(x)))])
    return classify(layers.AveragePooling2D(3, 2, "same")(x))


def convnext(image: Any) -> Any:
    x = layers.LayerNormalization()(layers.Conv2D(WIDTH, 4, 4)(image))
    return classify(x + feed_forward(layers.DepthwiseConv2D(7, padding="same")(x)))


def vit(image: Any) -> Any:
    return layers.Dense(10)(transformer(tokens_of(layers.Conv2D(WIDTH, 8, 8)(image)))[:, 0])


def swin(image: Any) -> Any:
    x = layers.Conv2D(WIDTH, 4, 4)(image)
    for axis in (1, 2):  # The converter has no roll.
        x = ops.concatenate(ops.split(x, [2], axis)[::-1], axis)
    windows = ops.reshape(ops.transpose(ops.reshape(x, (-1, 2, 4, 2, 4, WIDTH)), (0, 1, 3, 2, 4, 5)), (-1, 16, WIDTH))
    x = ops.transpose(ops.reshape(transformer(windows), (-1, 2, 2, 4, 4, WIDTH)), (0, 1, 3, 2, 4, 5))
    x = ops.reshape(x, (-1, 8, 8, WIDTH))
    return classify(ops.concatenate([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], -1))


def detr(image: Any, queries: Any) -> Any:
    decoded = transformer(transformer(queries), transformer(tokens_of(conv_norm(image, WIDTH, 8, strides=8))))
    return ops.concatenate([layers.Dense(4, "sigmoid")(decoded), layers.Dense(5, "softmax")(decoded)], -1)


def unet(image: Any) -> Any:
    top = conv_norm(image, 8, activation="leaky_relu")
    middle = conv_norm(layers.MaxPooling2D()(top), 16)
    bottom = layers.GroupNormalization(4)(conv_norm(middle, 16, strides=2))
    middle = layers.Concatenate()([middle, layers.Conv2DTranspose(8, 3, 2, "same", activation="relu")(bottom)])
    return layers.Conv2D(2, 1, activation="sigmoid")(layers.Concatenate()([top, layers.UpSampling2D()(middle)]))


def deeplab(image: Any) -> Any:
    x = conv_norm(image, 8, strides=2)
    branches = [conv_norm(x, 8, dilation_rate=rate) for rate in (1, 2, 4)]
    x = layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(layers.Concatenate()(branches))
    return layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(4, 1)(x))


def super_resolution(image: Any) -> Any:
    padded = ops.pad(image, [(0, 0), (2, 2), (2, 2), (0, 0)], "reflect")
    x = layers.Conv2D(12, 3)(layers.PReLU(shared_axes=[1, 2])(layers.Conv2D(16, 3)(padded)))
    return layers.Lambda(lambda y: tf.nn.depth_to_space(y, 2))(x)


def video(clip: Any) -> Any:
    x = layers.Conv3DTranspose(4, 2, 2)(layers.Conv3D(8, 3, 2, "same", activation="relu")(clip))
    return layers.Dense(10)(layers.GlobalMaxPooling3D()(x))


def bert(ids: Any) -> Any:
    x = layers.Embedding(VOCABULARY, WIDTH)(ids) + layers.Embedding(16, WIDTH)(ops.cumsum(ops.ones_like(ids), 1))
    mask = ops.not_equal(ids, 0)[:, None, :]
    return layers.Dense(WIDTH, "tanh")(transformer(transformer(x, attention_mask=mask), attention_mask=mask))


def gpt_with_cache(ids: Any, cache: Any) -> Any:
    x = layers.Embedding(VOCABULARY, WIDTH)(ids)
    x = transformer(transformer(x, use_causal_mask=True), ops.concatenate([cache, x], 1))
    return ops.log_softmax(layers.Dense(VOCABULARY)(layers.RMSNormalization()(x)))


def whisper_encoder(features: Any) -> Any:
    x = layers.Conv1D(WIDTH, 3, padding="same", activation="gelu")(features)
    return transformer(layers.Conv1D(WIDTH, 3, 2, "same", activation="gelu")(x))


def wavenet(features: Any) -> Any:
    x = layers.Conv1D(16, 1)(features)
    for rate in (1, 2, 4):
        signal, gate = ops.split(layers.Conv1D(32, 2, padding="causal", dilation_rate=rate)(x), 2, -1)
        x = x + ops.tanh(signal) * ops.sigmoid(gate)
    return layers.Conv1DTranspose(1, 4, 2)(x)


def spectrogram(sound: Any) -> Any:
    power = layers.Lambda(lambda y: tf.abs(tf.signal.stft(y, 60, 30, 64)))(sound)
    return classify(conv_norm(layers.Reshape((15, 33, 1))(ops.log(power + 0.1)), 8))


def bidirectional_lstm(features: Any) -> Any:
    return layers.Dense(10)(layers.LSTM(16)(layers.Bidirectional(layers.LSTM(16, return_sequences=True))(features)))


def gru(features: Any) -> Any:
    return layers.SimpleRNN(8)(layers.GRU(16, return_sequences=True)(features))


def conv_lstm(clip: Any) -> Any:
    return layers.ConvLSTM2D(4, 3, padding="same")(clip)


IMAGE, CLIP, FEATURES = (32, 32, 3), (4, 8, 8, 3), (20, 16)

# An input of rank 1 with fewer than 16 elements holds token numbers.
ARCHITECTURES: dict[Callable[..., Any], list[Shape]] = {
    **{
        build: [IMAGE]
        for build in (resnet, mobilenet_v3, densenet, convnext, vit, swin, unet, deeplab, super_resolution)
    },
    **{build: [FEATURES] for build in (whisper_encoder, wavenet, bidirectional_lstm, gru)},
    detr: [IMAGE, (5, WIDTH)],
    video: [CLIP],
    conv_lstm: [CLIP],
    bert: [(12,)],
    gpt_with_cache: [(3,), (9, WIDTH)],
    spectrogram: [(480,)],
}


def make(build: Callable[..., Any], batch: int | None) -> Any:
    """The model, with seeded weights in which no bias is zero and no scale is one."""
    keras.utils.set_random_seed(0)
    inputs = [
        keras.Input(shape, batch, "int32" if len(shape) == 1 and shape[0] < 16 else "float32", name=f"input_{i}")
        for i, shape in enumerate(ARCHITECTURES[build])
    ]
    model = keras.Model(inputs, build(*inputs))
    for weight in model.weights:
        if weight.dtype == "float32":
            spread = 0.2 if len(weight.shape) == 1 else 0.05
            weight.assign(weight + keras.random.uniform(weight.shape, -spread, spread))
    return model
