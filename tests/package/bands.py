"""Writes an easy data set in MNIST's format: bands.py FOLDER TRAINING_SAMPLES"""

import random
import struct
import sys
from pathlib import Path


def write_data(folder, train_count, test_count=101):
    """Noisy pictures, where the label is the place of a bright band."""
    folder.mkdir()
    draw = random.Random(0)
    for part, count in ("train", train_count), ("t10k", test_count):
        labels = bytes(i % 10 for i in range(count))
        images = bytearray(value // 2 for value in draw.randbytes(count * 784))
        for i, label in enumerate(labels):
            start = 784 * i + 56 * (label + 2)
            images[start : start + 56] = b"\xff" * 56
        image_header = struct.pack(">4I", 0x803, count, 28, 28)
        label_header = struct.pack(">2I", 0x801, count)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(image_header + images)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(label_header + labels)


if __name__ == "__main__":
    write_data(Path(sys.argv[1]), int(sys.argv[2]))
