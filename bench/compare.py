"""Times tensor4d and PyTorch in turn, and prints a Markdown table.

Each figure is the median over the rounds. Memory is the process's peak resident size, and PyTorch's
covers all the modes that it tried. A ratio above 1 is in tensor4d's favour.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CLASSIFIERS = ["mnist_cnn", "lenet", "resnet9", "mobile", "resnet18", "unet", "vocoder"]
TASKS = [
    "open_idx",
    "open_photos",
    "save",
    "load",
    "evaluate",
    "predict",
    "generate",
    "project",
    "augmented",
]
# PyTorch is faster when glibc keeps freed memory.
KEEP_MEMORY = {f"MALLOC_{name}_THRESHOLD_": "4000000000" for name in ("MMAP", "TRIM")}
COLUMNS = ["tensor4d ms", "PyTorch ms", "speed ratio", "tensor4d MB", "PyTorch MB", "memory ratio"]


class Result(NamedTuple):
    ms: float
    megabytes: float


def measure(command: list[str], variables: dict[str, str]) -> Result:
    """Runs a program whose last line is `WORKLOAD MS`."""
    environment = os.environ | variables
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"compare.py: `{shlex.join(command)}` failed")
    return Result(float(output.split()[-1]), usage.ru_maxrss * 1024 / 1e6)


def median(results: list[Result]) -> Result:
    return Result(*(statistics.median(column) for column in zip(*results, strict=True)))


def compare(workload: str, args: argparse.Namespace) -> tuple[Result, Result]:
    is_classifier = workload in CLASSIFIERS
    shared = [workload, "--device", args.device, *["--bf16"] * (args.bf16 and is_classifier)]
    our_command = [args.bench, "step", *shared]
    peer_command = [args.python, str(HERE / "peer/step_time.py"), *shared]
    peer_command += ["--compile"] * (args.compile and is_classifier)
    if workload in TASKS:
        script = [args.python, str(HERE / "peer/tasks.py")]
        subprocess.run([*script, "prepare", args.folder], check=True)
        our_command += ["--folder", args.folder]
        peer_command = [*script, workload, args.folder]
    ours, peers = [], []
    for number in range(1, args.rounds + 1):
        ours.append(measure(our_command, {}))
        peers.append(measure(peer_command, KEEP_MEMORY))
        print(f"{workload}, round {number}: {ours[-1].ms} and {peers[-1].ms} ms", file=sys.stderr)
    return median(ours), median(peers)


def row(workload: str, ours: Result, peer: Result) -> str:
    times = f"{ours.ms:.2f} | {peer.ms:.2f} | {peer.ms / ours.ms:.2f}"
    sizes = f"{ours.megabytes:.0f} | {peer.megabytes:.0f} | {peer.megabytes / ours.megabytes:.1f}"
    return f"| {workload} | {times} | {sizes} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=CLASSIFIERS, help="or `tasks`")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--bench", default=str(HERE.parent / "build/bin/bench"), help="our program")
    parser.add_argument(
        "--folder", default=str(HERE.parent / "build/tasks"), help="for tasks' files"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--bf16", action="store_true", help="classifiers: mixed precision")
    parser.add_argument("--compile", action="store_true", help="classifiers: try torch.compile too")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    lines = [f"| workload | {' | '.join(COLUMNS)} |", "|---|" + "--:|" * len(COLUMNS)]
    try:
        for workload in TASKS if args.workloads == ["tasks"] else args.workloads:
            lines.append(row(workload, *compare(workload, args)))
    except OSError as error:
        sys.exit(f"compare.py: {error}")
    finally:  # a late failure keeps the rows that took minutes to get
        if len(lines) > 2:
            print("\n".join(lines))


if __name__ == "__main__":
    main()
