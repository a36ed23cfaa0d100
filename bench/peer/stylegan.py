"""StyleGAN2 and StyleGAN3 as plain functions over a dict of named tensors.

Tensor names are those of published checkpoints.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.signal
import scipy.special
import torch
import torch.nn.functional as F
from torch import Tensor

Params = dict[str, Tensor]

ROOT2 = math.sqrt(2)
CLAMP = 256.0


@dataclass
class Config:
    """The defaults are the `small` preset."""

    arch: str = "stylegan2"  # stylegan2, stylegan3-t or stylegan3-r
    size: int = 32
    channels: int = 1
    classes: int = 0
    latent: int = 128
    mapping_layers: int = 2
    channel_base: int = 1024
    channel_max: int = 64
    layers: int = 6  # StyleGAN3 only
    margin: int = 4  # StyleGAN3 only


# ---- operators


def per_channel(v: Tensor) -> Tensor:
    return v.reshape(-1, 1, 1) if v.ndim == 1 else v[:, :, None, None]


def upfirdn2d(
    x: Tensor,
    taps: Tensor,
    up: int = 1,
    down: int = 1,
    pad: tuple[int, ...] = (0, 0, 0, 0),
    gain: float = 1.0,
) -> Tensor:
    """Zero-stuff by `up`, pad (left, right, top, bottom), convolve, keep every `down`-th."""
    c = x.shape[1]
    passes = [taps] if taps.ndim == 2 else [taps[None, :], taps[:, None]]
    for i, k in enumerate(passes):
        on_x, on_y = len(passes) == 1 or i == 0, len(passes) == 1 or i == 1
        k = (k * (gain if i == 0 else 1.0)).to(x.dtype).expand(c, 1, -1, -1).contiguous()
        left, right, top, bottom = (
            p * on for p, on in zip(pad, (on_x, on_x, on_y, on_y), strict=True)
        )
        uy, ux, dy, dx = up**on_y, up**on_x, down**on_y, down**on_x
        kh, kw = k.shape[2:]
        if up == 1:
            x = F.conv2d(
                F.pad(x, (left, right, top, bottom)), k.flip(2, 3), stride=(dy, dx), groups=c
            )
        else:
            x = F.conv_transpose2d(x, k, stride=(uy, ux), groups=c)
            x = F.pad(x, (left - kw + 1, right - kw + ux, top - kh + 1, bottom - kh + uy))[
                :, :, ::dy, ::dx
            ]
    return x


def bias_act(
    x: Tensor,
    b: Tensor | None = None,
    slope: float = 1.0,
    gain: float = 1.0,
    clamp: float | None = None,
) -> Tensor:
    if b is not None:
        x = x + b.reshape([-1] + [1] * (x.ndim - 2))
    if slope != 1:
        x = F.leaky_relu(x, slope)
    if gain != 1:
        x = x * gain
    return x if clamp is None else x.clamp(-clamp, clamp)


def filtered_lrelu(
    x: Tensor,
    b: Tensor,
    up_taps: Tensor,
    down_taps: Tensor,
    up: int,
    down: int,
    pad: tuple[int, ...],
    gain: float = ROOT2,
    slope: float = 0.2,
    clamp: float | None = None,
) -> Tensor:
    x = upfirdn2d(bias_act(x, b), up_taps, up=up, pad=pad, gain=up * up)
    return upfirdn2d(bias_act(x, None, slope, gain, clamp), down_taps, down=down)


def demodulation(w: Tensor, s: Tensor, eps: float = 1e-8) -> Tensor:
    return (s.square() @ w.square().sum((2, 3)).T + eps).rsqrt()


def modulated_conv2d(
    x: Tensor, w: Tensor, s: Tensor, padding: int = 0, demodulate: bool = True, eps: float = 1e-8
) -> Tensor:
    y = F.conv2d(x * per_channel(s), w, padding=padding)
    return y * per_channel(demodulation(w, s, eps)) if demodulate else y


def minibatch_stddev(x: Tensor, group: int = 4) -> Tensor:
    """Appends one channel. Sample i is grouped with i + n/group, i + 2n/group, ..."""
    n, _, h, w = x.shape
    group = min(group, n)
    spread = (x.reshape(group, n // group, -1).var(0, correction=0) + 1e-8).sqrt().mean(1)
    return torch.cat([x, spread.repeat(group).reshape(n, 1, 1, 1).expand(n, 1, h, w)], 1)


def dense(p: Params, name: str, x: Tensor, lr: float = 1.0, act: bool = False) -> Tensor:
    w = p[name + ".weight"]
    y = F.linear(x, w * (lr / math.sqrt(w.shape[1])), p[name + ".bias"] * lr)
    return bias_act(y, None, 0.2, ROOT2) if act else y


def unit_rms(x: Tensor, dims: tuple[int, ...] = (1,), eps: float = 1e-8) -> Tensor:
    return x * (x.square().mean(dims, keepdim=True) + eps).rsqrt()


def blur_taps(like: Tensor) -> Tensor:
    t = like.new_tensor([1, 3, 3, 1]) / 8
    return t.outer(t)


def mapping(p: Params, z: Tensor | None, labels: Tensor | None = None) -> Tensor:
    """z and/or one-hot labels to w. The generator uses both; the discriminator labels alone."""
    parts = [] if z is None else [unit_rms(z)]
    if "mapping.embed.weight" in p:
        parts.append(unit_rms(dense(p, "mapping.embed", labels)))
    x, i = torch.cat(parts, 1), 0
    while f"mapping.fc{i}.weight" in p:
        x, i = dense(p, f"mapping.fc{i}", x, lr=0.01, act=True), i + 1
    return x


def pyramid(cfg: Config) -> dict[int, int]:
    """{resolution: channels} from 4 up to the image size."""
    return {
        r: min(cfg.channel_base // r, cfg.channel_max)
        for r in (4 << i for i in range(int(math.log2(cfg.size)) - 1))
    }


def style_count(cfg: Config) -> int:
    return 2 * len(pyramid(cfg)) if cfg.arch == "stylegan2" else cfg.layers + 2


# ---- StyleGAN2 generator


def synthesis2(p: Params, cfg: Config, ws: Tensor, random_noise: bool) -> Tensor:
    blur = blur_taps(ws)

    def styled(name: str, x: Tensor, w: Tensor, upsample: bool) -> Tensor:
        weight, s = p[name + ".weight"], dense(p, name + ".affine", w)
        if upsample:
            x = F.conv_transpose2d(x * per_channel(s), weight.transpose(0, 1), stride=2)
            x = upfirdn2d(x, blur, pad=(1, 1, 1, 1), gain=4) * per_channel(demodulation(weight, s))
        else:
            x = modulated_conv2d(x, weight, s, padding=1)
        noise = torch.randn_like(x[:, :1]) if random_noise else p[name + ".noise_const"]
        return bias_act(
            x + noise * p[name + ".noise_strength"], p[name + ".bias"], 0.2, ROOT2, CLAMP
        )

    x, image = p["synthesis.b4.const"].expand(len(ws), -1, -1, -1), None
    for level, r in enumerate(pyramid(cfg)):
        block = f"synthesis.b{r}"
        if level:
            x = styled(block + ".conv0", x, ws[:, 2 * level - 1], True)
        x = styled(block + ".conv1", x, ws[:, 2 * level], False)
        s = dense(p, block + ".torgb.affine", ws[:, 2 * level + 1]) / math.sqrt(x.shape[1])
        rgb = bias_act(
            modulated_conv2d(x, p[block + ".torgb.weight"], s, demodulate=False),
            p[block + ".torgb.bias"],
            clamp=CLAMP,
        )
        image = (
            rgb if image is None else rgb + upfirdn2d(image, blur, up=2, pad=(2, 1, 2, 1), gain=4)
        )
    return image


# ---- StyleGAN3 generator


@dataclass
class Band:
    """The signal that one StyleGAN3 layer puts out."""

    cutoff: float
    half_width: float
    rate: int
    size: int
    channels: int


def bands(cfg: Config) -> list[Band]:
    widen = 2 if cfg.arch == "stylegan3-r" else 1
    result = []
    for i in range(cfg.layers + 1):
        t = min(i / (cfg.layers - 2), 1)
        cutoff = 2 * (cfg.size / 4) ** t
        stop = 2**2.1 * (cfg.size / 2 * 2**0.3 / 2**2.1) ** t
        rate = 2 ** math.ceil(math.log2(min(2 * stop, cfg.size)))
        width = round(min(widen * cfg.channel_base / 2 / cutoff, widen * cfg.channel_max))
        result.append(
            Band(
                cutoff,
                max(stop, rate / 2) - cutoff,
                rate,
                cfg.size if i >= cfg.layers - 1 else rate + 2 * cfg.margin,
                cfg.channels if i == cfg.layers else width,
            )
        )
    return result


def lowpass(count: int, band: Band, rate: int, radial: bool = False) -> Tensor:
    """Kaiser-windowed sinc (1D) or jinc (2D) with unit sum."""
    window = np.kaiser(
        count,
        scipy.signal.kaiser_beta(2.285 * (count - 1) * np.pi * 4 * band.half_width / rate + 7.95),
    )
    t = (np.arange(count) - (count - 1) / 2) / rate
    if radial:
        r = np.pi * np.hypot(t[:, None], t[None, :])
        taps = scipy.special.j1(2 * band.cutoff * r) / r * np.outer(window, window)
    else:
        taps = np.sinc(2 * band.cutoff * t) * window
    return torch.tensor(taps / taps.sum(), dtype=torch.float32)


def layers3(cfg: Config) -> Iterator[tuple[str, Band, Band, int, int, int]]:
    """(name, input band, output band, kernel size, up, down) of each layer; the last is to-RGB."""
    bs = bands(cfg)
    for i, out in enumerate(bs):
        src, last = bs[max(i - 1, 0)], i == cfg.layers
        rate = max(src.rate, out.rate) * (1 if last else 2)
        kernel = 1 if last or cfg.arch == "stylegan3-r" else 3
        yield (
            f"synthesis.L{i}_{out.size}_{out.channels}",
            src,
            out,
            kernel,
            rate // src.rate,
            rate // out.rate,
        )


def fourier_features(p: Params, band: Band, w: Tensor) -> Tensor:
    pose = dense(p, "synthesis.input.affine", w)
    c, s, tx, ty = (pose / pose[:, :2].norm(dim=1, keepdim=True)).unbind(1)
    to_plane = torch.stack([c, -s, s * ty - c * tx, s, c, -s * tx - c * ty], 1).reshape(-1, 2, 3)
    waves = (
        p["synthesis.input.freqs"] @ to_plane @ p["synthesis.input.transform"]
    )  # [n, channel, (fx, fy, phase)]
    amplitude = (
        1 - (waves[..., :2].norm(dim=2) - band.cutoff) / (band.rate / 2 - band.cutoff)
    ).clamp(0, 1)
    at = (torch.arange(band.size, dtype=w.dtype, device=w.device) + 0.5 - band.size / 2) / band.rate
    turns = (
        per_channel(waves[..., 0]) * at
        + per_channel(waves[..., 1]) * at[:, None]
        + per_channel(waves[..., 2] + p["synthesis.input.phases"])
    )
    mix = p["synthesis.input.weight"] / math.sqrt(band.channels)
    return F.conv2d(torch.sin(2 * math.pi * turns) * per_channel(amplitude), mix[:, :, None, None])


def synthesis3(p: Params, cfg: Config, ws: Tensor, magnitude_beta: float | None) -> Tensor:
    x = fourier_features(p, bands(cfg)[0], ws[:, 0])
    for i, (name, src, out, kernel, up, down) in enumerate(layers3(cfg)):
        magnitude = p[name + ".magnitude_ema"]
        if magnitude_beta:
            magnitude.lerp_(x.detach().square().mean(), 1 - magnitude_beta)
        weight, s, gain = (
            p[name + ".weight"],
            dense(p, name + ".affine", ws[:, i + 1]),
            magnitude.rsqrt(),
        )
        if i == cfg.layers:
            x = modulated_conv2d(x, weight, s * gain / math.sqrt(src.channels), demodulate=False)
            return bias_act(x, p[name + ".bias"], clamp=CLAMP) / 4
        weight, s = unit_rms(weight, (1, 2, 3), 0), unit_rms(s, (0, 1), 0)
        x = F.conv2d(x * per_channel(s * gain), weight, padding=kernel - 1) * per_channel(
            demodulation(weight, s)
        )
        total = (out.size - 1) * down + 1 - x.shape[2] * up + 6 * (up + down) - 2
        before = (total + up) // 2
        x = filtered_lrelu(
            x,
            p[name + ".bias"],
            p[name + ".up_filter"],
            p[name + ".down_filter"],
            up,
            down,
            (before, total - before) * 2,
            clamp=CLAMP,
        )


def synthesis(
    p: Params,
    cfg: Config,
    ws: Tensor,
    random_noise: bool = False,
    magnitude_beta: float | None = None,
) -> Tensor:
    if cfg.arch == "stylegan2":
        return synthesis2(p, cfg, ws, random_noise)
    return synthesis3(p, cfg, ws, magnitude_beta)


# ---- discriminator (the same for all three)


def discriminator(p: Params, cfg: Config, image: Tensor, labels: Tensor | None = None) -> Tensor:
    blur = blur_taps(image)

    def conv(name: str, x: Tensor, **options: Any) -> Tensor:
        w = p[name + ".weight"]
        return F.conv2d(x, w / math.sqrt(w[0].numel()), **options)

    def activated(name: str, x: Tensor, gain: float = 1.0, **options: Any) -> Tensor:
        return bias_act(
            conv(name, x, **options), p[name + ".bias"], 0.2, ROOT2 * gain, CLAMP * gain
        )

    x = activated(f"b{cfg.size}.fromrgb", image)
    for r in reversed(list(pyramid(cfg))[1:]):
        skip = conv(f"b{r}.skip", upfirdn2d(x, blur, down=2, pad=(1, 1, 1, 1))) / ROOT2
        x = activated(f"b{r}.conv0", x, padding=1)
        x = skip + activated(
            f"b{r}.conv1", upfirdn2d(x, blur, pad=(2, 2, 2, 2)), 1 / ROOT2, stride=2
        )
    x = activated("b4.conv", minibatch_stddev(x), padding=1)
    x = dense(p, "b4.out", dense(p, "b4.fc", x.flatten(1), act=True))
    if cfg.classes:
        x = (x * mapping(p, None, labels)).sum(1, keepdim=True) / math.sqrt(x.shape[1])
    return x


# ---- initial values

BUFFERS = (
    "w_avg",
    "noise_const",
    "magnitude_ema",
    "up_filter",
    "down_filter",
    "freqs",
    "phases",
    "transform",
)


def trainable(p: Params) -> Params:
    return {k: v for k, v in p.items() if not k.endswith(BUFFERS)}


def add_layer(p: Params, name: str, *shape: int, bias: float | None = 0.0, lr: float = 1.0) -> None:
    p[name + ".weight"] = torch.randn(shape) / lr
    if bias is not None:
        p[name + ".bias"] = torch.full(shape[:1], bias)


def add_mapping(p: Params, z: int, classes: int, width: int, depth: int) -> None:
    if classes:
        add_layer(p, "mapping.embed", width, classes)
    for i in range(depth):
        add_layer(
            p, f"mapping.fc{i}", width, width if i else z + (width if classes else 0), lr=0.01
        )


def new_generator(cfg: Config) -> Params:
    p = {"mapping.w_avg": torch.zeros(cfg.latent)}
    add_mapping(p, cfg.latent, cfg.classes, cfg.latent, cfg.mapping_layers)

    def add_styled(name: str, c_out: int, c_in: int, kernel: int) -> None:
        add_layer(p, name, c_out, c_in, kernel, kernel)
        add_layer(p, name + ".affine", c_in, cfg.latent, bias=1.0)

    if cfg.arch == "stylegan2":
        widths = pyramid(cfg)
        p["synthesis.b4.const"] = torch.randn(widths[4], 4, 4)
        for r, c in widths.items():
            for conv, c_in in ([("conv0", widths[r // 2])] if r > 4 else []) + [("conv1", c)]:
                name = f"synthesis.b{r}.{conv}"
                add_styled(name, c, c_in, 3)
                p[name + ".noise_const"], p[name + ".noise_strength"] = (
                    torch.randn(r, r),
                    torch.zeros(()),
                )
            add_styled(f"synthesis.b{r}.torgb", cfg.channels, c, 1)
        return p

    first = bands(cfg)[0]
    angle, radius = (
        2 * math.pi * torch.rand(first.channels),
        first.cutoff * torch.rand(first.channels).sqrt(),
    )
    p["synthesis.input.freqs"] = torch.stack([radius * angle.cos(), radius * angle.sin()], 1)
    p["synthesis.input.phases"] = torch.rand(first.channels) - 0.5
    p["synthesis.input.transform"] = torch.eye(3)
    p["synthesis.input.affine.weight"] = torch.zeros(4, cfg.latent)
    p["synthesis.input.affine.bias"] = torch.tensor([1.0, 0, 0, 0])
    add_layer(p, "synthesis.input", first.channels, first.channels, bias=None)
    for i, (name, src, out, kernel, up, down) in enumerate(layers3(cfg)):
        add_styled(name, out.channels, src.channels, kernel)
        p[name + ".magnitude_ema"] = torch.ones(())
        if i < cfg.layers:
            p[name + ".up_filter"] = lowpass(6 * up, src, src.rate * up)
            p[name + ".down_filter"] = lowpass(
                6 * down, out, out.rate * down, cfg.arch == "stylegan3-r" and i < cfg.layers - 2
            )
    return p


def new_discriminator(cfg: Config) -> Params:
    p: Params = {}
    widths = pyramid(cfg)
    add_layer(p, f"b{cfg.size}.fromrgb", widths[cfg.size], cfg.channels, 1, 1)
    for r in list(widths)[1:]:
        add_layer(p, f"b{r}.conv0", widths[r], widths[r], 3, 3)
        add_layer(p, f"b{r}.conv1", widths[r // 2], widths[r], 3, 3)
        add_layer(p, f"b{r}.skip", widths[r // 2], widths[r], 1, 1, bias=None)
    c = widths[4]
    add_layer(p, "b4.conv", c, c + 1, 3, 3)
    add_layer(p, "b4.fc", c, c * 16)
    add_layer(p, "b4.out", c if cfg.classes else 1, c)
    if cfg.classes:
        add_mapping(p, 0, cfg.classes, c, 8)
    return p
