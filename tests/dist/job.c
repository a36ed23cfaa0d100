// What needs no mpirun. tests/mpi has the rest.
#include "autograd/leaves.h"
#include "harness/program.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TEST(a_process_on_its_own_is_the_only_rank) {
    assert_succeeds(t4_dist_join());
    ck_assert(t4_dist_rank() == 0 && t4_dist_ranks() == 1);
    Tensor4D *x = VECTOR(1, 2);
    assert_succeeds(t4_dist_sum(x) && t4_dist_mean(x) && t4_dist_broadcast(x));
    assert_values(x, 1, 2);
    ck_assert(t4_dist_mean_of(0.1) == 0.1);
    assert_fails(t4_dist_sum(NULL), "NULL");
}

#ifndef T4_WITH_MPI
TEST(a_build_without_mpi_refuses_several_ranks) {
    setenv("OMPI_COMM_WORLD_SIZE", "2", true);
    Outcome outcome = run_program("mnist_cnn", "--out", scratch_path("run"));
    unsetenv("OMPI_COMM_WORLD_SIZE");
    ck_assert_msg(outcome.status == 1 && strstr(outcome.errors, "make MPI=1"), "%s",
                  outcome.errors);
    ck_assert(access(scratch_path("run"), F_OK) != 0);
}
#endif

typedef struct {
    Tensor4D *early, *twice, *late;
    int calls;
} Watch;

static void on_gradient(void *context, const T4Node *leaf) {
    Watch *watch = context;
    Tensor4D *order[] = {watch->late, watch->twice, watch->early};
    ck_assert(leaf == order[watch->calls]->node);
    watch->calls++;
    for (int i = 0; i < LENGTH(order); i++)
        ck_assert((t4_grad_of(order[i]) != NULL) == (i < watch->calls));
}

TEST(a_watcher_hears_of_each_gradient_as_soon_as_it_is_complete) {
    Watch watch = {t4_scalar(2, .requires_grad = true), t4_scalar(3, .requires_grad = true),
                   .late = t4_scalar(5, .requires_grad = true)};
    Tensor4D *first = t4_mul(t4_square(watch.early), watch.twice);
    Tensor4D *loss = t4_mul(t4_mul(first, watch.late), watch.twice);
    assert_succeeds(t4_backward_watched(loss, 0, NULL, &(T4Watcher){on_gradient, &watch}));
    ck_assert_int_eq(watch.calls, 3);
    assert_values(t4_grad_of(watch.early), 180);
    assert_values(t4_grad_of(watch.twice), 120);
    assert_values(t4_grad_of(watch.late), 36);
}
