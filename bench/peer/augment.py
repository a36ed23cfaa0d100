"""Adaptive augmentation, for square pictures. No shape depends on the random draws."""

import math

import torch
from stylegan import upfirdn2d
from torch import Tensor

SYM6 = torch.tensor(
    [
        0.015404109327027,
        0.003490712084217,
        -0.117990111148191,
        -0.048311742585633,
        0.491055941926747,
        0.787641141030194,
        0.337929421727622,
        -0.072637522786463,
        -0.021060292512301,
        0.044724901770666,
        0.001767711864243,
        -0.007800708325034,
    ],
    dtype=torch.float64,
) / math.sqrt(2)


def warp(x: Tensor, to_source: Tensor) -> Tensor:
    """to_source [N, 2, 3] takes a position (x, y, 1), in pixels from the centre, to its source."""
    n, c, size, _ = x.shape
    taps, period, centre = SYM6.to(x), 2 * (size - 1), (size - 1) / 2
    # A reflected picture repeats, so one period of it serves every position.
    mirror = size - 1 - (torch.arange(period + 6, device=x.device) % period - (size - 1)).abs()
    fine = upfirdn2d(x[:, :, mirror][:, :, :, mirror], taps, up=2, gain=4)
    at = (torch.arange(2 * size + 10).to(x) - 5.5) / 2 - centre
    grid = torch.stack(
        [*torch.meshgrid(at, at, indexing="xy"), torch.ones(len(at), len(at)).to(x)]
    ).flatten(1)
    place = 2 * (to_source @ grid + centre) - 5.5
    (left, top), (across, down) = (
        (place.floor().long() % (2 * period)).unbind(1),
        (place - place.floor()).unbind(1),
    )

    def row(y: Tensor) -> Tensor:
        index = (y * fine.shape[3] + left)[:, None].expand(-1, c, -1)
        return (
            fine.flatten(2)
            .gather(2, index)
            .lerp(fine.flatten(2).gather(2, index + 1), across[:, None])
        )

    return upfirdn2d(
        row(top).lerp(row(top + 1), down[:, None]).reshape(n, c, len(at), len(at)),
        taps.flip(0),
        down=2,
    )


def random_geometry(n: int, size: int, p: float) -> Tensor:
    def sometimes(value: Tensor, chance: float = p) -> Tensor:
        return value * (torch.rand(n) < chance)

    def undo(
        a: float | Tensor = 1.0,
        b: float | Tensor = 0.0,
        x: float | Tensor = 0.0,
        c: float | Tensor = 0.0,
        d: float | Tensor = 1.0,
        y: float | Tensor = 0.0,
    ) -> Tensor:
        return (
            torch.stack(
                [torch.as_tensor(v).float().expand(n) for v in (a, b, x, c, d, y, 0, 0, 1)], 1
            )
            .reshape(n, 3, 3)
            .inverse()
        )

    def turn(angle: Tensor) -> Tensor:
        return undo(a=angle.cos(), b=-angle.sin(), c=angle.sin(), d=angle.cos())

    def any_turn() -> Tensor:
        return turn(sometimes(math.pi * (2 * torch.rand(n) - 1), 1 - math.sqrt(1 - p)))

    whole, shift = (
        sometimes((size / 8 * (2 * torch.rand(2, n) - 1)).round()),
        sometimes(size / 8 * torch.randn(2, n)),
    )
    scale, stretch = 2 ** sometimes(0.2 * torch.randn(n)), 2 ** sometimes(0.2 * torch.randn(n))
    return (
        undo(a=1 - 2 * sometimes(torch.randint(2, (n,))))
        @ turn(math.pi / 2 * sometimes(torch.randint(4, (n,))))
        @ undo(x=whole[0], y=whole[1])
        @ undo(a=scale, d=scale)
        @ any_turn()
        @ undo(a=stretch, d=1 / stretch)
        @ any_turn()
        @ undo(x=shift[0], y=shift[1])
    )[:, :2]


def augment_gray(x: Tensor, p: float) -> Tensor:
    """Geometry, then the three colour transforms that a gray picture gets."""

    def sometimes(value: Tensor) -> Tensor:
        return (value * (torch.rand(len(x)) < p)).reshape(-1, 1, 1, 1).to(x)

    n = len(x)
    x = warp(x, random_geometry(n, x.shape[2], p).to(x)) + sometimes(0.2 * torch.randn(n))
    return x * 2 ** sometimes(0.5 * torch.randn(n)) * (1 - 2 * sometimes(torch.randint(2, (n,))))
