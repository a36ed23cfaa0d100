"""Times each operation, forward and backward together, beside PyTorch. The worst come first.

The two sides take turns over the whole list, and each case counts with its best round's median.
"""

import argparse
import dataclasses
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from cases import Case, Input, draw

FEWEST_RUNS, MOST_RUNS = 5, 2000


def make_input(given: Input, op: str) -> torch.Tensor:
    if given.whole:
        return torch.randint(int(given.low), int(given.high), given.shape)
    values = torch.empty(given.shape).uniform_(given.low, given.high)
    # Channels-last is PyTorch's best layout for convolution weights too.
    if given.layout == "channels_last" or (given.layout == "weight" and op != "linear"):
        values = values.movedim(1, -1).contiguous().movedim(-1, 1)
    return values.requires_grad_(given.grad)


def peer_seconds(case: Case, function: Callable[..., torch.Tensor], seconds: float) -> float:
    inputs = [make_input(given, case.op) for given in case.inputs.values()]
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    seed = torch.full_like(function(*inputs), 0.5)

    def run() -> float:
        start = time.perf_counter()
        out = function(*inputs)
        if leaves:
            torch.autograd.grad(out, leaves, seed)
        return time.perf_counter() - start

    run()
    times: list[float] = []
    while len(times) < MOST_RUNS and (len(times) < FEWEST_RUNS or seconds > 0):
        times.append(run())
        seconds -= times[-1]
    return statistics.median(times)


def peer_round(cases: list[Case], seconds: float, compiled: bool) -> list[float]:
    times = []
    for case in cases:
        torch.compiler.reset()
        times.append(
            peer_seconds(case, torch.compile(case.peer) if compiled else case.peer, seconds)
        )
    time.sleep(0.5)  # its threads spin for a while
    return times


def our_round(program: str, cases: list[Case], seconds: float) -> tuple[list[float], list[float]]:
    """The machine's two peaks, and each case's time."""
    lines = []
    for case in cases:
        inputs = {name: dataclasses.asdict(given) for name, given in case.inputs.items()}
        line = {"op": case.op, "attrs": case.attrs, "inputs": inputs, "seconds": seconds}
        lines.append(json.dumps(line))
    output = subprocess.check_output([program], input="\n".join(lines), text=True)
    numbers = [float(word) for word in output.split()]
    return numbers[:2], numbers[2:]


def share_of_peak(case: Case, seconds: float, peaks: list[float]) -> str:
    """Winograd can pass 100% of the FMA peak, and data that stays in cache 100% of memory's."""
    values = sum(math.prod(given.shape) for given in case.inputs.values())
    fma = 3 * case.flops / peaks[0]
    memory = 2 * 4 * values / peaks[1]  # at the least, read each input and write its gradient
    return f"{max(fma, memory) / seconds:.0%} of {'FMA' if fma > memory else 'memory'}"


def name_of(case: Case) -> str:
    shapes = " ".join("x".join(map(str, given.shape)) for given in list(case.inputs.values())[:2])
    return f"{case.op} {case.label} | {shapes}"


def report(cases: list[Case], ours: list[float], theirs: list[float], peaks: list[float]) -> None:
    rows = sorted(zip(cases, ours, theirs, strict=True), key=lambda row: row[2] / row[1])
    print("| ratio | operation | inputs | ours, us | PyTorch, us | share of peak |")
    print("|---|---|---|---|---|---|")
    for case, our, their in rows:
        times = f"{1e6 * our:.1f} | {1e6 * their:.1f}"
        print(
            f"| {their / our:.2f} | {name_of(case)} | {times} | {share_of_peak(case, our, peaks)} |"
        )
    ratios = [their / our for _, our, their in rows]
    print(f"\npeaks: {peaks[0] / 1e9:.0f} GFLOP/s, {peaks[1] / 1e9:.0f} GB/s")
    print(
        f"{len(ratios)} cases: geometric mean {statistics.geometric_mean(ratios):.2f}, "
        f"worst {ratios[0]:.2f}, {sum(ratio < 0.9 for ratio in ratios)} under 0.9"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/sweep", help="our side")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each case and round")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--compile", action="store_true", help="try torch.compile too; slow")
    args = parser.parse_args()
    cases = [case for case in draw(args.seed) if re.search(args.only, name_of(case))]
    if not cases:
        parser.error(f"no case matches {args.only}")
    peaks, ours, theirs = [], [], []
    for _ in range(args.rounds):
        our_peaks, our_times = our_round(args.program, cases, args.seconds)
        peaks.append(our_peaks)
        ours.append(our_times)
        theirs += [peer_round(cases, args.seconds, mode) for mode in {False, args.compile}]
    best = [[min(times) for times in zip(*side, strict=True)] for side in (ours, theirs)]
    report(cases, best[0], best[1], [max(values) for values in zip(*peaks, strict=True)])


if __name__ == "__main__":
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ:  # PyTorch is faster when glibc keeps its memory
        keep = {f"MALLOC_{name}_THRESHOLD_": "4000000000" for name in ("MMAP", "TRIM")}
        os.execve(sys.executable, sys.orig_argv, os.environ | keep)
    main()
