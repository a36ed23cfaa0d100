#include "harness/harness.h"

#include "tensor/philox.h"

// From kat_vectors in Random123 (Salmon, Moraes, Dror and Shaw).
TEST(philox_gives_the_published_answers) {
    static const struct {
        T4Random state;
        uint32_t words[4];
    } answers[] = {
        {{0, 0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{UINT64_MAX, UINT64_MAX, UINT64_MAX}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (int i = 0; i < LENGTH(answers); i++) {
        T4PhiloxBits bits = t4_philox(answers[i].state, 0);
        ck_assert_mem_eq(bits.words, answers[i].words, sizeof bits.words);
    }
}

static uint32_t word_for(T4Random state, int64_t element) {
    int64_t group = element / T4_PHILOX_GROUP, within = element % T4_PHILOX_GROUP;
    return t4_philox(state, group * T4_PHILOX_COUNTERS + within % T4_PHILOX_COUNTERS)
        .words[within / T4_PHILOX_COUNTERS];
}

static double uniform_for(T4Random state, int64_t element, T4Dtype dtype) {
    uint32_t word = word_for(state, element);
    return dtype == T4_F64 ? word * 0x1p-32 : (word >> 8) * 0x1p-24;
}

static double normal_for(T4Random state, int64_t element, T4Dtype dtype) {
    bool is_second = element / T4_PHILOX_COUNTERS % 2;
    int64_t first = element - (is_second ? T4_PHILOX_COUNTERS : 0);
    double radius = sqrt(-2 * log(1 - uniform_for(state, first, dtype)));
    double angle = 2 * M_PI * uniform_for(state, first + T4_PHILOX_COUNTERS, dtype);
    return radius * (is_second ? sin(angle) : cos(angle));
}

TEST(kernels_deal_the_words_as_the_header_says, .seeds = 4, .each_isa = true,
     .each_thread_count = true) {
    T4Dtype dtype = test_seed() % 2 ? T4_F64 : T4_F32;
    int count = test_seed() < 2 ? random_int(1, 70) : random_int(20000, 21000);
    // The counter carries into its high word on the way.
    T4Random state = {0x123456789abcdef0, 0xfedcba9876543210, UINT32_MAX - 5};
    double *uniform = test_allocate(3 * count, sizeof(double));
    double *normal = uniform + count, *mask = normal + count;
    for (int i = 0; i < count; i++) {
        uniform[i] = uniform_for(state, i, dtype);
        normal[i] = normal_for(state, i, dtype);
        mask[i] = word_for(state, i) >= 0xC0000000 ? 4 : 0;
    }
    T4Shape shape = T4_SHAPE(count);
    T4Random usual = t4_random_state();
    t4_set_random_state(state);
    assert_equal(t4_rand(shape, .dtype = dtype), tensor_of(uniform, shape, T4_F64));
    t4_set_random_state(state);
    assert_close(t4_randn(shape, .dtype = dtype), tensor_of(normal, shape, T4_F64),
                 dtype == T4_F64 ? 1e-14 : 1e-6);
    t4_set_random_state(state);
    assert_equal(t4_dropout(t4_ones(shape, .dtype = dtype), 0.75), tensor_of(mask, shape, T4_F64));
    t4_set_random_state(usual);
}

TEST(draws_follow_on_and_a_seed_restarts_them) {
    t4_seed(5);
    Tensor4D *first = t4_rand(T4_SHAPE(64)), *second = t4_rand(T4_SHAPE(10));
    t4_seed(5);
    assert_equal(t4_rand(T4_SHAPE(74)), t4_concat(0, first, second));
    t4_seed(6);
    ck_assert_double_eq(t4_item(t4_sum(t4_eq(t4_rand(T4_SHAPE(64)), first))), 0);
}

// The bounds are five standard errors.
TEST(draws_have_the_right_moments) {
    T4Shape shape = T4_SHAPE(40000);
    Tensor4D *normal = t4_randn(shape), *dice = t4_cast(t4_randint(shape, -2, 4), T4_F32);
    ck_assert_double_eq_tol(t4_item(t4_mean(normal)), 0, 0.025);
    ck_assert_double_eq_tol(t4_item(t4_var(normal)), 1, 0.036);
    ck_assert_double_eq_tol(t4_item(t4_mean(t4_pow(normal, 4))), 3, 0.25);
    ck_assert_double_eq_tol(t4_item(t4_mean(dice)), 0.5, 0.043);
    assert_values(t4_amax(dice), 3);
    assert_values(t4_amax(t4_neg(dice)), 2);
    ck_assert_double_lt(t4_item(t4_amax(t4_rand(shape, .dtype = T4_F16))), 1);
    ck_assert_double_lt(t4_item(t4_amax(t4_rand(shape, .dtype = T4_BF16))), 1);
}
