// Copies of a product's operands in the form that the register tile reads fastest.
#ifndef T4_CPU_PACK_H
#define T4_CPU_PACK_H

#include "cpu/kernels/tile.h"

// to[k * width + n] = b[offsets[k] + n * step], with zeros up to a whole vector.
#define pack_panel VARIANT(pack_panel)
void pack_panel(real *to, int64_t width, const real *b, const int64_t *offsets, int64_t depth,
                int64_t columns, int64_t step);

// ---- For bf16 products

// Joins each two rows of a packed panel into one, in place.
#define pair_panel VARIANT(pair_panel)
void pair_panel(real *packed, int64_t width, int64_t depth, int64_t columns);

// Gives the panel on a paired copy of its `a`. That takes rows * depth / 2 values of `copy`, both
// rounded up to whole vectors, and the two tables.
#define with_paired_rows VARIANT(with_paired_rows)
Panel with_paired_rows(Panel panel, real *copy, int64_t *a_rows, int64_t *a_depth);

#endif
