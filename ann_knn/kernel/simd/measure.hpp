// True distances, as data/metrics.py defines them. These loops are left to the compiler to
// vectorise.
#pragma once

#include "lanes.hpp"

namespace knn {
namespace {

template <class Job>
KNN_INLINE void typed(const Matrix& matrix, Job job) {
    if (matrix.type == Type::u8) job(static_cast<const uint8_t*>(matrix.data));
    if (matrix.type == Type::f32) job(static_cast<const float*>(matrix.data));
    if (matrix.type == Type::f64) job(static_cast<const double*>(matrix.data));
}

// The sum of term(0) to term(size - 1).
template <class Total, class Term>
KNN_INLINE Total sum(size_t size, Term term) {
    Total result = 0;
    size_t done = 0;
    if constexpr (sizeof(Total) == sizeof(double)) {
        constexpr size_t PARTS =
            2 * LANES;  // several vectors, so that no addition waits for another
        Total parts[PARTS] = {};
        for (; done + PARTS <= size; done += PARTS) {
#pragma omp simd  // it only permits reordering, and links no runtime
            for (size_t i = 0; i < PARTS; ++i) parts[i] += term(done + i);
        }
        KNN_UNROLLED (size_t half = PARTS / 2; half; half /= 2) {
            KNN_UNROLLED (size_t i = 0; i < half; ++i) parts[i] += parts[half + i];
        }
        result = parts[0];
    }
#pragma omp simd reduction(+ : result)
    for (size_t i = done; i < size; ++i) result += term(i);
    return result;
}

void load(const Matrix& from, size_t row, Query& query) {
    constexpr size_t MAX_BYTES = 1 << 15;  // 255 * 255 * this fits in 32 bits
    const size_t size = from.columns;
    double* __restrict values = query.values;
    int16_t* __restrict bytes = query.bytes;
    typed(from, [&](const auto* data) {
        const auto* __restrict x = data + row * size;
        for (size_t i = 0; i < size; ++i) values[i] = double(x[i]);
    });
    query.norm = __builtin_sqrt(sum<double>(size, [=](size_t i) { return values[i] * values[i]; }));
    query.is_bytes = bytes && size <= MAX_BYTES && query.norm < 1e6;
    if (!query.is_bytes) return;
    int64_t others = 0;
    for (size_t i = 0; i < size; ++i) {
        const int32_t byte = int32_t(values[i]) & 255;
        bytes[i] = int16_t(byte);
        others |= double(byte) != values[i];
    }
    query.is_bytes = !others;
}

double shift(const double* values, double weight, const double* centre, double scale, size_t size,
             float* out) {
    const auto at = [=](size_t i) { return (values[i] * weight - centre[i]) * scale; };
    const double squared = sum<double>(size, [=](size_t i) { return at(i) * at(i); });
    if (squared < FARTHEST * FARTHEST) {
        for (size_t i = 0; i < size; ++i) out[i] = float(at(i));
    } else {
        __builtin_memset(out, 0, size * sizeof(float));
    }
    return squared;
}

template <class Total, class Value, class Stored>
KNN_INLINE double distance(Metric metric, const Value* q, double norm, const Stored* x,
                           size_t size) {
    const auto gap = [=](size_t i) { return Value(q[i] - Value(x[i])); };
    if (metric == Metric::euclidean) {
        return __builtin_sqrt(double(sum<Total>(size, [=](size_t i) { return gap(i) * gap(i); })));
    }
    if (metric == Metric::manhattan) {
        return double(sum<Total>(size, [=](size_t i) { return gap(i) < 0 ? -gap(i) : gap(i); }));
    }
    const double dot = double(sum<Total>(size, [=](size_t i) { return q[i] * Value(x[i]); }));
    if (metric == Metric::dot) return 0.0 - dot;
    const Total squared = sum<Total>(size, [=](size_t i) { return Value(x[i]) * Value(x[i]); });
    const double norms = norm * __builtin_sqrt(double(squared));
    const double result = norms > 0 ? 1 - dot / norms : 1;
    return result < 1e-15 ? 0 : result;
}

void measure(Metric metric, const Query& query, const Matrix& data, const int32_t* rows,
             size_t count, double* out) {
    const size_t size = data.columns;
    typed(data, [&](const auto* stored) {
        for (size_t i = 0; i < AHEAD && i < count; ++i) data.prefetch(size_t(rows[i]));
        for (size_t i = 0; i < count; ++i) {
            if (i + AHEAD < count) data.prefetch(size_t(rows[i + AHEAD]));
            const auto* x = stored + size_t(rows[i]) * size;
            out[i] = sizeof *stored == 1 && query.is_bytes
                         ? distance<int32_t>(metric, query.bytes, query.norm, x, size)
                         : distance<double>(metric, query.values, query.norm, x, size);
        }
    });
}

}  // namespace
}  // namespace knn
