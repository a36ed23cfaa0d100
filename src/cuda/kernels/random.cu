// Random numbers and dropout. A thread takes one counter, and so four elements.
#include "cuda/kernels/kernel.cuh"
#include "tensor/philox.h"

namespace t4_cuda {

// The random state of one kernel. In a graph it is relative to one that each launch sets.
struct Dice {
    T4Random state;
    const T4Random *launch_state;

    explicit Dice(T4Random start) : state(start), launch_state(t4_capture_random(&state)) {}

    __device__ T4PhiloxBits roll(int64_t counter) const {
        return launch_state ? t4_philox(*launch_state, state.counter + counter)
                            : t4_philox(state, counter);
    }
};

static int64_t counters_for(int64_t elements) {
    return t4_ceil_div(elements, T4_PHILOX_GROUP) * T4_PHILOX_COUNTERS;
}

static __device__ int64_t element_of(int64_t counter, int word) {
    return counter / T4_PHILOX_COUNTERS * T4_PHILOX_GROUP + word * T4_PHILOX_COUNTERS +
           counter % T4_PHILOX_COUNTERS;
}

template <class T> static __device__ T uniform(uint32_t word) {
    return sizeof(T) == sizeof(float) ? (T)(word >> 8) * (T)0x1p-24 : (T)word * (T)0x1p-32;
}

template <class T> static __device__ void box_muller(T &first, T &second) {
    T radius = sqrt(-2 * log(1 - first)), angle = (T)(2 * M_PI) * second;
    first = radius * cos(angle);
    second = radius * sin(angle);
}

template <class T> void random(Tensor4D *out, T4Distribution distribution, T4Random state) {
    Dice dice(state);
    T *target = writing<T>(out);
    int64_t count = t4_numel(out);
    for_each(counters_for(count), [=] __device__(int64_t counter) {
        T4PhiloxBits bits = dice.roll(counter);
        T values[4];
        for (int word = 0; word < 4; word++)
            values[word] = uniform<T>(bits.words[word]);
        if (distribution == T4_NORMAL) {
            box_muller(values[0], values[1]);
            box_muller(values[2], values[3]);
        }
        for (int word = 0; word < 4; word++)
            if (element_of(counter, word) < count)
                target[element_of(counter, word)] = values[word];
    });
}

template <class T> void dropout(Tensor4D *out, const Tensor4D *in, double p, T4Random state) {
    Dice dice(state);
    T *target = writing<T>(out);
    const T *source = reading<T>(in);
    int64_t count = t4_numel(out);
    uint32_t threshold = t4_dropout_threshold(p);
    T scale = (T)(1 / (1 - p));
    for_each(counters_for(count), [=] __device__(int64_t counter) {
        T4PhiloxBits bits = dice.roll(counter);
        for (int word = 0; word < 4; word++) {
            int64_t i = element_of(counter, word);
            if (i < count)
                target[i] = source[i] * (bits.words[word] >= threshold ? scale : 0);
        }
    });
}

INSTANTIATE(random, (Tensor4D *, T4Distribution, T4Random))
INSTANTIATE(dropout, (Tensor4D *, const Tensor4D *, double, T4Random))

} // namespace t4_cuda
