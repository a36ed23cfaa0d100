// Sums and maxima over any axes.
#include "cuda/kernels/fold.cuh"
#include "cuda/kernels/formulas.cuh"
#include "cuda/kernels/strided.cuh"

namespace t4_cuda {

// A value whose + is the maximum.
template <class T> struct Largest {
    T value;

    __device__ Largest operator+(Largest other) const {
        return {Formulas<T>::maximum_of(value, other.value, 0, 0, 0)};
    }
};

// The input's axes in three sets: the fastest if it is kept, the reduced ones, and the other kept.
struct Axes {
    Walk<1> outer, rows;
    int64_t columns = 1;

    __device__ int64_t offset(int64_t o, int64_t row) const {
        return outer.at(o).of[0] + rows.at(row).of[0];
    }
};

static Axes sort_axes(const Tensor4D *out, const Tensor4D *in) {
    Tensor4D spread = t4_broadcast_view(out, in->shape);
    const Tensor4D *tensors[] = {in, &spread};
    T4Loops loops = t4_plan_loops(2, tensors);
    Axes axes;
    for (int axis = 0; axis < loops.rank; axis++) {
        if (loops.stride[axis][1] == 0)
            axes.rows.add(loops, axis);
        else if (axis == 0)
            axes.columns = loops.size[0];
        else
            axes.outer.add(loops, axis);
    }
    return axes;
}

struct Itself {
    template <class V> __device__ V operator()(V value) const {
        return value;
    }
};

struct Square {
    template <class T, int W> __device__ Pack<T, W> operator()(Pack<T, W> values) const {
        EACH_LANE (i)
            values[i] *= values[i];
        return values;
    }
};

// V is what is added, and stands for W neighbouring elements.
template <class V, int W, class Term>
static void fold_axes(Tensor4D *out, const Tensor4D *in, const Axes &axes) {
    V *results = writing<V>(out);
    const V *values = reading<V>(in);
    int64_t columns = axes.columns / W;
    fold<V>(
        {axes.outer.count, axes.rows.count, columns},
        [=] __device__(int64_t outer, int64_t row, int64_t column) {
            return Term()(values[axes.offset(outer, row) / W + column]);
        },
        [=] __device__(int64_t outer, int64_t column, V total) {
            results[outer * columns + column] = total;
        });
}

template <class T, class Term>
static void sum(Tensor4D *out, const Tensor4D *in, const Axes &axes) {
    if (fit_packs(axes.columns, out, in))
        fold_axes<Pack<T, WIDE<T>>, WIDE<T>, Term>(out, in, axes);
    else
        fold_axes<Pack<T, 1>, 1, Term>(out, in, axes);
}

template <class T> void reduce(Tensor4D *out, const Tensor4D *in, T4Reduction reduction) {
    Axes axes = sort_axes(out, in);
    if (reduction == T4_REDUCE_MAX)
        fold_axes<Largest<T>, 1, Itself>(out, in, axes);
    else if (reduction == T4_REDUCE_SUM_OF_SQUARES)
        sum<T, Square>(out, in, axes);
    else
        sum<T, Itself>(out, in, axes);
}

// A value and its position, whose + keeps the larger, or else the earlier. NaN is the largest.
template <class T> struct Winner {
    T value;
    int64_t position;

    __device__ bool beats(Winner other) const {
        return value > other.value || (isnan(value) && !isnan(other.value));
    }

    __device__ Winner operator+(Winner other) const {
        bool stays = position < other.position ? !other.beats(*this) : beats(other);
        return stays ? *this : other;
    }
};

template <class T> void argmax(Tensor4D *out, const Tensor4D *in, T4Rows rows) {
    int64_t *positions = writing<int64_t>(out);
    const T *values = reading<T>(in);
    fold<Winner<T>>(
        {rows.count / rows.inner, rows.classes, rows.inner},
        [=] __device__(int64_t outer, int64_t i, int64_t column) {
            return Winner<T>{values[(outer * rows.classes + i) * rows.inner + column], i};
        },
        [=] __device__(int64_t outer, int64_t column, Winner<T> winner) {
            positions[outer * rows.inner + column] = winner.position;
        });
}

INSTANTIATE(reduce, (Tensor4D *, const Tensor4D *, T4Reduction))
INSTANTIATE(argmax, (Tensor4D *, const Tensor4D *, T4Rows))

} // namespace t4_cuda
