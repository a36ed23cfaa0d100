// upfirdn2d and filtered_lrelu.
#include "cpu/kernels/fir_tiles.h"
#include "cpu/kernels/window.h"

static double cycles_for_a_group(const T4Fir *fir) {
    double taps = (double)t4_numel(fir->filter) / (double)fir->x.up;
    return (double)fir->y.out * (double)fir->x.out * (6 + taps / 2) * GROUP / (double)LANES;
}

static void run(FirJob job, const T4Fir *first, const T4Fir *last) {
    int64_t first_size = 2 * t4_numel(first->filter), groups = group_count(job.in->shape);
    real *weights = new_workspace(first_size + (last ? 2 * t4_numel(last->filter) : 0));
    if (!weights)
        return;
    job.first = new_filter(first, weights);
    if (last)
        job.last = new_filter(last, weights + first_size);
    double cycles = cycles_for_a_group(first) + (last ? cycles_for_a_group(last) : 0);
    int parts = t4_parts_for(INT64_MAX, (double)groups * cycles);
    int64_t units = plan_fir_tiles(&job, parts);
    parts = (int)t4_min(parts, units);
    job.workspace = new_workspaces(parts, &job.workspace_size);
    if (job.workspace)
        t4_parallel(parts, units, run_fir_tiles, &job);
    t4_deallocate(job.workspace);
    t4_deallocate(weights);
}

// A filter of a few taps is bound by memory, and so goes straight from one tensor to the other.
enum { FEW_TAPS = 4 };

static void run_as_window(Tensor4D *out, const Tensor4D *in, const T4Fir *fir) {
    const real *filter = values_of(fir->filter);
    vec weights[FEW_TAPS * FEW_TAPS];
    for (int64_t tap = 0, taps = fir->x.taps; tap < taps * taps; tap++) {
        int64_t y = t4_fir_filter_index(&fir->y, fir->flip, tap / taps);
        int64_t x = t4_fir_filter_index(&fir->x, fir->flip, tap % taps);
        double weight =
            fir->filter->shape.rank == 2 ? filter[y * taps + x] : (double)filter[y] * filter[x];
        weights[tap] = splat((real)(weight * fir->gain));
    }
    window_filter(&(Window){fir->y, fir->x, in->shape.dims[0], in->shape.dims[1], in->data,
                            out->data, (real *)weights, LANES, .shared = true});
}

void VARIANT(upfirdn2d)(Tensor4D *out, const Tensor4D *in, const T4Fir *fir) {
    if (in->shape.dims[1] > FEW_CHANNELS && fir->x.taps <= FEW_TAPS &&
        window_suits(&fir->y, &fir->x))
        run_as_window(out, in, fir);
    else
        run((FirJob){out, .in = in}, fir, NULL);
}

// A bound on how many times larger than the largest input a result can be.
static double largest_gain(const T4Fir *fir) {
    int64_t up = fir->x.up, width = fir->x.taps, rank = fir->filter->shape.rank;
    double phases[4][4] = {0}, largest = 0;
    for (int64_t i = 0; i < t4_numel(fir->filter); i++) {
        double *sum = &phases[i / width % up][i % width % up];
        largest = fmax(largest, *sum += fabs(values_of(fir->filter)[i]));
    }
    return fabs(fir->gain) * (rank == 1 ? largest * largest : largest);
}

void VARIANT(filtered_lrelu)(Tensor4D *out, const Tensor4D *in, const T4FilteredLrelu *chain) {
    const double for_rounding = 1.001;
    double safe = chain->clamp / (largest_gain(&chain->up) * fmax(chain->slope, 1) * for_rounding);
    run((FirJob){out, in, chain, .safe_input = (real)safe}, &chain->up, &chain->down);
}
