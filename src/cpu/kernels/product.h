// A blocked, threaded matrix product whose rows and depth are walks through memory.
#ifndef T4_CPU_PRODUCT_H
#define T4_CPU_PRODUCT_H

#include "cpu/kernels/epilogue.h"
#include "cpu/walk.h"

// c[c_rows(m) + n] = the sum over k of a[a_rows(m) + a_depth(k)] * b[b_depth(k) + n * b_step]
typedef struct {
    const real *a, *b;
    real *c;
    T4Walk a_rows, a_depth, b_depth, c_rows;
    int64_t columns, b_step;

    // That many products, whose operands are these distances apart.
    int64_t batch, a_batch, b_batch, c_batch;
    bool interleaved;     // they are groups of channels, and lie in the same cache lines
    const Finish *finish; // with this, each row is a pixel
} Product;

INLINE int64_t first_channel(const Product *p, int64_t index) {
    return p->interleaved ? index * p->c_batch : 0;
}

// Applies the epilogue to some rows and columns of one product.
INLINE void finish_rows(const Product *p, int64_t index, const int64_t *c_rows, int64_t rows,
                        T4Range columns) {
    int64_t channel = first_channel(p, index);
    finish_pixels(p->finish, p->c + index * p->c_batch - channel, c_rows, rows,
                  channel + columns.begin, columns.end - columns.begin);
}

#define run_product VARIANT(run_product)
void run_product(Product product);

// Each takes the product, whose walks are merged, if it has too few columns to fill the register
// tile and the vectors can run another way.
#define run_narrow_product VARIANT(run_narrow_product)
bool run_narrow_product(const Product *product);
#define run_narrow_transposed_product VARIANT(run_narrow_transposed_product)
bool run_narrow_transposed_product(const Product *product);

// The same if the depth is too short for the tile to pay.
#define run_shallow_product VARIANT(run_shallow_product)
bool run_shallow_product(const Product *product);

#endif
