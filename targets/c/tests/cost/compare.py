"""Holds the C library to the cost of the Rust API, and to linking only what is called.

usage: compare.py LIBRARY EMULATOR..., in the directory of the programs that door.h describes
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# What a call may spend on checking C's pointers, beyond the spread between two builds of a kernel.
CHECK_INSTRUCTIONS = 1500
SPREAD = 1.02
# What the checks, and the options that a Rust caller's constants remove, may add.
FLASH_BYTES = 12 * 1024
# Parts of the names of what a program of i8 convolutions and average pools has no use for.
UNUSED = ["f32", "i16", "gradient", "pad::", "max::", "fmt::", "message"]


class Step(NamedTuple):
    instructions: int
    stack: int
    output: str


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=100).stdout


def steps(emulator: list[str], program: str) -> dict[tuple[str, str], Step]:
    lines = [line.split() for line in output(*emulator, program).splitlines()]
    return {(layer, step): Step(int(count), int(stack), digest) for layer, step, count, stack, digest in lines}


def flash(program: str) -> int:
    text, data = output("arm-none-eabi-size", program).splitlines()[1].split()[:2]
    return int(text) + int(data)


def symbols(file: str) -> set[str]:
    return set(output("arm-none-eabi-nm", "--quiet", "--demangle", "--just-symbols", file).splitlines())


def compare_steps(emulator: list[str]) -> list[str]:
    c, rust = steps(emulator, "c_door"), steps(emulator, "rust_door")
    faults = [] if c and c.keys() == rust.keys() else ["the doors took other steps"]
    print(f"{'':32}{'instructions':>20}{'stack':>14}\n{'':32}{'C':>10}{'Rust':>10}{'C':>7}{'Rust':>7}")
    for (layer, step), ours in c.items():
        theirs = rust[layer, step]
        print(f"{layer:11}{step:21}{ours.instructions:10}{theirs.instructions:10}{ours.stack:7}{theirs.stack:7}")
        runs = step.endswith("forward")
        if ours.output != theirs.output or runs == (ours.output == "0"):
            faults.append(f"{layer} {step}: the output is wrong")
        if runs and ours.instructions > theirs.instructions * SPREAD + CHECK_INSTRUCTIONS:
            faults.append(f"{layer} {step}: C takes too many instructions")
    return faults


def compare_flash() -> list[str]:
    c, rust = (flash(door) - flash("no_door") for door in ("c_door", "rust_door"))
    print(f"{'flash':32}{c:10}{rust:10}")
    return ["C takes too much flash"] if c > rust + FLASH_BYTES else []


def check_symbols(library: str) -> list[str]:
    called = set(re.findall(r"(sw_\w+)\(", Path(__file__).with_name("c_door.c").read_text()))
    linked = symbols("c_door") - symbols("no_door")
    unwanted = {name for name in linked if name.startswith("sw_")} ^ called
    unwanted |= {name for name in linked if any(part in name for part in UNUSED)}
    # The conformance program calls nearly everything, so these names must show there.
    everything = "\n".join(symbols("../conformance"))
    faults = [f"no symbol has `{part}` in its name" for part in UNUSED if part not in everything]
    faults += [f"c_door is wrong to link, or not to link, {name}" for name in sorted(unwanted)]
    return faults + [f"the library can panic: {name}" for name in symbols(library) if "rust_begin_unwind" in name]


if __name__ == "__main__":
    sys.exit("\n".join(compare_steps(sys.argv[2:]) + compare_flash() + check_symbols(sys.argv[1])) or None)
