// The random transforms. All is drawn on the device, and a transform that does not apply to an
// image gets the amount 0.
#include "tensor4d/augment.h"

#include "ops/op.h"
#include "tensor4d/linear.h"
#include "tensor4d/stylegan_ops.h"

// ---- Drawing amounts, [N, 1, 1]

typedef struct {
    int64_t batch;
    Tensor4D *p;
    unsigned transforms;
} Dice;

static Tensor4D *uniform(const Dice *dice, double low, double high) {
    Tensor4D *draws = t4_rand(T4_SHAPE(dice->batch, 1, 1), .dtype = dice->p->dtype);
    return t4_affine(t4_to_device(draws, dice->p->device), high - low, low);
}

static Tensor4D *normal(const Dice *dice, double deviation) {
    Tensor4D *draws = t4_randn(T4_SHAPE(dice->batch, 1, 1), .dtype = dice->p->dtype);
    return t4_mul_scalar(t4_to_device(draws, dice->p->device), deviation);
}

static Tensor4D *one_of(const Dice *dice, int count) {
    return t4_floor(uniform(dice, 0, count));
}

// 1 for the images that a transform applies to, and else 0.
static Tensor4D *chosen(const Dice *dice, T4Augmentation transform, Tensor4D *chance) {
    return t4_lt(uniform(dice, 0, 1), t4_mul_scalar(chance, (dice->transforms & transform) != 0));
}

static Tensor4D *sometimes(const Dice *dice, T4Augmentation transform, Tensor4D *amounts) {
    return t4_mul(amounts, chosen(dice, transform, dice->p));
}

static Tensor4D *random_factor(const Dice *dice, T4Augmentation transform, double octaves) {
    return t4_exp(sometimes(dice, transform, normal(dice, octaves * M_LN2)));
}

static Tensor4D *random_sign(const Dice *dice, T4Augmentation transform) {
    return t4_affine(sometimes(dice, transform, one_of(dice, 2)), -2, 1);
}

static bool check_draw(T4Shape images, const Tensor4D *p) {
    if (images.rank == 4 && p->shape.rank == 0)
        return true;
    return t4_fail("images %s and strength %s are not [N, C, H, W] and a scalar",
                   t4_shape_text(images).text, T4_DIMS(p));
}

// ---- Geometry

// The columns of the map from the result to the source, [N, 2, 1] each. A transform of the image
// multiplies it from the right by its inverse.
typedef struct {
    Tensor4D *x, *y, *origin;
} Frame;

static void scale(Frame *frame, Tensor4D *x_factor, Tensor4D *y_factor) {
    frame->x = t4_div(frame->x, x_factor);
    frame->y = t4_div(frame->y, y_factor);
}

static void turn(Frame *frame, Tensor4D *angle) {
    Tensor4D *c = t4_cos(angle), *s = t4_sin(angle), *x = frame->x, *y = frame->y;
    frame->x = t4_sub(t4_mul(x, c), t4_mul(y, s));
    frame->y = t4_add(t4_mul(x, s), t4_mul(y, c));
}

static void shift(Frame *frame, Tensor4D *applies, Tensor4D *dx, Tensor4D *dy) {
    Tensor4D *offset = t4_add(t4_mul(frame->x, dx), t4_mul(frame->y, dy));
    frame->origin = t4_sub(frame->origin, t4_mul(offset, applies));
}

// There are two rotations, and at least one of them applies with probability p.
static void rotate(Frame *frame, const Dice *dice) {
    Tensor4D *chance = t4_affine(t4_sqrt(t4_affine(dice->p, -1, 1)), -1, 1);
    Tensor4D *applies = chosen(dice, T4_AUGMENT_ROTATE, chance);
    turn(frame, t4_mul(uniform(dice, -M_PI, M_PI), applies));
}

static Tensor4D *unit_column(const Tensor4D *like, double x, double y) {
    return t4_constant((double[]){x, y}, T4_SHAPE(2, 1), like->dtype, like->device);
}

// Each draw has a statement of its own, since C leaves the order of arguments open.
Tensor4D *t4_random_geometry(T4Shape images, Tensor4D *p, unsigned transforms) {
    T4Op op;
    if (!t4_op_begin(&op, "random_geometry", T4_FLOATS, T4_OPERANDS(1, &p)))
        return NULL;
    if (!check_draw(images, p))
        return t4_op_end(&op, NULL);
    const Dice *dice = &(Dice){images.dims[0], p, transforms};
    double reach_x = (double)images.dims[3] / 8, reach_y = (double)images.dims[2] / 8;
    Frame frame = {unit_column(p, 1, 0), unit_column(p, 0, 1), unit_column(p, 0, 0)};

    frame.x = t4_mul(frame.x, random_sign(dice, T4_AUGMENT_MIRROR));
    turn(&frame, t4_mul_scalar(sometimes(dice, T4_AUGMENT_QUARTERS, one_of(dice, 4)), M_PI_2));
    Tensor4D *dx = t4_round(uniform(dice, -reach_x, reach_x));
    Tensor4D *dy = t4_round(uniform(dice, -reach_y, reach_y));
    shift(&frame, chosen(dice, T4_AUGMENT_WHOLE_SHIFT, p), dx, dy);
    Tensor4D *factor = random_factor(dice, T4_AUGMENT_SCALE, 0.2);
    scale(&frame, factor, factor);
    rotate(&frame, dice);
    factor = random_factor(dice, T4_AUGMENT_STRETCH, 0.2);
    scale(&frame, factor, t4_reciprocal(factor));
    rotate(&frame, dice);
    dx = normal(dice, reach_x);
    dy = normal(dice, reach_y);
    shift(&frame, chosen(dice, T4_AUGMENT_SHIFT, p), dx, dy);
    return t4_op_end(&op, t4_contiguous(t4_concat(2, frame.x, frame.y, frame.origin)));
}

// ---- Colour

// Hue and saturation turn and scale the plane across the gray axis, which nothing else but
// contrast touches.
static Tensor4D *chroma_map(const Dice *dice, Tensor4D *contrast) {
    static const double ACROSS[] = {2, -1, -1, -1, 2, -1, -1, -1, 2}; // times 3
    static const double AROUND[] = {0, -1, 1, 1, 0, -1, -1, 1, 0};    // times sqrt(3)
    Tensor4D *hue = sometimes(dice, T4_AUGMENT_HUE, uniform(dice, -M_PI, M_PI));
    Tensor4D *gain = t4_mul(contrast, random_factor(dice, T4_AUGMENT_SATURATION, 1));
    Tensor4D *across = t4_constant(ACROSS, T4_SHAPE(3, 3), dice->p->dtype, dice->p->device);
    Tensor4D *around = t4_constant(AROUND, T4_SHAPE(3, 3), dice->p->dtype, dice->p->device);
    return t4_mul(gain, t4_add(t4_mul(across, t4_div_scalar(t4_cos(hue), 3)),
                               t4_mul(around, t4_div_scalar(t4_sin(hue), sqrt(3)))));
}

Tensor4D *t4_random_colours(T4Shape images, Tensor4D *p, unsigned transforms) {
    T4Op op;
    if (!t4_op_begin(&op, "random_colours", T4_FLOATS, T4_OPERANDS(1, &p)))
        return NULL;
    if (!check_draw(images, p))
        return t4_op_end(&op, NULL);
    int64_t channels = images.dims[1];
    if (channels != 1 && channels != 3)
        return t4_op_fail(&op, "images %s have neither 1 nor 3 channels",
                          t4_shape_text(images).text);
    const Dice *dice = &(Dice){images.dims[0], p, transforms};
    Tensor4D *brightness = sometimes(dice, T4_AUGMENT_BRIGHTNESS, normal(dice, 0.2));
    Tensor4D *contrast = random_factor(dice, T4_AUGMENT_CONTRAST, 0.5);
    Tensor4D *gray_gain = t4_mul(contrast, random_sign(dice, T4_AUGMENT_INVERT));
    Tensor4D *mix =
        channels == 1 ? gray_gain : t4_add(chroma_map(dice, contrast), t4_div_scalar(gray_gain, 3));
    Tensor4D *offset = t4_expand(t4_mul(brightness, gray_gain), T4_SHAPE(-1, channels, 1));
    return t4_op_end(&op, t4_contiguous(t4_concat(2, mix, offset)));
}

// ---- Applying them

static Tensor4D *recolour(Tensor4D *images, Tensor4D *maps) {
    T4Shape shape = t4_shape(images);
    Tensor4D *pixels =
        t4_reshape(images, T4_SHAPE(shape.dims[0], shape.dims[1], t4_count_from(shape, 2)));
    Tensor4D *mixed = t4_matmul(t4_slice(maps, 2, .stop = -1), pixels);
    return t4_reshape(t4_add(mixed, t4_slice(maps, 2, .start = -1)), shape);
}

Tensor4D *t4_augment(Tensor4D *images, Tensor4D *p, unsigned transforms) {
    T4Op op;
    if (!t4_op_begin(&op, "augment", T4_FLOATS, T4_OPERANDS(1, &images)))
        return NULL;
    T4Shape shape = images->shape;
    p = t4_cast(t4_detach(p), images->dtype);
    if (transforms & T4_AUGMENT_GEOMETRY)
        images = t4_warp(images, t4_random_geometry(shape, p, transforms));
    if (transforms & T4_AUGMENT_COLOUR)
        images = recolour(images, t4_random_colours(shape, p, transforms));
    return t4_op_end(&op, images);
}
