// Rotate and round a point, and compare it with records.
#pragma once

#include "lanes.hpp"

namespace knn {
namespace {

// Each pass is a step of a Hadamard transform, in the form that suits any even length.
void mix(float* point, size_t stride, const float* signs, size_t passes) {
    constexpr float ROOT_OF_HALF = 0.70710678f;
    const size_t half = stride / 2;
    for (size_t pass = 0; pass < passes; ++pass, signs += half) {
        const float* __restrict from = point + pass % 2 * stride;
        float* __restrict to = point + (pass + 1) % 2 * stride;
        for (size_t i = 0; i < half; ++i) {
            const float a = from[i] * ROOT_OF_HALF, b = from[half + i] * signs[i] * ROOT_OF_HALF;
            to[2 * i] = a + b;
            to[2 * i + 1] = a - b;
        }
    }
    if (passes % 2) __builtin_memcpy(point, point + stride, stride * sizeof(float));
}

KNN_INLINE Floats magnitude(Floats values) { return higher(values, -values); }

// A point whose coordinates are smaller than this, or not finite, counts as zero.
KNN_INLINE bool can_divide_by(float peak) { return peak > 1e-30f && peak < INF; }

Rounded round(const float* point, size_t stride, int limit, int16_t* words) {
    typedef int16_t Shorts __attribute__((vector_size(2 * LANES)));
    Floats peaks = {}, squares = {};
    for (size_t i = 0; i < stride; i += LANES) {
        peaks = higher(peaks, magnitude(read<Floats>(point + i)));
    }
    const float peak = highest(peaks), step = peak / float(limit);
    if (!can_divide_by(peak)) {
        __builtin_memset(words, 0, stride * sizeof *words);
        return {0, 0};
    }
    const float inverse = 1 / step;
    for (size_t i = 0; i < stride; i += LANES) {
        const Ints rounded = nearest(read<Floats>(point + i) * inverse);
        write(words + i, __builtin_convertvector(rounded, Shorts));
        const Floats kept = __builtin_convertvector(rounded, Floats);
        squares += kept * kept;
    }
    return {step, total(squares) * step * step};
}

float unpack(const int8_t* __restrict code, size_t stride, float step, float* __restrict point) {
    int32_t squares = 0;
    for (size_t i = 0; i < stride; ++i) squares += code[i] * code[i];
    for (size_t i = 0; i < stride; ++i) point[i] = step * code[i];
    return float(squares) * step * step;
}

void refine(const Words& point, const Records& records, const int32_t* rows, size_t count,
            size_t coming, float* out) {
    constexpr size_t ON_THEIR_WAY = 3 * TILE;
    const size_t stride = records.stride, size = stride + sizeof(Records::Footer);
    const auto record = [&](size_t i) {
        const size_t row = rows ? size_t(rows[i]) : i;
        return row < records.count ? records.bytes + row * size
                                   : records.added + (row - records.count) * size;
    };
    const size_t to_fetch = coming == IN_CACHE ? 0 : count + coming;
    size_t fetched = 0;
    for (size_t first = 0; first < count; first += TILE) {
        for (; fetched < to_fetch && fetched < first + ON_THEIR_WAY; ++fetched) {
            for (size_t at = 0; at < size; at += 64) __builtin_prefetch(record(fetched) + at);
            __builtin_prefetch(record(fetched) + size - 1);
        }
        const int8_t* codes[TILE];
        KNN_UNROLLED (size_t i = 0; i < TILE; ++i) {
            codes[i] = record(first + i < count ? first + i : first);
        }
        int32_t products[TILE];
        word_dots(point.words, codes, stride, products);
        KNN_UNROLLED (size_t i = 0; i < TILE; ++i) {
            const auto footer = read<Records::Footer>(codes[i] + stride);
            out[first + i] =
                point.constant + footer.bias + point.per_dot * footer.step * float(products[i]);
        }
    }
}

}  // namespace
}  // namespace knn
