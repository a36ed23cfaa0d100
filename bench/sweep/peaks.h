// What the machine can do at best, on the library's threads and instruction set.
#ifndef SWEEP_PEAKS_H
#define SWEEP_PEAKS_H

double peak_flops(void);
// Of a copy that is far larger than the caches, counting what it reads and what it writes.
double peak_bytes_a_second(void);

#endif
