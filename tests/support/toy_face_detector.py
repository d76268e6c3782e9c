"""An ONNX network with YuNet's inputs and outputs, which takes any red cell of 32 x 32 pixels for a face.

The box is as large as the cell, and is centred on its top left corner.
"""

import numpy as np


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protocol Buffers, from pairs of a field's number in onnx.proto and its integer, text or bytes."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(content)) + content
    return encoded


def tensor(name, values):
    return message(
        *((1, size) for size in values.shape), (2, 1), (8, name), (9, values.astype("<f4").tobytes())
    )


def port(name, *shape):
    dimensions = message(*((1, message((1, size))) for size in shape))
    return message((1, name), (2, message((1, message((1, 1), (2, dimensions))))))


def save_toy_detector(path):
    graph = [(2, "red"), (11, port("input", 1, 3, 640, 640))]
    for stride in (8, 16, 32):
        for head, channels in (("cls", 1), ("obj", 1), ("bbox", 4), ("kps", 10)):
            name = f"{head}_{stride}"
            weight = np.zeros((channels, 3, stride, stride))
            if stride == 32 and channels == 1:
                weight[:, 2] = 1 / (255 * 32 * 32)
            attributes = [
                (5, message((1, key), (8, stride), (8, stride), (20, 7)))
                for key in ("kernel_shape", "strides")
            ]
            graph += [
                (1, message((1, "input"), (1, f"{name}_w"), (2, name), (4, "Conv"), *attributes)),
                (5, tensor(f"{name}_w", weight)),
                (12, port(name, 1, channels, 640 // stride, 640 // stride)),
            ]
    path.write_bytes(message((1, 6), (7, message(*graph)), (8, message((2, 11)))))
    return path
