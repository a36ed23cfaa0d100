"""Learns XOR through the shared library and none of its macros: xor.py libtensor4d.so"""

import ctypes
import sys
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p

library = ctypes.CDLL(sys.argv[1])


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


def doubles(names):
    return dict.fromkeys(names.split(), c_double)


def bind(name, result, *arguments):
    return ctypes.CFUNCTYPE(result, *arguments)((f"t4_{name}", library))


Scope = struct(depth=c_int, was_recording=c_bool, first_serial=c_uint64)
Shape = struct(rank=c_int, dims=c_int64 * 6)
Tensors = struct(count=c_int, tensors=c_void_p, names=c_void_p)
TensorOptions = struct(dtype=c_int, requires_grad=c_bool)
LinearOptions = struct(bias=c_bool, act=c_int, alpha=c_double, name=c_char_p)
OptimizerOptions = struct(
    **doubles("lr weight_decay momentum"),
    nesterov=c_bool,
    **doubles("beta1 beta2 alpha eps grad_scale max_grad_norm max_grad_value"),
)

error = bind("error", c_char_p)
from_array = bind("from_array_with", c_void_p, c_void_p, Shape, TensorOptions)
linear_layer = bind("linear_layer_with", c_void_p, c_int64, c_int64, LinearOptions)
forward = bind("forward", c_void_p, c_void_p, c_void_p)
bce_with_logits = bind("bce_with_logits", c_void_p, c_void_p, c_void_p)
backward = bind("backward", c_bool, c_void_p, c_void_p)
step = bind("step", c_bool, c_void_p)
item = bind("item", c_double, c_void_p)
scope_begin, scope_end = bind("scope_begin", Scope), bind("scope_end", None, Scope)
TANH = 4


def matrix(columns, *values):
    shape = Shape(2, (len(values) // columns, columns))
    options = bind("tensor_defaults", TensorOptions)()
    return from_array((ctypes.c_float * len(values))(*values), shape, options)


plain, with_tanh = (bind("linear_layer_defaults", LinearOptions)() for _ in range(2))
with_tanh.act = TANH
layers = (c_void_p * 2)(linear_layer(2, 8, with_tanh), linear_layer(8, 1, plain))
net = bind("sequential_with", c_void_p, c_int, c_void_p)(2, layers)
options = bind("adam_defaults", OptimizerOptions)()
options.lr = 0.05
parameters = bind("parameters", Tensors, c_void_p)(net)
adam = bind("adam_with", c_void_p, Tensors, OptimizerOptions)(parameters, options)

losses = []
for _ in range(200):
    scope = scope_begin()
    loss = bce_with_logits(forward(net, matrix(2, 0, 0, 0, 1, 1, 0, 1, 1)), matrix(1, 0, 1, 1, 0))
    assert backward(loss, adam) and step(adam), error()
    losses.append(item(loss))
    scope_end(scope)
print(f"loss {losses[0]:.3f} before and {losses[-1]:.4f} after")
assert losses[0] > 0.5 and losses[-1] < 0.01

bind("print_errors", None, c_bool)(False)
assert forward(net, matrix(3, 1, 2, 3)) is None and b"[1,3]" in error()
bind("free_optimizer", None, c_void_p)(adam)
bind("free_module", None, c_void_p)(net)
