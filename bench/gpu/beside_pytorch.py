"""Single kernels, or a StyleGAN with the papers' widths, beside PyTorch on the same device.

`kernels` gives each kernel's bandwidth as a share of that of PyTorch's plain copy, and fails unless
filtered_lrelu is 20 times as fast as PyTorch's chain of operations.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peer"))
import stylegan  # noqa: E402
import stylegan_train  # noqa: E402

LAYER_BATCH, LAYER_CHANNELS, TIMED_STEPS = 16, 128, 16  # as in main.c
LAYOUTS = (torch.contiguous_format, torch.channels_last)
WANTED_SPEEDUP = 20


def seconds_a_call(work: Callable[[], object], calls: int, device: str) -> float:
    times = []
    for count in (2, calls):
        start = time.perf_counter()
        for _ in range(count):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / count)
    return times[-1]


def our_lines(args: argparse.Namespace) -> list[list[str]]:
    options = ("device", "size", "channel_base", "calls")
    flags = [f"--{name.replace('_', '-')}={getattr(args, name)}" for name in options]
    output = subprocess.check_output([args.program, args.what, *flags], text=True)
    return [line.split() for line in output.splitlines()]


def chain_seconds(x: torch.Tensor, args: argparse.Namespace) -> float:
    bias, taps = torch.randn(LAYER_CHANNELS, device=x.device), torch.rand(12, device=x.device)

    def both_passes() -> None:
        y = stylegan.filtered_lrelu(x, bias, taps, taps, 2, 2, (11, 11, 11, 11), clamp=256)
        torch.autograd.grad(y, x, y.detach())

    return seconds_a_call(both_passes, args.calls, args.device)


def kernels(args: argparse.Namespace) -> bool:
    ours = {name: (float(seconds), float(moved)) for name, seconds, moved in our_lines(args)}
    x = torch.randn(LAYER_BATCH, LAYER_CHANNELS, args.size, args.size, device=args.device)
    peak = 2 * x.nbytes / seconds_a_call(x.clone, args.calls, args.device)
    print(f"| kernel | ms | GB/s | share of a copy's {peak / 1e9:.0f} GB/s |\n|---|--:|--:|--:|")
    for name, (seconds, moved) in ours.items():
        rate = moved / seconds
        print(f"| {name} | {1e3 * seconds:.3f} | {rate / 1e9:.0f} | {rate / peak:.0%} |")
    chain = min(
        chain_seconds(x.clone(memory_format=layout).requires_grad_(), args) for layout in LAYOUTS
    )
    speedup = chain / ours["filtered_lrelu"][0]
    print(f"filtered_lrelu: PyTorch takes {1e3 * chain:.3f} ms, {speedup:.1f} times as long")
    return speedup >= WANTED_SPEEDUP


def peer_stylegan(args: argparse.Namespace, layout: torch.memory_format) -> tuple[float, int]:
    """Seconds for a thousand images, and peak bytes on a GPU."""
    mapping_layers = 8 if args.what == "stylegan2" else 2
    config = stylegan.Config(
        args.what, args.size, 3, 0, 512, mapping_layers, args.channel_base, 512, 14, 10
    )
    if args.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    trainer = stylegan_train.Trainer(config, args.device, layout)
    real = torch.randn(stylegan_train.BATCH, 3, args.size, args.size, device=args.device)
    seconds = seconds_a_call(lambda: trainer.step(real), TIMED_STEPS, args.device)
    peak = torch.cuda.max_memory_allocated() if args.device == "cuda" else 0
    return 1000 * seconds / stylegan_train.BATCH, peak


def large_stylegan(args: argparse.Namespace) -> bool:
    seconds, peak = map(float, our_lines(args)[-1])
    print(f"tensor4d: {seconds:.2f} s a thousand images, {peak / 1e9:.2f} GB", flush=True)
    seconds, peak = min(peer_stylegan(args, layout) for layout in LAYOUTS)
    print(f"PyTorch: {seconds:.2f} s a thousand images, {peak / 1e9:.2f} GB")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["kernels", "stylegan2", "stylegan3-t", "stylegan3-r"])
    parser.add_argument("--program", default="build/bin/gpu_bench")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--channel-base", type=int, default=16384)
    parser.add_argument("--calls", type=int, default=50)
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    sys.exit(not (kernels if arguments.what == "kernels" else large_stylegan)(arguments))
