// The Gram matrix of a query's offsets to some stored rows, and the solution of such a system.
#pragma once

#include "measure.hpp"

namespace knn {
namespace {

// out = (row * weight - query) * scale, in the stored precision so that near rows do not cancel.
template <class Value, class Stored>
KNN_INLINE void write_offset(const Stored* __restrict row, const Value* __restrict query,
                             bool normalizes, Value scale, size_t size, float* __restrict out) {
    Value weight = 1;
    if (normalizes) {
        Value squared = 0;
#pragma omp simd reduction(+ : squared)
        for (size_t i = 0; i < size; ++i) squared += Value(row[i]) * Value(row[i]);
        weight = squared > 0 ? Value(1 / __builtin_sqrt(double(squared))) : 0;
    }
    for (size_t i = 0; i < size; ++i) out[i] = float((Value(row[i]) * weight - query[i]) * scale);
}

void offsets(const Matrix& data, const int64_t* rows, size_t count, const double* query,
             bool normalizes, double scale, size_t stride, float* out) {
    float* narrow = out + count * stride;
    for (size_t i = 0; i < data.columns; ++i) narrow[i] = float(query[i]);
    typed(data, [&](const auto* stored) {
        for (size_t n = 0; n < count; ++n, out += stride) {
            if (n + 2 < count) data.prefetch(size_t(rows[n + 2]));
            const auto* row = stored + size_t(rows[n]) * data.columns;
            if constexpr (sizeof *stored == sizeof(double)) {
                write_offset(row, query, normalizes, scale, data.columns, out);
            } else {
                write_offset(row, narrow, normalizes, float(scale), data.columns, out);
            }
        }
    });
}

void gram(const float* points, size_t count, size_t stride, size_t width, float* out) {
    for (size_t i = 0; i < count; i += GRAM_TILE) {
        for (size_t j = 0; j <= i; j += GRAM_TILE) {
            Floats sums[GRAM_TILE][GRAM_TILE] = {};
            for (size_t at = 0; at < stride; at += LANES) {
                KNN_UNROLLED (size_t a = 0; a < GRAM_TILE; ++a) {
                    const Floats own = read<Floats>(points + (i + a) * stride + at);
                    KNN_UNROLLED (size_t b = 0; b < GRAM_TILE; ++b) {
                        sums[a][b] += own * read<Floats>(points + (j + b) * stride + at);
                    }
                }
            }
            KNN_UNROLLED (size_t a = 0; a < GRAM_TILE; ++a) {
                KNN_UNROLLED (size_t b = 0; b < GRAM_TILE; ++b) {
                    out[(j + b) * width + i + a] = total(sums[a][b]);
                }
            }
        }
    }
}

// Gaussian elimination, which needs no pivoting here. Whole vectors also pass over the entries
// below the diagonal, which nothing reads.
void solve(float* matrix, size_t count, size_t width, float* solution) {
    for (size_t i = 0; i < count; ++i) solution[i] = 1;
    for (size_t i = 0; i < count; ++i) {
        const float* pivot = matrix + i * width;
        const float inverse = 1 / pivot[i];
        for (size_t j = i + 1; j < count; ++j) {
            const float factor = pivot[j] * inverse;
            float* line = matrix + j * width;
            for (size_t at = j / LANES * LANES; at < count; at += LANES) {
                write(line + at, read<Floats>(line + at) - factor * read<Floats>(pivot + at));
            }
            solution[j] -= factor * solution[i];
        }
    }
    for (size_t i = count; i--;) {
        const float* line = matrix + i * width;
        const float known = sum<float>(
            count - i - 1, [=](size_t n) { return line[i + 1 + n] * solution[i + 1 + n]; });
        solution[i] = (solution[i] - known) / line[i];
    }
}

}  // namespace
}  // namespace knn
