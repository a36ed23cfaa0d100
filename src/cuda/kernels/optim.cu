// An optimizer's step, in three launches however many parameters there are: one measures the
// gradients, one block decides, and one applies them. Each block takes a chunk of one parameter.
#include "cuda/kernels/fold.cuh"
#include "cuda/kernels/formulas.cuh"
#include "tensor/convert.h"

namespace t4_cuda {

enum { CHUNK = 8 * BLOCK };

template <class T> struct Rules : Formulas<T> {
    using real = T;
    using vec = T;
    using Formulas<T>::splat, Formulas<T>::pick, Formulas<T>::v_abs, Formulas<T>::v_sqrt;
#include "tensor/update_formula.h"
};

struct Entry {
    T4UpdatedTensor tensor;
    int64_t first_chunk;
};

// In device memory.
struct Table {
    const Entry *entries;
    int count;
    int64_t chunks;
    double *squares;          // for each chunk
    T4UpdateFactors *factors; // for each entry
};

// This block's part of a parameter.
struct Stretch {
    int entry = 0;
    int64_t begin, end;

    __device__ explicit Stretch(const Table &table) {
        for (int past = table.count; past - entry > 1;) {
            int middle = (entry + past) / 2;
            (table.entries[middle].first_chunk <= blockIdx.x ? entry : past) = middle;
        }
        begin = (blockIdx.x - table.entries[entry].first_chunk) * CHUNK;
        end = lesser(begin + CHUNK, table.entries[entry].tensor.count);
    }
};

static __device__ float widened(uint16_t half, T4Dtype dtype) {
    return dtype == T4_F16 ? t4_from_f16(half) : t4_from_bf16(half);
}

static __device__ uint16_t narrowed(float value, T4Dtype dtype) {
    return dtype == T4_F16 ? t4_to_f16(value) : t4_to_bf16(value);
}

template <class T> static __device__ T gradient(const T4UpdatedTensor &tensor, int64_t i) {
    return tensor.master ? widened(((const uint16_t *)tensor.grad)[i], tensor.dtype)
                         : ((const T *)tensor.grad)[i];
}

// The threads of these three kernels lie along y, as sum_over_lanes() wants them.
template <class T> static __global__ void measure(Table table) {
    Stretch stretch(table);
    T4UpdatedTensor tensor = table.entries[stretch.entry].tensor;
    double sum = 0;
    for (int64_t i = stretch.begin + threadIdx.y; i < stretch.end; i += blockDim.y) {
        double value = gradient<T>(tensor, i);
        sum += value * value;
    }
    sum_over_lanes(sum, true);
    if (threadIdx.y == 0)
        table.squares[blockIdx.x] = sum;
}

static __global__ void decide(Table table, const __grid_constant__ T4Update update, Fault *fault) {
    bool is_first = threadIdx.y == 0, halted = fault->kind != Fault::NONE;
    double sum = 0;
    for (int64_t chunk = threadIdx.y; chunk < table.chunks; chunk += blockDim.y)
        sum += table.squares[chunk];
    sum_over_lanes(sum, true);
    if (is_first && halted)
        *update.counters.was_skipped = 1;
    else if (is_first && t4_judge_step(&update, sum))
        fault->kind = Fault::SKIPPED_STEPS;
    __syncthreads();
    for (int i = (int)threadIdx.y; i < table.count && *update.counters.was_skipped == 0;
         i += (int)blockDim.y) {
        table.factors[i] = t4_update_factors(&update, &table.entries[i].tensor);
        ++*table.entries[i].tensor.steps;
    }
    __syncthreads();
    if (is_first && !halted)
        ++*update.counters.steps;
}

template <class T>
static __global__ void apply(Table table, T4UpdateRule rule, bool nesterov,
                             const float *was_skipped) {
    if (*was_skipped != 0)
        return;
    Stretch stretch(table);
    T4UpdatedTensor tensor = table.entries[stretch.entry].tensor;
    T4UpdateFactors factors = table.factors[stretch.entry];
    T *firsts = (T *)tensor.first, *seconds = (T *)tensor.second;
    T *values = tensor.master ? (T *)tensor.master : (T *)tensor.values;
    uint16_t *halves = tensor.master ? (uint16_t *)tensor.values : nullptr;
    for (int64_t i = stretch.begin + threadIdx.y; i < stretch.end; i += blockDim.y) {
        T value = values[i], first = firsts ? firsts[i] : 0, second = seconds ? seconds[i] : 0;
        if (halves && narrowed((float)value, tensor.dtype) != halves[i])
            value = widened(halves[i], tensor.dtype);
        values[i] = value = Rules<T>::updated_value(rule, nesterov, &factors, value,
                                                    gradient<T>(tensor, i), &first, &second);
        if (firsts)
            firsts[i] = first;
        if (seconds)
            seconds[i] = second;
        if (halves)
            halves[i] = narrowed((float)value, tensor.dtype);
    }
}

static bool upload_table(Table *table, int count, const T4UpdatedTensor *tensors) {
    auto *entries = static_cast<Entry *>(t4_allocate(count, sizeof(Entry)));
    if (!entries)
        return false;
    for (int i = 0; i < count; i++) {
        entries[i] = {tensors[i], table->chunks};
        table->chunks += t4_ceil_div(tensors[i].count, CHUNK);
    }
    Tensor4D *copy = t4_empty({2, {count, sizeof(Entry)}}, T4_U8, T4_CUDA);
    bool done = copy && t4_upload(copy, entries, count * sizeof(Entry));
    t4_deallocate(entries);
    table->entries = reading<Entry>(copy);
    table->count = count;
    return done && (table->squares = workspace<double>(table->chunks)) &&
           (table->factors = workspace<T4UpdateFactors>(count));
}

template <class T>
void optimizer_step(const T4Update *update, int count, const T4UpdatedTensor *tensors) {
    Scope scope;
    Fault *fault = fault_record();
    Table table = {};
    if (!fault || !upload_table(&table, count, tensors))
        return;
    dim3 block(1, BLOCK);
    if (count > 0)
        launch(measure<T>, table.chunks, 1, block, table);
    launch(decide, 1, 1, block, table, *update, fault);
    if (count > 0)
        launch(apply<T>, table.chunks, 1, block, table, update->rule, update->nesterov,
               update->counters.was_skipped);
}

T4_OPTIM_KERNELS(INSTANTIATE)

} // namespace t4_cuda
