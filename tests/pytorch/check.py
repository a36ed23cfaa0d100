"""Checks that weights move between tensor4d and PyTorch, and give the same logits on both sides."""

import argparse
import subprocess
import tempfile
from collections import OrderedDict
from pathlib import Path

import cnn
import torch
from safetensors.torch import load_file, save_file
from torch import nn


class BasicBlock(nn.Module):
    def __init__(self, narrow, wide):
        super().__init__()
        stride = wide // narrow
        self.conv1 = nn.Conv2d(narrow, wide, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(wide)
        self.conv2 = nn.Conv2d(wide, wide, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(wide)
        shortcut = nn.Conv2d(narrow, wide, 1, stride, bias=False), nn.BatchNorm2d(wide)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


def resnet18():
    """With torchvision's names."""
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for number, (narrow, wide) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(BasicBlock(narrow, wide), BasicBlock(wide, wide))
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers)


def compare(programs, work, model, net, weights, inputs):
    net.load_state_dict(load_file(weights))
    with torch.no_grad():
        theirs = torch.cat([net.eval()(part) for part in inputs.split(100)])
    save_file({"inputs": inputs}, work / "in")
    options = ["--model", model, "--classes", str(theirs.shape[1]), "--weights", weights]
    options += ["--in", work / "in", "--out", work / "out"]
    subprocess.run([programs / "logits", *options], check=True)
    returned = load_file(work / "out")
    ours = returned.pop("logits")
    torch.testing.assert_close(returned, dict(net.state_dict()), rtol=0, atol=0)
    error = (ours - theirs).abs().max().item()
    agreeing = (ours.argmax(1) == theirs.argmax(1)).sum().item()
    print(f"{model}: logits within {error:.1e}, same class for {agreeing} of {len(inputs)}")
    assert error <= 1e-4 and agreeing == len(inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--mnist", help="mnist_cnn's model file; by default it trains an epoch")
    parser.add_argument("--resnet18", help="pretrained weights; by default they are random")
    args = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if not args.mnist:
            options = ["--data", args.data, "--epochs", "1", "--out", work / "run"]
            subprocess.run([args.programs / "mnist_cnn", *options], check=True)
            args.mnist = work / "run/model.safetensors"
        images = cnn.read_idx(args.data, "t10k")[0][:2000]
        net = cnn.MODELS["mnist_cnn"][1]()
        compare(args.programs, work, "mnist_cnn", net, args.mnist, images)

        net = cnn.MODELS["resnet9"][1]()
        save_file(net.bfloat16().state_dict(), work / "resnet9")
        images = torch.randn(8, 3, 32, 32)
        compare(args.programs, work, "resnet9", net.float(), work / "resnet9", images)

        if not args.resnet18:
            args.resnet18 = work / "resnet18"
            save_file(resnet18().state_dict(), args.resnet18)
        images = torch.randn(4, 3, 224, 224)
        compare(args.programs, work, "resnet18", resnet18(), args.resnet18, images)


if __name__ == "__main__":
    main()
