// Views and the copies that rearrange, each against the same rearrangement of a plain array.
#include "reference/index.h"

typedef enum { RESHAPE, PERMUTE, SLICE, EXPAND, FLIP, CONCAT, RELAYOUT, KIND_COUNT } Kind;

typedef struct {
    Kind kind;
    T4Shape shape; // of the result
    int axis;
    T4Axes order;
    T4SliceOptions slice;
    Layout layout;
} Move;

// Deals the prime factors of the count out to new axes.
static T4Shape random_reshape(T4Shape shape) {
    T4Shape result = {random_int(1, 5), {1, 1, 1, 1, 1}};
    int64_t left = count_of(shape);
    for (int factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor)
            result.dims[random_int(0, result.rank - 1)] *= factor;
    return result;
}

static T4Axes random_order(int rank) {
    T4Axes order = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        int other = random_int(0, i);
        order.dims[i] = order.dims[other];
        order.dims[other] = i;
    }
    return order;
}

static Move random_move(T4Shape shape) {
    Move move = {random_int(0, KIND_COUNT - 1), shape, random_int(0, shape.rank - 1),
                 random_order(shape.rank), .layout = random_int(0, LAYOUT_COUNT - 1)};
    int64_t *size = &move.shape.dims[move.axis];
    if (move.kind == RESHAPE)
        move.shape = random_reshape(shape);
    for (int i = 0; move.kind == PERMUTE && i < shape.rank; i++)
        move.shape.dims[i] = shape.dims[move.order.dims[i]];
    if (move.kind == SLICE) {
        int start = random_int(0, (int)*size / 2), stop = random_int(start + 1, (int)*size);
        move.slice = (T4SliceOptions){start, stop, random_int(1, 3)};
        *size = (stop - start - 1) / move.slice.step + 1;
    }
    if ((move.kind == EXPAND && *size == 1) || move.kind == CONCAT)
        *size *= 2;
    return move;
}

static Tensor4D *apply_move(Tensor4D *x, const Move *move) {
    switch (move->kind) {
    case RESHAPE:
        return t4_reshape(x, move->shape);
    case PERMUTE:
        return t4_permute(x, move->order);
    case SLICE:
        return t4_slice_with(x, move->axis, move->slice);
    case EXPAND:
        return t4_expand(x, move->shape);
    case FLIP:
        return t4_flip(x, T4_AXES(move->axis));
    case CONCAT:
        return t4_concat(move->axis, x, t4_clone(x));
    default:
        return in_layout(x, move->layout);
    }
}

static double *plain_move(const double *values, T4Shape shape, const Move *move) {
    double *moved = new_values(move->shape);
    for (int64_t i = 0; i < count_of(move->shape); i++) {
        Index to = index_at(move->shape, i), from = to;
        int64_t *along = &from.dims[move->axis], size = shape.dims[move->axis];
        for (int axis = 0; move->kind == PERMUTE && axis < shape.rank; axis++)
            from.dims[move->order.dims[axis]] = to.dims[axis];
        if (move->kind == SLICE)
            *along = move->slice.start + *along * move->slice.step;
        if (move->kind == FLIP || move->kind == CONCAT)
            *along = move->kind == FLIP ? size - 1 - *along : *along % size;
        moved[i] = values[move->kind == RESHAPE ? i : position_of(shape, from)];
    }
    return moved;
}

enum { MOVES = 6 };

TEST(chains_of_moves_match_plain_arrays, .seeds = 100, .each_isa = true) {
    int rank = random_int(1, 5);
    Tensor4D *x = random_tensor(random_shape(rank, rank > 2 ? 4 : 40), random_int(T4_F32, T4_I64));
    const double *want = values_of(x);
    for (int i = 0; i < MOVES; i++) {
        Move move = random_move(t4_shape(x));
        want = plain_move(want, t4_shape(x), &move);
        x = apply_move(x, &move);
        assert_equal(x, tensor_of(want, move.shape, T4_F64));
    }
}

static Tensor4D *apply_moves(Tensor4D *const *inputs, const void *moves) {
    Tensor4D *x = inputs[0];
    for (int i = 0; i < MOVES; i++)
        x = apply_move(x, (const Move *)moves + i);
    return t4_square(x);
}

TEST(chains_of_moves_have_gradients, .seeds = 20) {
    Tensor4D *x = random_leaf(random_shape(random_int(1, 4), 4));
    Move moves[MOVES];
    for (int i = 0; i < MOVES; i++)
        moves[i] = random_move(i ? moves[i - 1].shape : t4_shape(x));
    assert_succeeds(t4_check_gradients(apply_moves, 1, &x, .attributes = moves));
}

TEST(large_transposes, .seeds = 2, .each_isa = true, .each_thread_count = true) {
    Tensor4D *x = random_tensor(T4_SHAPE(3, 131, 150), test_seed());
    Move move = {PERMUTE, T4_SHAPE(3, 150, 131), .order = T4_AXES(0, 2, 1)};
    assert_equal(t4_contiguous(apply_move(x, &move)),
                 tensor_of(plain_move(values_of(x), t4_shape(x), &move), move.shape, T4_F64));
}

TEST(views_share_data_and_copies_do_not) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 3));
    Tensor4D *view = t4_reshape(t4_transpose(x, 0, 1), T4_SHAPE(3, 1, -1));
    Tensor4D *same = t4_cast(t4_contiguous(x), T4_F32), *copy = t4_clone(x);
    t4_fill(t4_select(x, -1, -1), 1);
    assert_values(view, 0, 0, 0, 0, 1, 1);
    assert_values(same, 0, 0, 1, 0, 0, 1);
    assert_values(copy, 0, 0, 0, 0, 0, 0);
}

TEST(slices_end_as_in_python) {
    Tensor4D *x = t4_arange(0, 5, 1);
    assert_values(t4_slice(x, 0, .start = -2), 3, 4);
    assert_values(t4_slice(x, 0, .start = INT64_MIN, .stop = -3), 0, 1);
    assert_values(t4_slice(x, 0, .start = 1, .step = INT64_MAX), 1);
    assert_shape(t4_slice(x, 0, .start = 4, .stop = 2), 0);
}

TEST(empty_tensors_move_too) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 3, 2));
    assert_shape(t4_flip(t4_flatten(t4_channels_last(x)), T4_AXES(0, 1)), 0, 6);
    Tensor4D *joined = t4_concat(0, x, t4_ones(T4_SHAPE(1, 3, 2), .dtype = T4_F64), x);
    assert_values(t4_sum(joined), 6);
    assert_shape(t4_grad(t4_sum(joined), x), 0, 3, 2);
}

TEST(concat_takes_any_number_of_parts) {
    Tensor4D *parts[3 * T4_MAX_INPUTS], *grads[LENGTH(parts)];
    for (int i = 0; i < LENGTH(parts); i++)
        parts[i] = t4_full(T4_SHAPE(1), i, .requires_grad = true);
    Tensor4D *joined = t4_concat_with(0, LENGTH(parts), parts);
    assert_succeeds(t4_grads(t4_sum(t4_square(joined)), LENGTH(parts), parts, grads));
    assert_equal(t4_concat_with(0, LENGTH(grads), grads), t4_arange(0, 2 * LENGTH(parts), 2));
}

TEST(misused_moves_are_named) {
    Tensor4D *x = t4_ones(T4_SHAPE(2, 3));
    assert_fails(t4_reshape(x, T4_SHAPE(4, -1)), "reshape: ", "[2,3]", "[4,-1]");
    assert_fails(t4_reshape(x, T4_SHAPE(-1, -1)), "reshape: ", "-1");
    assert_fails(t4_reshape(x, T4_SHAPE(1LL << 62, 4)), "reshape: ", "overflows");
    assert_fails(t4_permute(x, T4_AXES(0, 0)), "permute: ", "[0,0]", "[2,3]");
    assert_fails(t4_transpose(x, 0, 2), "transpose: ", "no axis 2");
    assert_fails(t4_expand(x, T4_SHAPE(4, 3)), "expand: ", "[2,3]", "[4,3]");
    assert_fails(t4_slice(x, 0, .step = 0), "slice: ", "step 0", "[2,3]");
    assert_fails(t4_select(x, 1, 3), "select: ", "[2,3]", "position 3");
    assert_fails(t4_squeeze(x, 0), "squeeze: ", "[2,3]");
    assert_fails(t4_unsqueeze(x, 3), "unsqueeze: ", "[2,3]");
    assert_fails(t4_flip(x, T4_AXES(0, 0)), "flip: ", "repeat");
    assert_fails(t4_concat(0, x, VECTOR(1, 2, 3)), "concat: ", "[2,3]", "[3]");
    assert_fails(t4_concat(0, x, t4_cast(x, T4_F16)), "concat: ", "mixed dtypes");
    assert_fails(t4_cast(x, 99), "cast: ", "dtype number 99");
}

static void moving_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3, 2));
    Tensor4D *y = t4_flatten(t4_channels_last(t4_concat(1, x, t4_flip(x, T4_AXES(0)))));
    y = t4_expand(t4_select(t4_transpose(t4_cast(y, T4_F32), 0, 1), 1, 0), T4_SHAPE(2, -1));
    t4_grad(t4_sum(t4_grad(t4_sum(t4_square(y)), x)), x);
}

TEST(moves_survive_failed_allocations) {
    assert_survives_failed_allocations(moving_step);
}
