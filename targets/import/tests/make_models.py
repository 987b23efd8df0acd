#!/usr/bin/env python3
"""Converts the small Keras models in `models/`, whose weights are random. It needs tensorflow-cpu 2.22.1."""

import contextlib
import io
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BIAS = {"bias_initializer": keras.initializers.RandomNormal(stddev=0.3, seed=1)}
NORM = {"beta_initializer": BIAS["bias_initializer"], "gamma_initializer": keras.initializers.RandomUniform(0.5, 2, 2)}
OPERATOR_SETS = {
    "i8": tf.lite.OpsSet.TFLITE_BUILTINS_INT8,
    "i16": tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
}


def classifier() -> keras.Model:
    """A little of each mobile network: a residual, a gate, groups, and both pools."""
    image = keras.Input((23, 20, 3))
    x = layers.ZeroPadding2D(((0, 1), (2, 1)))(image)
    x = layers.Conv2D(8, 3, strides=(2, 1), activation="relu6", **BIAS)(x)
    y = layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, use_bias=False)(x)
    y = layers.ReLU()(layers.BatchNormalization(**NORM)(y))
    x = layers.ReLU()(layers.Add()([x, layers.Conv2D(8, 1, **BIAS)(y)]))
    x = layers.MaxPool2D((3, 2), strides=2, padding="same")(x)
    x = layers.Conv2D(12, (2, 3), padding="same", groups=2, **BIAS)(x)
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = layers.Multiply()([x, layers.Conv2D(12, 1, activation="hard_tanh", **BIAS)(gate)])
    x = layers.AveragePooling2D(3, strides=2, padding="same")(x)
    x = layers.Dense(16, activation="relu", name="embedding", **BIAS)(layers.Flatten()(x))
    return keras.Model(image, layers.Dense(5, activation="softmax", use_bias=False)(x))


def residual() -> keras.Model:
    """Has three large tensors alive in its third convolution, which therefore runs in strips."""
    image = keras.Input((40, 32, 1))
    x = layers.Conv2D(12, 1, **BIAS)(image)
    y = layers.DepthwiseConv2D(3, padding="same", activation="relu", **BIAS)(x)
    y = layers.Conv2D(12, (3, 1), padding="same", **BIAS)(y)
    return keras.Model(image, layers.AveragePooling2D((2, 8))(x + y))


def speech() -> keras.Model:
    """Is so small that its convolution makes room for its scratch, by padding first and running in strips."""
    spectrum = keras.Input((49, 40, 1), batch_size=1)
    x = layers.Conv2D(8, (10, 8), strides=2, padding="same", activation="relu", **BIAS)(spectrum)
    return keras.Model(spectrum, layers.Dense(3, activation="softmax", **BIAS)(layers.Flatten()(x)))


def pooled() -> keras.Model:
    """Ends in global pooling."""
    image = keras.Input((16, 14, 2))
    x = layers.SeparableConv2D(6, 3, strides=2, padding="same", activation="relu", **BIAS)(image)
    return keras.Model(image, layers.GlobalAveragePooling2D()(layers.Conv2D(19, 3, **BIAS)(x)))


def autoencoder() -> keras.Model:
    signal = keras.Input((62, 2))
    x = layers.Conv1D(6, 3, padding="same", dilation_rate=4, activation="relu", **BIAS)(signal)
    x = layers.MaxPool1D(2)(x)
    x = layers.Conv1D(4, 3, padding="causal", dilation_rate=2, **BIAS)(x)
    x = layers.ReLU()(layers.BatchNormalization(**NORM)(x))
    x = layers.DepthwiseConv1D(2, dilation_rate=3, **BIAS)(x)
    x = layers.UpSampling1D(2)(x)
    x = layers.Conv1DTranspose(2, 3, strides=2, padding="same", **BIAS)(x)
    return keras.Model(signal, layers.Cropping1D((1, 2))(x))


def segmenter() -> keras.Model:
    """A U-Net with dilation in two dimensions, and a dense layer on every pixel."""
    image = keras.Input((10, 8, 3))
    skip = layers.LeakyReLU()(layers.Conv2D(4, 3, padding="same", dilation_rate=(2, 3), **BIAS)(image))
    x = layers.AveragePooling2D(2)(skip)
    x = layers.Concatenate()([layers.UpSampling2D()(x), skip])
    x = layers.Conv2DTranspose(4, (3, 2), strides=(2, 1), activation="relu", **BIAS)(x)
    return keras.Model(image, [layers.Dense(3, **BIAS)(x), layers.GlobalMaxPooling2D()(x)])


def branches(*, pads: bool = True) -> keras.Model:
    """Two inputs, and an output for each operator, so that no later one hides its rounding."""
    image, row = keras.Input((6, 7, 8), batch_size=1), keras.Input((1, 7, 1), batch_size=1)
    shared = layers.Conv2D(8, 3, padding="same", dilation_rate=2, **BIAS)
    x = shared(image)
    column = keras.ops.mean(image, axis=2, keepdims=True)
    resize = tf.compat.v1.image.resize_nearest_neighbor

    def through(function: Callable[[tf.Tensor], tf.Tensor]) -> keras.KerasTensor:
        return layers.Lambda(function)(x)

    outputs = [
        x,
        shared(x),
        layers.Conv2DTranspose(3, 3, strides=2, padding="same", use_bias=False)(x),
        x + image,
        x * x,
        row - x,
        column * row,
        layers.ReLU(6)(x - np.linspace(-1, 2, 8, dtype=np.float32)),
        layers.ReLU()(x),
        layers.LeakyReLU(0.1)(x),
        keras.ops.sigmoid(x * 3.0),
        layers.Softmax()(x),
        keras.ops.mean(x, axis=(1, 3)),
        layers.Permute((3, 1, 2))(x),
        x[:, ::-2, 1:6:3, 2],
        through(lambda x: tf.image.resize(x, (9, 5), "nearest")),
        through(lambda x: resize(x, (4, 10), align_corners=True)),
        through(lambda x: tf.stack([x, x], axis=2)),
    ]
    if pads:
        outputs += [
            through(lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], "REFLECT")),
            through(lambda x: tf.pad(x, [[0, 0], [0, 1], [2, 2], [0, 0]], "SYMMETRIC")),
            through(lambda x: tf.pad(x, [[0, 0], [1, 0], [0, 0], [1, 2]], constant_values=0.5)),
        ]
    return keras.Model([image, row], outputs)


def tanh() -> keras.Model:
    """Has an operator that is not supported, after one that is."""
    features = keras.Input((64,))
    return keras.Model(features, layers.Dense(32, activation="tanh", name="hidden")(features))


def convert(build: Callable[[], keras.Model], element: str, ends: tf.DType = tf.float32, **options: object) -> bytes:
    """`ends` is the type of the inputs and outputs, and `options` are attributes of the converter."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    model, random = build(), np.random.default_rng(1)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if element != "f32":
        # The converter may reorder the inputs, so these go by name.
        def draw() -> dict[str, np.ndarray]:
            return {x.name: random.normal(0.3, 1, (1, *x.shape[1:])).astype(np.float32) for x in model.inputs}

        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (draw() for _ in range(20))
        converter.target_spec.supported_ops = [OPERATOR_SETS[element]]
        converter.inference_input_type = converter.inference_output_type = ends
    for name, value in options.items():
        setattr(converter, name, value)
    with contextlib.redirect_stdout(io.StringIO()):
        return converter.convert()


def main() -> None:
    optimized = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    files = {
        "models/classifier_i8": convert(classifier, "i8", tf.int8),
        "models/classifier_i16": convert(classifier, "i16"),
        "models/classifier_f32": convert(classifier, "f32"),
        "models/classifier_per_tensor": convert(classifier, "i8", tf.uint8, _experimental_disable_per_channel=True),
        "models/residual_i8": convert(residual, "i8", tf.int8),
        "models/speech_i8": convert(speech, "i8", tf.int8),
        "models/pooled_i8": convert(pooled, "i8", tf.int8),
        "models/autoencoder_i8": convert(autoencoder, "i8"),
        "models/autoencoder_f32": convert(autoencoder, "f32"),
        "models/segmenter_i8": convert(segmenter, "i8", tf.int8),
        "models/segmenter_f32": convert(segmenter, "f32"),
        "models/branches_i8": convert(branches, "i8", tf.int8),
        # TensorFlow Lite Micro runs none of those pads for i16.
        "models/branches_i16": convert(lambda: branches(pads=False), "i16", tf.int16),
        "models/branches_f32": convert(branches, "f32"),
        "files/pooled_buffers_after": convert(pooled, "i8", tf.int8, _experimental_use_buffer_offset=True),
        "files/tanh_i8": convert(tanh, "i8", tf.int8),
        "files/tanh_dynamic_range": convert(tanh, "f32", **optimized),
        "files/tanh_f16": convert(
            tanh, "f32", target_spec=tf.lite.TargetSpec(supported_types=[tf.float16]), **optimized
        ),
    }
    for name, content in files.items():
        path = Path(__file__).parent / f"{name}.tflite"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


if __name__ == "__main__":
    main()
