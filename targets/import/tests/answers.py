#!/usr/bin/env python3
"""Prepares a directory for `targets/run models`: models, inputs, and TensorFlow Lite Micro's answers to them.

    answers.py DIRECTORY

It takes the models of `models/`, and those in the directory that STRIDEWISE_MODELS names.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from tflite_micro.python.tflite_micro import runtime as micro

# Each with the pattern of its samples.
PUBLISHED = {
    "kws_ref_model": "kws_*.i8",
    "micro_speech_quantized": "micro_speech_*.i8",
    "pretrainedResnet": None,
    "pretrainedResnet_quant": None,
    "vww_96_int8": None,
}
# These are also cut short, at the output of the last operator of this kind.
CUTS = {"classifier_i8": "AVERAGE_POOL_2D", "kws_ref_model": "FULLY_CONNECTED"}
# The steps by which what follows these operators may differ. For i16, the peer interpolates in tables.
STEPS = {("SOFTMAX", "i8"): 1, ("SOFTMAX", "i16"): 1, ("LOGISTIC", "i16"): 1}
FLOAT_TOLERANCE = 1e-4

OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
ELEMENTS = {schema.TensorType.FLOAT32: "f32", schema.TensorType.INT8: "i8", schema.TensorType.INT16: "i16"}
Arrays = list[np.ndarray]


class Model:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.file = schema.ModelT.InitFromPackedBuf(content, 0)
        self.graph = self.file.subgraphs[0]
        codes = [OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in self.file.operatorCodes]
        self.operators = [(codes[operator.opcodeIndex], operator) for operator in self.graph.operators]

    def edited(self, edit: Callable[["Model"], None]) -> "Model":
        copy, builder = Model(self.content), flatbuffers.Builder()
        edit(copy)
        copy.file.signatureDefs = None
        builder.Finish(copy.file.Pack(builder), b"TFL3")
        return Model(bytes(builder.Output()))

    def litert(self) -> litert.Interpreter:
        return litert.Interpreter(
            model_content=self.content,
            experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )

    def micro(self) -> micro.Interpreter:
        return micro.Interpreter.from_bytes(self.content, arena_size=1 << 20)

    def respell_for_micro(self) -> None:
        """Gives the same results in what TensorFlow Lite Micro runs right.

        It would believe the placeholder shapes that come with a dynamic batch, it has no TILE, and its
        SPACE_TO_BATCH_ND does not pad with the zero point.
        """
        peer, self.graph.operators = self.litert(), []
        peer.allocate_tensors()
        peer.invoke()
        for name, operator in self.operators:
            tensor, value = self.graph.tensors[operator.outputs[0]], peer.get_tensor(operator.outputs[0])
            tensor.shape, tensor.shapeSignature = list(value.shape), None
            if value.dtype == np.int32:
                tensor.buffer = self.add_buffer(value)
            elif name == "TILE":
                repeats = peer.get_tensor(operator.inputs[1])
                join = self.add_operator("CONCATENATION", [operator.inputs[0]] * repeats.max(), operator.outputs[0])
                join.builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
                join.builtinOptions = schema.ConcatenationOptionsT(axis=repeats.argmax())
            elif name == "SPACE_TO_BATCH_ND":
                source, blocks, padding = operator.inputs
                pairs = np.pad(peer.get_tensor(padding), ((1, 1), (0, 0)))
                padded = self.add_tensor(source, peer.get_tensor(source).shape + pairs.sum(1))
                self.add_operator("PAD", [source, self.add_tensor(padding, pairs.shape, pairs)], padded)
                operator.inputs = [padded, blocks, self.add_tensor(padding, pairs[1:-1].shape, 0 * pairs[1:-1])]
                self.graph.operators.append(operator)
            else:
                self.graph.operators.append(operator)

    def add_buffer(self, value: np.ndarray) -> int:
        self.file.buffers.append(schema.BufferT(data=np.frombuffer(value.tobytes(), np.uint8)))
        return len(self.file.buffers) - 1

    def add_tensor(self, like: int, shape: Iterable[int], value: np.ndarray | None = None) -> int:
        old, buffer = self.graph.tensors[like], 0 if value is None else self.add_buffer(value)
        self.graph.tensors.append(schema.TensorT(list(shape), old.type, buffer, quantization=old.quantization))
        return len(self.graph.tensors) - 1

    def add_operator(self, name: str, inputs: list[int], output: int) -> schema.OperatorT:
        self.file.operatorCodes.append(schema.OperatorCodeT(builtinCode=getattr(schema.BuiltinOperator, name)))
        self.graph.operators.append(schema.OperatorT(len(self.file.operatorCodes) - 1, inputs, [output]))
        return self.graph.operators[-1]

    def answer(self, inputs: Arrays) -> Arrays:
        peer = self.micro()
        for index, array in enumerate(inputs):
            peer.set_input(array, index)
        peer.invoke()
        return [peer.get_output(index) for index in range(len(self.graph.outputs))]

    def micro_arena_len(self) -> int:
        return int(re.search(r"Arena allocation total (\d+)", printed_by(self.micro().print_allocations))[1])

    def tolerances(self) -> list[float]:
        """How far each output may be from the answer."""
        steps = [0] * len(self.graph.tensors)
        tolerances = [
            FLOAT_TOLERANCE if tensor.type == schema.TensorType.FLOAT32 else 0 for tensor in self.graph.tensors
        ]
        for name, operator in self.operators:
            first, output = self.graph.tensors[operator.inputs[0]], operator.outputs[0]
            steps[output] = max(steps[operator.inputs[0]], STEPS.get((name, ELEMENTS.get(first.type)), 0))
            if name == "DEQUANTIZE":
                tolerances[output] = steps[output] * float(first.quantization.scale[0])
            else:
                tolerances[output] += steps[output]
        return [tolerances[tensor] for tensor in self.graph.outputs]

    def layers(self) -> list[dict]:
        """The convolutions and pools, as `targets/run bench` takes them. Each id is an operator's number."""
        layers = []
        for index, (name, operator) in enumerate(self.operators):
            tensors, options = [self.graph.tensors[tensor] for tensor in operator.inputs], operator.builtinOptions
            shape = tensors[0].shape.tolist()
            if name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
                layer = {
                    "op": "max_pool" if name == "MAX_POOL_2D" else "avg_pool",
                    "window": [1, options.filterHeight, options.filterWidth, 1],
                    "stride": [1, options.strideH, options.strideW, 1],
                }
            elif name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
                filter_shape = tensors[1].shape.tolist()
                layer = {
                    "op": "conv",
                    "input_layout": "b01f",
                    "filter": filter_shape,
                    "filter_layout": "o01i" if name == "CONV_2D" else "i01o",
                    "groups": shape[3] // filter_shape[3 if name == "CONV_2D" else 0],
                    "stride": [options.strideH, options.strideW],
                    "dilation": [options.dilationHFactor, options.dilationWFactor],
                    "activation": "relu" if options.fusedActivationFunction else "none",
                }
            else:
                continue
            padding = "same" if options.padding == schema.Padding.SAME else "valid"
            layers.append(
                {"id": str(index), "dtype": ELEMENTS[tensors[0].type], "input": shape, "padding": padding} | layer
            )
        return layers

    def random_inputs(self, random: np.random.Generator, case: int) -> Arrays:
        """The first case spans the type. Noise that loud saturates a real model, so the rest are quieter."""

        def draw(details: dict) -> np.ndarray:
            element, shape, (_, zero_point) = details["dtype"], details["shape"], details["quantization"]
            if element == np.float32:
                return random.normal(0, 2 / (1 + case), shape).astype(element)
            low, high = np.iinfo(element).min, np.iinfo(element).max
            loud = random.integers(low, high, shape, endpoint=True)
            return (zero_point + (loud - zero_point) // (1 + case)).astype(element)

        return [draw(details) for details in self.litert().get_input_details()]


def printed_by(call: Callable[[], None]) -> str:
    """What compiled code writes to the standard error."""
    with tempfile.TemporaryFile() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        call()
        os.dup2(original, 2)
        os.close(original)
        file.seek(0)
        return file.read().decode()


def write(path: Path, content: bytes) -> None:
    """Leaves a file that has not changed alone, as Cargo would rebuild."""
    if not path.exists() or path.read_bytes() != content:
        path.write_bytes(content)


def prepare(directory: Path, source: Path, samples: list[Path], random_cases: int, *, has_limits: bool) -> None:
    model, random = Model(source.read_bytes()), np.random.default_rng(1)
    cases = [model.random_inputs(random, case) for case in range(random_cases)]
    cases += [[np.fromfile(sample, np.int8).reshape(cases[0][0].shape)] for sample in samples]

    def write_files(name: str, peer: Model, limits: dict) -> None:
        answers = {
            "tolerances": peer.tolerances(),
            "cases": [[output.ravel().tolist() for output in peer.answer(case)] for case in cases],
        }
        write(directory / f"{name}.tflite", model.content)
        write(directory / f"{name}.inputs", b"".join(array.tobytes() for case in cases for array in case))
        write(directory / f"{name}.json", json.dumps(answers | limits).encode())

    peer = model.edited(Model.respell_for_micro) if any(name == "TILE" for name, _ in model.operators) else model
    limits = {"arena": peer.micro_arena_len(), "alone": peer.layers()} if has_limits else {}
    write_files(source.stem, peer, limits)
    if cut := CUTS.get(source.stem):
        tensor = [operator for name, operator in model.operators if name == cut][-1].outputs[0]
        write(directory / f"{source.stem}_cut.stop", model.graph.tensors[tensor].name)
        write_files(f"{source.stem}_cut", peer.edited(lambda copy: setattr(copy.graph, "outputs", [tensor])), {})


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    for source in sorted(Path(__file__).parent.glob("models/*.tflite")):
        prepare(directory, source, [], 4, has_limits=source.stem in ("classifier_i8", "residual_i8", "speech_i8"))
    published = os.environ.get("STRIDEWISE_MODELS")
    for name, pattern in PUBLISHED.items():
        if not published:
            print(f"{name}: skipped, as STRIDEWISE_MODELS is not set")
            continue
        samples = sorted(Path(published).glob(pattern)) if pattern else []
        # Emulated soft floats take seconds for each case.
        cases = 2 if name == "pretrainedResnet" else 6
        prepare(directory, Path(published, f"{name}.tflite"), samples, cases, has_limits=True)


if __name__ == "__main__":
    main()
