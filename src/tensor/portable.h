// Marks a small function that the CPU and the GPU both compile.
#ifndef T4_TENSOR_PORTABLE_H
#define T4_TENSOR_PORTABLE_H

#ifdef __CUDACC__
#define T4_PORTABLE static inline __host__ __device__
#else
#define T4_PORTABLE static inline
#endif

#endif
