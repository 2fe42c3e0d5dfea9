/* Memory bandwidth on huge pages, in the manner of STREAM.
 *
 * Build: gcc -O3 -march=native -fopenmp stream.c -o stream
 * Usage: stream CELLS THREADS
 *
 * Prints the median GB/s of three sweeps over arrays of CELLS doubles, and the best of them as
 * `gbs`. Only the bytes that a loop names are counted, so each avoids the hidden read that an
 * ordinary store to a fresh line costs. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#ifdef __AVX__
#include <immintrin.h>
#endif

enum { REPEATS = 9, HUGE_PAGE = 2 << 20 };

static long cells;
static double *a, *b, *c, total;

/* Scaled, so that it cannot become a memcpy. */
static void copy(void) {
#pragma omp parallel for schedule(static)
#ifdef __AVX__
    for (long i = 0; i < cells; i += 4) _mm256_stream_pd(a + i, _mm256_load_pd(b + i) * 3);
#else
    for (long i = 0; i < cells; i++) a[i] = b[i] * 3;
#endif
}

static void update(void) {
#pragma omp parallel for simd schedule(static)
    for (long i = 0; i < cells; i++) a[i] += b[i] * 3 + c[i];
}

static void dot(void) {
    double sum = 0;
#pragma omp parallel for simd schedule(static) reduction(+ : sum)
    for (long i = 0; i < cells; i++) sum += a[i] * c[i];
    total = sum;
}

/* Each array starts at its own offset in a page, so that they do not fight over cache sets. */
static double *array(int number) {
    size_t bytes = (cells * sizeof(double) / HUGE_PAGE + 2) * HUGE_PAGE;
    double *values = aligned_alloc(HUGE_PAGE, bytes);
    if (!values) {
        fputs("stream: out of memory\n", stderr);
        exit(1);
    }
#ifdef MADV_HUGEPAGE
    madvise(values, bytes, MADV_HUGEPAGE);
#endif
    values += number * 168;
#pragma omp parallel for schedule(static)
    for (long i = 0; i < cells; i++) values[i] = number;
    return values;
}

static int ascending(const void *left, const void *right) {
    double x = *(const double *)left, y = *(const double *)right;
    return (x > y) - (x < y);
}

static double median_gbs(void (*sweep)(void), int bytes_per_cell) {
    double seconds[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double began = omp_get_wtime();
        sweep();
        seconds[repeat] = omp_get_wtime() - began;
    }
    qsort(seconds, REPEATS, sizeof *seconds, ascending);
    return 1e-9 * bytes_per_cell * cells / seconds[REPEATS / 2];
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: stream CELLS THREADS\n", stderr);
        return 2;
    }
    cells = atol(argv[1]) / 4 * 4;
    omp_set_num_threads(atoi(argv[2]));
    a = array(0), b = array(1), c = array(2);

    double copied = median_gbs(copy, 16);
    double updated = median_gbs(update, 32);
    double read = median_gbs(dot, 16);
    double best = copied > updated ? copied : updated;
    printf("copy_gbs=%.1f update_gbs=%.1f read_gbs=%.1f gbs=%.1f checksum=%.17g\n", copied, updated,
           read, best > read ? best : read, total);
}
