"""Writes a C program that runs conformance cases through the header.

usage: conformance.py MAX_RANK OUTPUT.c CASES.jsonl...
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

C_TYPES = {"f32": "float", "i8": "int8_t", "i16": "int16_t", "i32": "int32_t", "i64": "int64_t", "u32": "uint32_t"}
SPECIAL = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
# The keys of a case that are fields of its description under the same name.
FIELDS = [
    "input_layout",
    "filter_layout",
    "output_layout",
    "output_shape",
    "output_padding",
    "stride",
    "dilation",
    "input_dilation",
    "groups",
    "batch_groups",
    "window",
    "ceil",
    "count_padding",
]


def literal(value: object) -> str:
    if isinstance(value, list):
        return "{" + (", ".join(map(literal, value)) or "0") + "}"
    return SPECIAL.get(value) or json.dumps(value)


def struct(kind: str, name: str, fields: dict[str, str]) -> str:
    return f"sw_{kind} {name} = {{{', '.join(f'.{key} = {value}' for key, value in fields.items())}}};"


class Case:
    """The statements of one case. Each tensor is an array under its own name."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self.keys = keys
        self.tensors = keys["given"] | keys["expect"]
        self.dtype = self.tensors["input"]["dtype"]
        self.rank = len(self.tensors["input"]["shape"])
        self.op = keys["op"].removesuffix("_transpose")
        for name in ("argmax", "argmax_in_sample"):
            if name in self.tensors:
                self.tensors[name]["dtype"] = "u32"

    def len(self, name: str) -> int:
        return len(self.tensors[name]["data"])

    def call(self, function: str, *arguments: str) -> str:
        """An argument that names a tensor stands for it and its length."""
        spelled = [f"{word}, {self.len(word)}" if word in self.tensors else word for word in arguments]
        return f"OK(sw_{self.op}_{function}_{self.dtype}(&context, {', '.join(spelled)}));"

    def expect(self, function: str, arguments: str, *results: str) -> Iterator[str]:
        """Makes the call and compares what it writes, if the case has those answers."""
        if not all(name in self.tensors for name in results):
            return
        yield "{"
        yield from (f"void *got_{name} = fresh({self.len(name)} * sizeof *{name});" for name in results)
        yield self.call(function, *arguments.split(), *(f"got_{name}, {self.len(name)}" for name in results))
        for name in results:
            if self.tensors[name]["dtype"] == "f32":
                yield f"CHECK(close_floats(got_{name}, {name}, {self.len(name)}));"
            else:
                yield f"CHECK(same_bytes(got_{name}, {name}, {self.len(name)} * sizeof *{name}));"
        yield "}"

    def plan(self, kind: str, fields: dict[str, str], *arguments: str) -> Iterator[str]:
        fields = fields | {key: literal(self.keys[key]) for key in FIELDS if key in self.keys}
        fields |= {"rank": str(self.rank), "input_shape": literal(self.tensors["input"]["shape"])}
        padding = self.keys.get("padding", "valid")
        if isinstance(padding, str):
            fields["padding_mode"] = f"SW_PADDING_{padding.upper()}"
        elif padding:
            fields["padding"] = literal(padding)
        yield struct(kind, "description", fields)
        yield f"sw_{kind}_plan plan;"
        yield self.call("plan", "&description", *arguments, "&plan")
        yield f"const ptrdiff_t shape[SW_MAX_RANK] = {literal(self.tensors['output']['shape'])};"
        yield "CHECK(same_bytes(plan.sizes.output_shape, shape, sizeof shape));"
        yield from (f"CHECK(plan.sizes.{name}_len == {self.len(name)});" for name in ("input", "output"))
        yield "use_scratch(plan.sizes.scratch_len);"

    def weights(self) -> Iterator[str]:
        fields = {}
        for name in {"filter", "bias"} & self.tensors.keys():
            fields |= {name: name, f"{name}_len": f"plan.sizes.{name}_len"}
            yield f"CHECK(plan.sizes.{name}_len == {self.len(name)});"
        bounds = {"relu": [0, math.inf], "relu6": [0, 6]}.get(self.keys.get("activation"))
        if quantization := self.keys.get("quantization"):
            scales = quantization["filter_scales"]
            yield f"static const float scales[] = {literal(scales)};"
            numbers = {key: literal(value) for key, value in quantization.items()}
            yield struct("quant", "quant", numbers | {"filter_scales": "scales", "filter_scales_len": str(len(scales))})
            fields["quant"] = "&quant"
        if bounds:
            yield f"float real[] = {literal([bound if bound < math.inf else 'inf' for bound in bounds])};"
            limits = "real"
            if quantization:
                limits = "limits"
                yield f"{C_TYPES[self.dtype]} limits[2];"
                yield f"OK(sw_quantize_{self.dtype}(&context, quant.output_scale, quant.output_zero_point,"
                yield "real, limits, 2));"
            fields |= {"clamp": "true", "low": f"{limits}[0]", "high": f"{limits}[1]"}
        yield struct(f"weights_{self.dtype}", "weights", fields)

    def conv(self) -> Iterator[str]:
        transposed = literal(self.keys["op"] != "conv")
        yield from self.plan(
            "conv", {"filter_shape": literal(self.tensors["filter"]["shape"]), "transposed": transposed}
        )
        yield from self.weights()
        yield from self.expect("forward", "&plan input &weights", "output")
        yield "sw_conv_layer layer;"
        yield self.call("pack", "&plan, &weights, fresh(plan.sizes.packed_len), plan.sizes.packed_len, &layer")
        yield "use_scratch(layer.sizes.packed_scratch_len);"
        yield from self.expect("packed_forward", "&layer input", "output")
        if "grad_output" in self.tensors:
            yield "size_t scratch_len;"
            yield self.call("grad_scratch_len", "&plan, &scratch_len")
            yield "use_scratch(scratch_len);"
        yield from self.expect("grad_input", "&plan filter grad_output", "grad_input")
        yield from self.expect("grad_filter", "&plan input grad_output", "grad_filter")
        yield from self.expect("grad_bias", "&plan grad_output", "grad_bias")

    def max_pool(self) -> Iterator[str]:
        yield from self.plan("pool", {})
        yield from self.expect("forward", "&plan input", "output")
        yield from self.expect("grad_input", "&plan input output grad_output", "grad_input")
        yield from self.expect("grad_grad", "&plan input output grad_grad_input", "grad_grad_output")
        for from_axis, argmax in enumerate(["argmax", "argmax_in_sample"]):
            if argmax in self.tensors:
                yield f"description.argmax_from_axis = {from_axis};"
                yield self.call("plan", "&description, &plan")
                yield from self.expect("forward_argmax", "&plan input", "output", argmax)
                yield from self.expect("grad_input_argmax", f"&plan {argmax} grad_output", "grad_input")
                yield from self.expect("grad_grad_argmax", f"&plan {argmax} grad_grad_input", "grad_grad_output")

    def linear(self) -> Iterator[str]:
        yield from self.expect("forward", "&plan input", "output")
        yield from self.expect("grad_input", "&plan grad_output", "grad_input")

    def avg_pool(self) -> Iterator[str]:
        yield from self.plan("pool", {})
        yield from self.linear()

    def pad(self) -> Iterator[str]:
        yield from self.plan("pad", {"mode": f"SW_PAD_{self.keys['mode'].upper()}"}, literal(self.keys.get("value", 0)))
        yield from self.linear()

    def statements(self) -> Iterator[str]:
        yield f"begin({literal(self.keys['id'])});"
        for name, tensor in self.tensors.items():
            yield f"static const {C_TYPES[tensor['dtype']]} {name}[] = {literal(tensor['data'])};"
        yield from getattr(self, self.op)()


def main(max_rank: str, output: str, *files: str) -> None:
    cases = [Case(json.loads(line)) for file in files for line in Path(file).read_text().splitlines()]
    cases = [case for case in cases if case.rank <= int(max_rank)]
    if not cases:
        sys.exit("there are no cases")
    lines = ['#include "check.h"', "#include <math.h>", "#include <stdio.h>"]
    for number, case in enumerate(cases):
        lines += [f"static void case_{number}(void) {{", *case.statements(), "}"]
    lines += ["int main(void) {", *(f"case_{number}();" for number in range(len(cases)))]
    lines += [f'puts("{len(cases)} cases pass");', "}", ""]
    Path(output).write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
