// link_alone [--device cuda]: sums over a link of one rank, which must give back what went in.
//
// A single rank joins no job, and NCCL takes no two ranks on one card. So this is how one card runs
// NCCL: connecting, sums that wait for the work before them, work that waits for them, and closing.
#include "dist/link.h"
#include "tensor4d.h"

#include <stdio.h>

enum { ROUNDS = 3, SUMS = 4 };

static bool sums_give_their_terms(const T4Link *link) {
    Tensor4D *own[SUMS], *totals[SUMS];
    for (int i = 0; i < SUMS; i++) {
        T4Shape shape = T4_SHAPE((int64_t)1 << (7 * i));
        totals[i] = t4_zeros(shape, .dtype = i % 2 ? T4_F32 : T4_F64);
        own[i] = t4_exp(t4_randn(shape, .dtype = t4_dtype(totals[i])));
        if (t4_error() || !link->start_sum(totals[i], own[i]))
            return false;
        link->advance_sums();
    }
    if (!link->finish_sums())
        return false;
    for (int i = SUMS - 1; i >= 0; i--)
        if (t4_item(t4_amax(t4_abs(t4_sub(totals[i], own[i])))) != 0)
            return t4_fail("sum %d is not its only term", i);
    return true;
}

int main(int argc, char **argv) {
    T4CommandLine line =
        t4_parse_flags(argc, argv, (T4Flag[]){{0}}, .about = "Sums over one rank.");
    if (line.finished)
        return line.exit_status;
    T4Place place;
    if (!t4_mpi_link.open(&place))
        return 1;
    bool right = true;
    for (int round = 0; right && round < ROUNDS; round++) {
        T4Scope scope = t4_scope_begin();
        right = sums_give_their_terms(&t4_mpi_link);
        t4_scope_end(scope);
    }
    t4_mpi_link.close(!right);
    if (right)
        puts("all sums are right");
    return !right;
}
