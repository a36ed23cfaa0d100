// tensor4d: neural-net training in C. This header brings in the whole API.
#ifndef TENSOR4D_H
#define TENSOR4D_H

#include "tensor4d/autograd.h"
#include "tensor4d/conv.h"
#include "tensor4d/elementwise.h"
#include "tensor4d/linear.h"
#include "tensor4d/norm.h"
#include "tensor4d/pool.h"
#include "tensor4d/reduce.h"
#include "tensor4d/runtime.h"
#include "tensor4d/shape.h"
#include "tensor4d/tensor.h"

#endif
