"""Trains the small preset: stylegan_train.py ARCH IDX_FOLDER KIMG OUT_FOLDER [--ada]"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import augment
import cnn
import score_images
import stylegan as net
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor

BATCH, RATE, R1_GAMMA, ADA_IMAGES = 16, 0.005, 1.0, 50_000  # the small preset
R1_EVERY, PATH_EVERY, ADA_EVERY = 16, 4, 4


def lazy_adam(params: net.Params, lr: float, every: int) -> torch.optim.Optimizer:
    """Adam slowed to allow for one extra regularization step in `every`."""
    ratio = every / (every + 1) if every else 1
    return torch.optim.Adam(
        net.trainable(params).values(), lr * ratio, betas=(0.0, 0.99**ratio), fused=True
    )


def r1_penalty(
    d: net.Params,
    cfg: net.Config,
    images: Tensor,
    labels: Tensor | None = None,
    seen: Callable[[Tensor], Tensor] = lambda x: x,
) -> Tensor:
    (slope,) = torch.autograd.grad(
        net.discriminator(d, cfg, seen(images), labels).sum(), images, create_graph=True
    )
    return slope.square().sum((1, 2, 3)).mean()


def path_lengths(images: Tensor, ws: Tensor, direction: Tensor) -> Tensor:
    (slope,) = torch.autograd.grad(
        (images * direction).sum() / images.shape[2], ws, create_graph=True
    )
    return slope.square().sum(2).mean(1).sqrt()


class Trainer:
    def __init__(
        self,
        cfg: net.Config,
        device: str = "cpu",
        layout: torch.memory_format = torch.contiguous_format,
        ada: bool = False,
    ) -> None:
        def placed(params: net.Params) -> net.Params:
            return {
                k: v.to(device, memory_format=layout) if v.ndim == 4 else v.to(device)
                for k, v in params.items()
            }

        self.cfg, self.device, self.steps, self.path_mean = cfg, device, 0, 0.0
        self.second, self.ada, self.p, self.signs = cfg.arch == "stylegan2", ada, 0.0, 0.0
        self.g, self.d = placed(net.new_generator(cfg)), placed(net.new_discriminator(cfg))
        self.g_ema = {k: v.clone() for k, v in self.g.items()}
        self.g_optimizer = lazy_adam(self.g, RATE, PATH_EVERY if self.second else 0)
        self.d_optimizer = lazy_adam(self.d, RATE, R1_EVERY)

    def styles(self, n: int) -> Tensor:
        count = net.style_count(self.cfg)
        w, other = net.mapping(self.g, torch.randn(2 * n, self.cfg.latent, device=self.device))[
            :, None
        ].chunk(2)
        cut = int(torch.randint(1, count, ())) if self.second and torch.rand(()) < 0.9 else count
        return torch.cat([w.expand(-1, cut, -1), other.expand(-1, count - cut, -1)], 1)

    def seen(self, images: Tensor) -> Tensor:
        return augment.augment_gray(images, self.p) if self.p else images

    def only_train(self, chosen: net.Params) -> None:
        for params in (self.g, self.d):
            for tensor in net.trainable(params).values():
                tensor.requires_grad_(params is chosen)

    @staticmethod
    def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def step(self, real: Tensor) -> None:
        g, d, cfg = self.g, self.d, self.cfg
        self.only_train(g)
        fake = net.synthesis(g, cfg, self.styles(BATCH), True)
        self.descend(
            self.g_optimizer, F.softplus(-net.discriminator(d, cfg, self.seen(fake))).mean()
        )
        if self.second and self.steps % PATH_EVERY == 0:
            ws = self.styles(BATCH // 2)
            fake = net.synthesis(g, cfg, ws, True)
            lengths = path_lengths(fake, ws, torch.randn_like(fake))
            self.path_mean += 0.01 * (lengths.mean().detach() - self.path_mean)
            self.descend(
                self.g_optimizer, 2 * PATH_EVERY * (lengths - self.path_mean).square().mean()
            )

        self.only_train(d)
        ws = self.styles(BATCH)
        g["mapping.w_avg"].lerp_(ws[:, 0].mean(0), 1 - 0.998)
        fake = net.synthesis(g, cfg, ws, True, magnitude_beta=0.5 ** (BATCH / 20e3))
        on_fake, on_real = (
            net.discriminator(d, cfg, self.seen(fake)),
            net.discriminator(d, cfg, self.seen(real)),
        )
        self.descend(self.d_optimizer, (F.softplus(on_fake) + F.softplus(-on_real)).mean())
        if self.steps % R1_EVERY == 0:
            self.descend(
                self.d_optimizer,
                R1_EVERY
                * R1_GAMMA
                / 2
                * r1_penalty(d, cfg, real.detach().requires_grad_(), seen=self.seen),
            )

        self.steps += 1
        if self.ada:
            self.adapt(on_real.detach())
        half_life = min(10_000 * BATCH / 32, 0.05 * self.steps * BATCH)
        for name, tensor in g.items():
            self.g_ema[name].lerp_(
                tensor, 1.0 if name.endswith(net.BUFFERS) else 1 - 0.5 ** (BATCH / half_life)
            )

    def adapt(self, on_real: Tensor) -> None:
        self.signs += float(on_real.sign().mean()) / ADA_EVERY
        if self.steps % ADA_EVERY == 0:
            change = ADA_EVERY * BATCH / ADA_IMAGES * (1 if self.signs > 0.6 else -1)
            self.p, self.signs = min(max(self.p + change, 0.0), 1.0), 0.0

    def sample(self, n: int) -> Tensor:
        """n images of the averaged generator, in [0, 1]."""
        ws = net.mapping(self.g_ema, torch.randn(n, self.cfg.latent))[:, None].expand(
            -1, net.style_count(self.cfg), -1
        )
        return (
            torch.cat([net.synthesis(self.g_ema, self.cfg, part, True) for part in ws.split(50)])
            / 2
            + 0.5
        ).clamp(0, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in dict(arch=str, folder=str, kimg=int, out=Path).items():
        parser.add_argument(name, type=kind)
    parser.add_argument("--ada", action="store_true", help="adaptive augmentation")
    parser.add_argument("--pictures", type=int, help="train on the first N only")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    data = F.pad(cnn.read_idx(args.folder, "train")[0][: args.pictures], (2, 2, 2, 2)) * 2 - 1
    trainer, start = Trainer(net.Config(args.arch), ada=args.ada), time.time()
    for done in range(10, args.kimg + 1, 10):
        while trainer.steps * BATCH < done * 1000:
            trainer.step(data[torch.randint(len(data), (BATCH,))])
        images = trainer.sample(2000)
        grid = images[:128].reshape(8, 16, 32, 32).permute(0, 2, 1, 3).reshape(256, 512)
        Image.fromarray((grid * 255).round().byte().numpy()).save(
            args.out / f"{args.arch}-{done}.png"
        )
        save_file(trainer.g_ema, args.out / f"{args.arch}.safetensors")
        distance = score_images.distance(images, args.folder)
        print(
            f"{args.arch} {done} kimg: distance {distance:.2f}, p {trainer.p:.2f}, "
            f"{time.time() - start:.0f} s",
            flush=True,
        )
