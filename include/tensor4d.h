// tensor4d: neural-net training in C. This header brings in the whole API.
#ifndef TENSOR4D_H
#define TENSOR4D_H

#include "tensor4d/autograd.h"
#include "tensor4d/conv.h"
#include "tensor4d/dataset.h"
#include "tensor4d/elementwise.h"
#include "tensor4d/evaluate.h"
#include "tensor4d/flags.h"
#include "tensor4d/gate.h"
#include "tensor4d/gpu.h"
#include "tensor4d/index.h"
#include "tensor4d/inspect.h"
#include "tensor4d/linear.h"
#include "tensor4d/loader.h"
#include "tensor4d/loss.h"
#include "tensor4d/norm.h"
#include "tensor4d/picture.h"
#include "tensor4d/pool.h"
#include "tensor4d/progress.h"
#include "tensor4d/reduce.h"
#include "tensor4d/replay.h"
#include "tensor4d/run.h"
#include "tensor4d/runtime.h"
#include "tensor4d/safetensors.h"
#include "tensor4d/shape.h"
#include "tensor4d/spatial.h"
#include "tensor4d/stylegan_ops.h"
#include "tensor4d/tensor.h"
#include "tensor4d/weights.h"

#endif
