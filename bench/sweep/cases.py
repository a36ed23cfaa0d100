"""Draws the sweep's cases: every operation at three sizes and in both layouts."""

import math
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parent.parent / "peer"))
import stylegan  # noqa: E402

# About how many values the main input has.
SIZES = {"small": 6_000, "medium": 200_000, "large": 3_000_000}
MOST_FLOPS = 2e9


@dataclass
class Input:
    shape: list[int]
    low: float = -2
    high: float = 2
    whole: bool = False
    grad: bool = True
    layout: str = "plain"


@dataclass
class Case:
    op: str
    peer: Callable[..., torch.Tensor]
    inputs: dict[str, Input]
    attrs: dict[str, Any] = field(default_factory=dict)
    flops: float = 0  # of the forward pass, for products
    label: str = ""


class Drawer:
    """Makes the cases of one size and layout."""

    def __init__(self, seed: int, size: str, channels_last: bool) -> None:
        self.random = random.Random(f"{seed} {size}")  # both layouts get the same shapes
        self.values = SIZES[size]
        self.activation = "channels_last" if channels_last else "plain"
        self.weight = "weight" if channels_last else "plain"

    def around(self, middle: float) -> int:
        return max(1, round(middle * 2 ** self.random.uniform(-0.7, 0.7)))

    def channels(self, odd: bool = False) -> int:
        count = self.around(self.values ** (1 / 3) * 0.8)
        return count | 1 if odd else max(8, count // 8 * 8)

    def picture(self, channels: int = 0, rank: int = 2, batch: int = 0, share: float = 1) -> Input:
        channels = channels or self.channels()
        batch = batch or self.around(self.values**0.2)
        side = (self.values * share / channels / batch) ** (1 / rank)
        sizes = [max(self.around(side), 7 if rank < 3 else 4) for _ in range(rank)]
        return Input([batch, channels, *sizes], layout=self.activation)

    def rows(self) -> Input:
        width = 2 * self.around(math.sqrt(self.values) / 3)
        return Input([max(2, self.values // width), width])

    def convolution(
        self,
        label: str,
        kernel: int,
        rank: int = 2,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        channels: tuple[int, int] | None = None,
        batch: int = 0,
        transposed: bool = False,
    ) -> Case:
        c_in, c_out = channels or (self.channels(), self.channels())
        flops_a_value = 2 * c_out // groups * kernel**rank / (1 if transposed else stride**rank)
        share = min(1, MOST_FLOPS / flops_a_value / self.values, 2 * c_in / c_out)
        x = self.picture(c_in, rank, batch, share)
        pad = [(kernel - 1) * dilation // 2] * rank
        attrs: dict[str, Any] = {"stride": [stride] * rank, "dilation": [dilation] * rank}
        attrs["groups"] = groups
        function = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
        options = attrs | {"padding": pad}
        if transposed:
            attrs |= {"padding": pad, "output_padding": [0] * rank}
        else:
            attrs |= {"pad_lo": pad, "pad_hi": pad}
        first, second = (c_in, c_out) if transposed else (c_out, c_in)
        w = Input([first, second // groups, *[kernel] * rank], layout=self.weight)
        return Case(
            "conv_transpose" if transposed else "conv",
            lambda x, w, b: function(x, w, b, **options),
            {"x": x, "w": w, "b": Input([c_out])},
            attrs,
            flops_a_value * math.prod(x.shape),
            label,
        )

    def convolutions(self) -> Iterator[Case]:
        for kernel in (1, 3, 5, 7):
            yield self.convolution(f"{kernel}x{kernel}", kernel)
            yield self.convolution(f"{kernel}x{kernel} stride 2", kernel, stride=2)
        for kernel in (1, 3):
            odd = (self.channels(odd=True), self.channels(odd=True))
            yield self.convolution(f"{kernel}x{kernel} odd channels", kernel, channels=odd)
            yield self.convolution(f"{kernel}x{kernel} batch 1", kernel, batch=1)
        yield self.convolution("3x3 from 3 channels", 3, channels=(3, self.channels()))
        yield self.convolution("3x3 to 3 channels", 3, channels=(self.channels(), 3))
        yield self.convolution("3x3 dilated", 3, dilation=self.random.choice([2, 3, 4]))
        yield self.convolution("3x3 groups", 3, groups=self.random.choice([2, 4, 8]))
        for kernel, stride, multiplier in ((3, 1, 1), (5, 2, 1), (7, 1, 1), (3, 1, 2)):
            c = self.channels()
            label = f"depthwise {kernel}x{kernel} stride {stride} x{multiplier}"
            yield self.convolution(label, kernel, 2, stride, 1, c, (c, c * multiplier))
        for kernel in (2, 3, 4):
            yield self.convolution(f"{kernel}x{kernel} stride 2", kernel, 2, 2, transposed=True)
        yield self.convolution("1D 8 stride 4", 8, 1, 4, transposed=True)
        yield self.convolution("1D 3", 3, 1)
        yield self.convolution("1D 11 dilated", 11, 1, dilation=3)
        yield self.convolution("3D 3", 3, 3)
        yield self.convolution("3D 3 stride 2", 3, 3, 2)

    def products(self) -> Iterator[Case]:
        def side() -> int:
            return self.around(math.sqrt(self.values) / 2)

        def linear(rows: int, k: int, n: int, label: str) -> Case:
            inputs = {"x": Input([rows, k]), "w": Input([n, k], layout=self.weight)}
            return Case("linear", F.linear, inputs | {"b": Input([n])}, {}, 2 * rows * k * n, label)

        def matmul(batch: list[int], m: int, k: int, n: int, label: str) -> Case:
            inputs = {"a": Input([*batch, m, k]), "b": Input([*batch, k, n])}
            return Case("matmul", torch.matmul, inputs, {}, 2 * math.prod(batch) * m * k * n, label)

        yield linear(side(), side(), side(), "")
        yield linear(1, 2 * side(), 2 * side(), "batch 1")
        yield linear(2 * side(), 2 * side(), 10, "to 10")
        yield matmul([], side(), side(), side(), "")
        yield matmul([], 2 * side(), 2 * side(), 1, "by a vector")
        yield matmul(
            [self.around(16)], side() // 4 + 1, side() // 8 + 1, side() // 4 + 1, "batched"
        )

    def functions(self) -> Iterator[Case]:
        table: dict[str, Callable[..., torch.Tensor]] = {
            name: getattr(F, name) for name in ("relu", "silu", "gelu", "softplus")
        }
        table |= {n: getattr(torch, n) for n in ("tanh", "sigmoid", "exp", "sin", "cos", "abs")}
        table["gelu_tanh"] = lambda x: F.gelu(x, approximate="tanh")
        table["quick_gelu"] = lambda x: x * torch.sigmoid(1.702 * x)
        for name, function in table.items():
            yield Case(name, function, {"x": self.picture()})
        positive = self.picture()
        positive.low = 0.1
        for name in ("log", "sqrt", "rsqrt"):
            yield Case(name, getattr(torch, name), {"x": positive})
        yield Case("pow", lambda x: x**1.7, {"x": positive}, {"exponent": 1.7})
        x = {"x": self.picture()}
        yield Case("leaky_relu", lambda x: F.leaky_relu(x, 0.2), x, {"slope": 0.2})
        yield Case("elu", F.elu, x, {"alpha": 1})
        yield Case("clamp", lambda x: x.clamp(-1, 1), x, {"min": -1, "max": 1})
        yield Case("dropout", lambda x: F.dropout(x, 0.3), x, {"p": 0.3})
        gates: dict[str, Callable[..., torch.Tensor]] = {
            "geglu": lambda a, b: a * F.gelu(b),
            "geglu_tanh": lambda a, b: a * table["gelu_tanh"](b),
            "swiglu": lambda a, b: F.silu(a) * b,
        }
        for name, gate in gates.items():
            yield Case(name, lambda x, gate=gate: gate(*x.chunk(2, -1)), {"x": self.rows()})
        signal = self.picture(rank=1)
        yield Case(
            "snake",
            lambda x, alpha: x + torch.sin(alpha[:, None] * x).square() / alpha[:, None],
            {"x": signal, "alpha": Input([signal.shape[1]], low=0.5)},
        )

    def arithmetic(self) -> Iterator[Case]:
        for name in ("add", "sub", "mul", "div", "maximum"):
            a = self.picture()
            for shape, label in ((a.shape, ""), ([1, a.shape[1], 1, 1], "per channel")):
                b = Input(shape, low=0.5, layout=self.activation)
                yield Case(name, getattr(torch, name), {"a": a, "b": b}, label=label)
        a = self.picture()
        yield Case("lerp", torch.lerp, {"a": a, "b": a, "weight": Input([1], 0, 1, grad=False)})
        reductions: dict[str, Callable[..., torch.Tensor]] = {
            "sum": torch.sum,
            "mean": torch.mean,
            "amax": torch.amax,
            "var": lambda x, dim: x.var(dim, correction=0),
        }
        for name, reduce in reductions.items():
            dim = self.random.choice([[1], [2, 3], [0, 2, 3], [0, 1, 2, 3], [0]])
            yield Case(
                name,
                lambda x, reduce=reduce, dim=dim: reduce(x, dim),
                {"x": self.picture()},
                {"dim": dim, "keepdim": False},
                label=f"over {dim}",
            )
        scores = self.rows()
        scores.grad = False
        yield Case("argmax", lambda x: x.argmax(1), {"x": scores}, {"dim": 1})
        for name in ("softmax", "log_softmax"):
            for x in (self.rows(), self.picture()):
                yield Case(name, lambda x, name=name: getattr(x, name)(1), {"x": x}, {"dim": 1})

    def norms(self) -> Iterator[Case]:
        def affine(x: Input, axis: int) -> dict[str, Input]:
            return {"x": x, "w": Input([x.shape[axis]]), "b": Input([x.shape[axis]])}

        eps = {"eps": 1e-5}
        inputs = affine(self.picture(), 1)
        yield Case(
            "batch_norm", lambda x, w, b: F.batch_norm(x, None, None, w, b, True), inputs, eps
        )
        statistic = Input(inputs["w"].shape, low=0.5, grad=False)
        yield Case(
            "batch_norm_eval",
            lambda x, w, b, mean, var: F.batch_norm(x, mean, var, w, b),
            inputs | {"mean": statistic, "var": statistic},
            eps,
        )
        for groups in (1, 8):
            yield Case(
                "group_norm",
                lambda x, w, b, groups=groups: F.group_norm(x, groups, w, b),
                affine(self.picture(), 1),
                eps | {"groups": groups},
                label=f"{groups} groups",
            )
        inputs, last = affine(self.rows(), -1), eps | {"dims": 1}
        yield Case("layer_norm", lambda x, w, b: F.layer_norm(x, w.shape, w, b), inputs, last)
        inputs = {"x": inputs["x"], "w": inputs["w"]}
        yield Case("rms_norm", lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), inputs, last)

    def on_picture(self, op: str, peer: Callable[..., Any], x: Input, **attrs: Any) -> Case:
        label = " ".join(str(value) for value in attrs.values())
        return Case(op, lambda x: peer(x, **attrs), {"x": x}, attrs, label=label)

    def pictures(self) -> Iterator[Case]:
        for name in ("max_pool2d", "avg_pool2d"):
            for kernel, padding in ((2, 0), (3, 1)):
                window = {"kernel_size": kernel, "stride": 2, "padding": padding}
                yield self.on_picture(name, getattr(F, name), self.picture(), **window)
        for size in ([1, 1], [3, 5]):
            name = "adaptive_avg_pool2d"
            yield self.on_picture(name, F.adaptive_avg_pool2d, self.picture(), output_size=size)
        for mode in ("nearest", "bilinear"):
            x = self.picture(share=0.25)
            size = [2 * side for side in x.shape[2:]]
            yield self.on_picture("interpolate", F.interpolate, x, size=size, mode=mode)
        for mode in ("constant", "reflect"):
            yield self.on_picture("pad", F.pad, self.picture(), pad=[2, 2, 2, 2], mode=mode)
        x = self.picture(share=0.12)
        patches = {"kernel_size": [3, 3], "dilation": [1, 1], "padding": [1, 1], "stride": [1, 1]}
        yield self.on_picture("im2col", F.unfold, x, **patches)
        columns = Input([x.shape[0], 9 * x.shape[1], math.prod(x.shape[2:])], layout=x.layout)
        yield self.on_picture("col2im", F.fold, columns, output_size=x.shape[2:], **patches)
        x = self.picture(share=0.5)
        grid = Input([x.shape[0], *x.shape[2:], 2], -1, 1, grad=False)
        yield Case(
            "grid_sample",
            lambda x, grid: F.grid_sample(x, grid, align_corners=False),
            {"x": x, "grid": grid},
        )

    def shapes(self) -> Iterator[Case]:
        x = self.picture()
        yield Case("concat", lambda a, b: torch.cat([a, b], 1), {"a": x, "b": x}, {"dim": 1})
        yield self.on_picture("flip", torch.flip, x, dims=[3])
        yield self.on_picture("reshape", torch.reshape, x, shape=[x.shape[0], -1])
        yield self.on_picture("permute", torch.permute, x, dims=[0, 2, 3, 1])
        part = {"dim": 2, "start": 1, "stop": 6, "step": 1}
        yield Case("slice", lambda x: x[:, :, 1:6], {"x": x}, part)
        table = self.rows()
        count, width = table.shape
        index = Input([count], 0, count, whole=True, grad=False)
        yield Case(
            "embedding", lambda w, index: F.embedding(index, w), {"w": table, "index": index}
        )
        index = Input([count, width // 2], 0, width, whole=True, grad=False)
        inputs = {"x": table, "index": index}
        yield Case("gather", lambda x, index: x.gather(1, index), inputs, {"dim": 1})

    def losses(self) -> Iterator[Case]:
        for x in (self.rows(), self.picture(self.around(12))):
            labels = Input([x.shape[0], *x.shape[2:]], 0, x.shape[1], whole=True, grad=False)
            inputs = {"x": x, "target": labels}
            yield Case("cross_entropy", F.cross_entropy, inputs, {"label_smoothing": 0})
        x = self.picture()
        inputs = {"x": x, "target": Input(x.shape, 0, 1, grad=False, layout=x.layout)}
        yield Case("mse_loss", F.mse_loss, inputs)
        yield Case("l1_loss", F.l1_loss, inputs)
        yield Case("bce_with_logits", F.binary_cross_entropy_with_logits, inputs)

    def selections(self) -> Iterator[Case]:
        x = self.picture()
        constant = Input(x.shape, grad=False, layout=x.layout)
        inputs = {"mask": constant, "a": x, "b": x}
        yield Case("where", lambda mask, a, b: torch.where(mask < a, a, b), inputs)
        yield Case("lt", torch.lt, {"a": constant, "b": constant})
        for name, dtype in (("f16", torch.half), ("bf16", torch.bfloat16), ("f64", torch.double)):
            cast = partial(torch.Tensor.to, dtype=dtype)
            yield Case("cast", cast, {"x": x}, {"dtype": name}, label=name)
        yield Case("argmax", lambda x: x.argmax(1), {"x": constant}, {"dim": 1})
        count, classes = self.rows().shape
        labels = {"labels": Input([count], 0, classes, whole=True, grad=False)}
        yield Case(
            "one_hot",
            lambda labels: torch.zeros(count, classes).scatter_(1, labels[:, None], 1),
            labels,
            {"classes": classes},
        )
        like = {"like": Input(x.shape, grad=False)}
        yield Case("rand", torch.rand_like, like)
        yield Case("randn", torch.randn_like, like)
        for x, moves in ((self.picture(3, share=0.5), False), (self.picture(share=0.5), True)):
            grid = Input([x.shape[0], *x.shape[2:], 2], -1, 1, grad=moves)
            sample = partial(F.grid_sample, align_corners=False)
            label = "with the grid's gradient" if moves else "3 channels"
            yield Case("grid_sample", sample, {"x": x, "grid": grid}, label=label)

    def stylegan_operators(self) -> Iterator[Case]:
        def case(op: str, inputs: dict[str, Input], label: str = "", **attrs: Any) -> Case:
            return Case(op, partial(getattr(stylegan, op), **attrs), inputs, attrs, label=label)

        def taps(*shape: int) -> Input:
            return Input(list(shape), 0, 0.3, grad=False)

        x = self.picture()
        yield case("bias_act", {"x": x, "b": Input([x.shape[1]])}, slope=0.2, gain=1.4, clamp=2)
        for up, down in ((1, 1), (2, 1), (1, 2)):
            inputs = {"x": self.picture(share=1 / up**2), "taps": taps(4, 4)}
            label = f"up {up} down {down}"
            yield case("upfirdn2d", inputs, label, up=up, down=down, pad=[2, 1, 2, 1], gain=1)
        x = self.picture(share=0.1)
        inputs = {"x": x, "b": Input([x.shape[1]]), "up_taps": taps(12), "down_taps": taps(12)}
        yield case("filtered_lrelu", inputs, up=2, down=2, pad=[11, 10, 11, 10], slope=0.2, gain=1)
        plain = self.convolution("", 3).inputs
        inputs = {"x": plain["x"], "w": plain["w"], "s": Input(plain["x"].shape[:2])}
        yield case("modulated_conv2d", inputs, padding=1, demodulate=True, eps=1e-8)
        yield case("minibatch_stddev", {"x": self.picture(batch=4 * self.around(3))}, group=4)

    def cases(self) -> Iterator[Case]:
        products = (self.convolutions, self.products)
        others = (self.functions, self.arithmetic, self.norms, self.pictures, self.shapes)
        for family in (*products, *others, self.losses, self.selections, self.stylegan_operators):
            yield from family()


def draw(seed: int) -> list[Case]:
    """Cases whose inputs have one layout only are drawn once."""
    cases: list[Case] = []
    for size in SIZES:
        cases += Drawer(seed, size, channels_last=False).cases()
        for case in Drawer(seed, size, channels_last=True).cases():
            if any(given.layout != "plain" for given in case.inputs.values()):
                case.label = f"{case.label}, channels-last".removeprefix(", ")
                cases.append(case)
    return cases
