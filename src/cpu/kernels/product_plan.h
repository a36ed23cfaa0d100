// How a product is split between threads, and cut into blocks that stay in cache.
#ifndef T4_CPU_PRODUCT_PLAN_H
#define T4_CPU_PRODUCT_PLAN_H

#include "cpu/kernels/product.h"
#include "cpu/kernels/tile.h"

enum { ROW_BLOCK = 2 * TILE_ROWS, FEW_ROWS = 4 * ROW_BLOCK, MOST_DEPTH = 1024 };

typedef struct {
    Product product;
    int64_t rows, depth, width;
    int threads, row_parts, column_parts, depth_parts;
    int64_t depth_block, column_block;
    bool packs, prefetches;
    bool in_bf16; // then a copy of some rows of `a` follows the block of b
    int64_t packed_size;

    // Workspaces, which the plan's user allocates.
    real *packed;   // a block of b for each part, or NULL if b is used where it lies
    real *partials; // [batch, depth_parts, rows, columns], if the depth is split
} Plan;

// The product's walks must be merged.
#define plan_product VARIANT(plan_product)
Plan plan_product(const Product *p);

#endif
