"""Compares `targets/run bench` on benches/mcu.jsonl with the counts of CMSIS-NN in that list.

compare  runs the benchmark, and prints each layer's ratio and the summary
check    runs it, and fails if a model is over 2% worse than on record, a layer is behind, or memory is over a limit
record   runs it, and rewrites the cores' lines of benches/mcu.tsv
table    prints the recorded summary as Markdown
layers   prints the recorded layers as Markdown
chart    draws the recorded ratios as SVG
"""

import argparse
import json
import math
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

from chart import chart

ROOT = Path(__file__).resolve().parents[2]
LIST, RECORD = ROOT / "benches/mcu.jsonl", ROOT / "benches/mcu.tsv"
LAYERS = {layer["id"]: layer for layer in map(json.loads, LIST.read_text().splitlines())}
CORES = ["m0", "m4", "m55"]
MODELS = {"kws": "Keyword spotting", "vww": "Visual wake words", "resnet8": "ResNet-8"}
GRADIENTS = {"grad_input": "input", "grad_filter": "filter"}
SLACK = 1.02
I8_SCRATCH = 8 * 1024


class Cost(NamedTuple):
    instructions: int
    scratch: int
    packed: int


class Run:
    """What the benchmark printed for one core."""

    def __init__(self, core: str, lines: Iterable[str]) -> None:
        self.core = core
        self.costs = {name: Cost(*map(int, numbers)) for name, *numbers in (line.split("\t") for line in lines)}
        self.ratios = {
            name: layer["cmsis_nn"][core] / self.costs[name].instructions
            for name, layer in LAYERS.items()
            if name in self.costs
        }

    def ratios_in_mean(self) -> dict[str, float]:
        """The M0's floats are left out: both libraries spend their time in the compiler's routines."""
        return {
            name: ratio for name, ratio in self.ratios.items() if (self.core, LAYERS[name]["dtype"]) != ("m0", "f32")
        }

    def totals(self) -> dict[str, tuple[int, int]]:
        """Our instructions and CMSIS-NN's, for each model whose layers all ran."""
        totals = {}
        for model, title in MODELS.items():
            layers = [layer for layer in LAYERS.values() if layer["model"] == model]
            if all(layer["id"] in self.costs for layer in layers):
                ours = sum(self.costs[layer["id"]].instructions * layer["repeat"] for layer in layers)
                totals[title] = ours, sum(layer["cmsis_nn"][self.core] * layer["repeat"] for layer in layers)
        return totals

    def over_forward(self, name: str) -> float:
        """The cost of the pass `<id>/<pass>` over that of its layer's one-call forward pass."""
        return self.costs[name].instructions / self.costs[name.rpartition("/")[0] + "/forward_unpacked"].instructions

    def summary(self) -> dict[str, str]:
        rows = {title: f"{ours:,} ({theirs / ours:.2f}x)" for title, (ours, theirs) in self.totals().items()}
        if ratios := self.ratios_in_mean():
            rows["Geometric mean of the layers"] = f"{geometric_mean(ratios.values()):.2f}x"
        worst = min(self.ratios, key=self.ratios.__getitem__)
        rows["Worst layer"] = f"{self.ratios[worst]:.2f}x (`{worst}`)"
        for gradient, title in GRADIENTS.items():
            if shares := [self.over_forward(name) for name in self.costs if name.endswith(f"/{gradient}")]:
                rows[f"Mean `f32` {title} gradient over one-call forward"] = f"{fmean(shares):.2f}"
        return rows

    def faults(self, on_record: "Run") -> Iterator[str]:
        for title, (ours, _) in self.totals().items():
            if ours > SLACK * (recorded := on_record.totals()[title][0]):
                yield f"{title} takes {ours:,} instructions, {ours / recorded - 1:.1%} more than on record"
        for name, ratio in self.ratios.items():
            layer, cost = LAYERS[name], self.costs[name]
            if ratio < 1:
                yield f"{name} is behind CMSIS-NN: {ratio:.3f}x"
            if layer["dtype"] == "i8" and cost.scratch > I8_SCRATCH:
                yield f"{name} takes {cost.scratch} bytes of scratch, over {I8_SCRATCH}"
            if "filter" in layer and cost.packed > (limit := packed_limit(layer)):
                yield f"{name} takes {cost.packed} packed bytes, over {limit}"


def packed_limit(layer: dict) -> int:
    filter_bytes = math.prod(layer["filter"]) * (4 if layer["dtype"] == "f32" else 1)
    return filter_bytes * 11 // 10 + 16 * layer["filter"][layer["filter_layout"].index("o")] + 256


def measure(core: str, part: str = "") -> Run:
    bench = subprocess.run([ROOT / "targets/run", "bench", core, LIST, part], stdout=subprocess.PIPE, text=True)
    if bench.returncode != 0:
        sys.exit(f"the benchmark failed on {core}")
    return Run(core, bench.stdout.splitlines())


def recorded(core: str) -> Run:
    lines = RECORD.read_text().splitlines() if RECORD.exists() else []
    return Run(core, (line.removeprefix(f"{core}\t") for line in lines if line.startswith(f"{core}\t")))


def record(fresh: dict[str, Run]) -> None:
    runs = (fresh.get(core) or recorded(core) for core in CORES)
    rows = ([run.core, name, *map(str, cost)] for run in runs for name, cost in run.costs.items())
    RECORD.write_text("".join("\t".join(row) + "\n" for row in rows))


def compare(run: Run) -> None:
    print(f"{run.core:38}{'instructions':>13}{'CMSIS-NN':>13}{'ratio':>8}{'scratch':>9}{'packed':>8}")
    for name, cost in run.costs.items():
        if name in LAYERS:
            against = f"{LAYERS[name]['cmsis_nn'][run.core]:13,}{run.ratios[name]:7.2f}x"
        else:
            against = f"{run.over_forward(name):.2f} of one call"
        print(f"{name:38}{cost.instructions:13,}{against:>21}{cost.scratch:9}{cost.packed:8}")
    for title, figure in run.summary().items():
        print(f"{title}: {figure}")


def markdown(corner: str, columns: dict[str, dict[str, str]]) -> str:
    titles = dict.fromkeys(title for column in columns.values() for title in column)
    rows = [[corner, *columns], ["---", *["--:"] * len(columns)]]
    rows += ([title, *(column.get(title, "") for column in columns.values())] for title in titles)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def layer_cells(run: Run) -> dict[str, str]:
    return {f"`{name}`": f"{run.costs[name].instructions:,} ({ratio:.2f}x)" for name, ratio in run.ratios.items()}


def families(runs: list[Run]) -> dict[str, list[float]]:
    ratios = defaultdict(list)
    for run in runs:
        for name, ratio in run.ratios_in_mean().items():
            ratios[f"{run.core.upper()} {name.partition('/')[0]}"].append(ratio)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["compare", "check", "record", "table", "layers", "chart"])
    parser.add_argument("core", nargs="?", choices=CORES, help="all three by default")
    parser.add_argument("part", nargs="?", default="", help="of the ids that `compare` runs")
    arguments = parser.parse_args()
    command, cores = arguments.command, [arguments.core] if arguments.core else CORES
    if arguments.part and command != "compare":
        parser.error("only `compare` takes a part of an id")

    runs = [recorded(core) for core in cores]
    if command == "compare":
        for core in cores:
            compare(measure(core, arguments.part))
    elif command == "record":
        record({core: measure(core) for core in cores})
    elif missing := [run.core for run in runs if run.ratios.keys() != LAYERS.keys()]:
        sys.exit(f"{RECORD.name} lacks layers of {', '.join(missing)}: run `record`")
    elif command == "check":
        faults = [f"{run.core}: {fault}" for run in runs for fault in measure(run.core).faults(run)]
        sys.exit("\n".join(faults) or None)
    elif command == "chart":
        print(chart(families(runs), "CMSIS-NN's emulated instructions over ours: each layer, and the geometric mean"))
    else:
        cells = Run.summary if command == "table" else layer_cells
        print(markdown("Instructions (CMSIS-NN's over ours)", {run.core.upper(): cells(run) for run in runs}))


if __name__ == "__main__":
    main()
