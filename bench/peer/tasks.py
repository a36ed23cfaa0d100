"""Milliseconds of what users wait for besides training steps: tasks.py TASK FOLDER

The task `prepare` fills FOLDER/photos, which both sides read. Models try both layouts.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cnn
import numpy as np
import stylegan
import stylegan_train
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file

FASHION = "/usr/share/datasets/fashion-mnist"
Work = Callable[[], object]


def prepare(folder: Path) -> None:
    """Smooth colour with fine grain, which compresses about as a photo does."""
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(64):
        coarse = Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8))
        pixels = np.asarray(coarse.resize((1024, 768))) + random.normal(0, 5, (768, 1024, 1))
        photo = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        photo.save(folder / f"photos/{number}.jpg", quality=90)


def open_photos(folder: Path) -> object:
    def decode(path: Path) -> np.ndarray:
        return np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (224, 224)))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return np.stack(list(pool.map(decode, sorted((folder / "photos").iterdir()))))


def save(net: torch.nn.Module, path: Path) -> None:
    """As durable as ours."""
    save_file({name: value.contiguous() for name, value in net.state_dict().items()}, path)
    with path.open("rb") as file:
        os.fsync(file.fileno())


def classifier_work(task: str, folder: Path, layout: torch.memory_format) -> Work:
    net = cnn.MODELS["mnist_cnn" if task == "evaluate" else "resnet18"][1]()
    net = net.to(memory_format=layout).eval().requires_grad_(False)
    path = folder / "pytorch.safetensors"
    if task in ("save", "load"):
        save(net, path)
        if task == "save":
            return lambda: save(net, path)
        return lambda: net.load_state_dict(load_file(path))
    if task == "evaluate":
        x, y = cnn.read_idx(FASHION, "t10k")
        return lambda: (torch.cat([net(part).argmax(1) for part in x.split(100)]) == y).sum()
    picture = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)
    return lambda: net(picture)


def stylegan_work(task: str, layout: torch.memory_format) -> Work:
    config = stylegan.Config("stylegan2")
    trainer = stylegan_train.Trainer(config, "cpu", layout)
    z, real = torch.randn(64, config.latent), torch.randn(stylegan_train.BATCH, 1, 32, 32)
    w = z[:1].clone().requires_grad_()
    adam = torch.optim.Adam([w], 1e-2, fused=True)

    def render(ws: torch.Tensor) -> torch.Tensor:
        ws = ws[:, None].expand(-1, stylegan.style_count(config), -1)
        return stylegan.synthesis(trainer.g_ema, config, ws)

    def project() -> None:
        adam.zero_grad()
        render(w).square().mean().backward()
        adam.step()

    def sixteen_steps() -> None:
        for _ in range(16):
            trainer.step(real)

    if task == "augmented":
        trainer.p = 0.5
        return sixteen_steps
    return project if task == "project" else lambda: render(stylegan.mapping(trainer.g_ema, z))


def median_ms(work: Work) -> float:
    work()
    times: list[float] = []
    while sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def task_ms(task: str, folder: Path) -> float:
    layouts = (torch.contiguous_format, torch.channels_last)
    if task == "open_idx":
        return median_ms(lambda: [cnn.read_idx(FASHION, part) for part in ("train", "t10k")])
    if task == "open_photos":
        return median_ms(lambda: open_photos(folder))
    if task in ("generate", "project", "augmented"):
        steps = 16 if task == "augmented" else 1
        return min(median_ms(stylegan_work(task, layout)) for layout in layouts) / steps
    return min(median_ms(classifier_work(task, folder, layout)) for layout in layouts)


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare(Path(sys.argv[2]))
    else:
        print(sys.argv[1], f"{task_ms(sys.argv[1], Path(sys.argv[2])):.3f}")
