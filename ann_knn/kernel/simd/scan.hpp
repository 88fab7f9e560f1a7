// Project, quantise and score: the path from a query to its candidates.
#pragma once

#include "lanes.hpp"

namespace knn {
namespace {

template <size_t Q, size_t B>
KNN_INLINE void project_tile(const float* rows, size_t width, const float* basis, size_t stride,
                             float* out) {
    constexpr size_t V = B * PER_BLOCK;
    for (size_t first = 0; first < width; first += PANEL) {
        const size_t last = first + PANEL < width ? first + PANEL : width;
        Floats sums[Q][V] = {};
        for (size_t i = first; i < last; ++i) {
            KNN_UNROLLED (size_t v = 0; v < V; ++v) {
                const float* panel = basis + (v / PER_BLOCK * width + i) * BLOCK;
                const Floats column = read<Floats>(panel + v % PER_BLOCK * LANES);
                KNN_UNROLLED (size_t q = 0; q < Q; ++q) sums[q][v] += rows[q * width + i] * column;
            }
        }
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            KNN_UNROLLED (size_t v = 0; v < V; ++v) {
                float* to = out + q * stride + v * LANES;
                write(to, first ? read<Floats>(to) + sums[q][v] : sums[q][v]);
            }
        }
    }
}

// Strips of B blocks, then what is left in narrower ones.
template <size_t Q, size_t B = KNN_STRIP>
void project_from(size_t at, const float* rows, size_t width, const float* basis, size_t stride,
                  float* out) {
    for (; at + B * BLOCK <= stride; at += B * BLOCK) {
        project_tile<Q, B>(rows, width, basis + at * width, stride, out + at);
    }
    if constexpr (B > 1) project_from<Q, B - 1>(at, rows, width, basis, stride, out);
}

void project(const float* rows, size_t count, size_t width, const float* basis, size_t stride,
             float* out) {
    if (count == TILE) return project_from<TILE>(0, rows, width, basis, stride, out);
    for (size_t q = 0; q < count; ++q) {
        project_from<1>(0, rows + q * width, width, basis, stride, out + q * stride);
    }
}

Quantised quantise(const float* point, const float* centroid, size_t stride, int limit, int shift,
                   bool with_error, uint8_t* code) {
    const auto residual = [=](size_t i) {
        return read<Floats>(point + i) - read<Floats>(centroid + i);
    };
    Floats squares = {}, peaks = {};
    for (size_t i = 0; i < stride; i += LANES) {
        const Floats square = residual(i) * residual(i);
        squares += square;
        peaks = higher(peaks, square);
    }
    const float squared = total(squares);
    // Rounding adds at most 1/2 to each coordinate, and at most doubles it.
    float room = LONGEST_CODE - 0.5f * __builtin_sqrtf(float(stride));
    room = room > LONGEST_CODE / 2 ? room : LONGEST_CODE / 2;
    const float by_norm = squared / (room * room), by_peak = highest(peaks) / float(limit * limit);
    const bool usable = squared > 1e-30f && squared < INF;
    const float step = usable ? __builtin_sqrtf(by_norm > by_peak ? by_norm : by_peak) : 0;
    if (!usable) {
        __builtin_memset(code, shift, stride);
        return {0, squared, __builtin_sqrtf(squared)};
    }
    const float inverse = 1 / step;
    Floats errors = {};
    for (size_t i = 0; i < stride; i += LANES) {
        const Floats scaled = residual(i) * inverse;
        const Ints rounded = nearest(scaled);
        write_bytes(code + i, rounded + shift);
        const Floats error = scaled - __builtin_convertvector(rounded, Floats);
        errors += error * error;
    }
    return {step, squared, with_error ? step * __builtin_sqrtf(total(errors)) : 0};
}

template <size_t Q, size_t B>
KNN_INLINE void scan_tile(const Blocks& list, size_t first, Probe* probes) {
    constexpr size_t V = B * PER_BLOCK;
    constexpr int32_t counting[BLOCK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Ints products[Q][V];
    const size_t size = list.groups * BLOCK * GROUP;
    const int8_t* codes = list.codes + first * size;
    const int8_t* ahead = first + B < list.count ? codes + B * size : list.next ? list.next : codes;
    for (size_t at = 0; at < B * sizeof(Terms); at += 64) fetch(list.terms + first, at);
    dots<Q, B>(codes, ahead, list.starts + first * BLOCK, list.groups, probes, products);
    KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
        Probe& probe = probes[q];
        Floats scores[V], best = all(INF);
        KNN_UNROLLED (size_t v = 0; v < V; ++v) {
            const Terms& terms = list.terms[first + v / PER_BLOCK];
            const size_t lane = v % PER_BLOCK * LANES;
            const Floats dot = __builtin_convertvector(products[q][v], Floats);
            scores[v] = read<Floats>(terms.bias + lane) + probe.constant +
                        read<Floats>(terms.tail + lane) * probe.per_tail +
                        read<Floats>(terms.step + lane) * (dot * probe.per_dot + probe.per_step);
            best = lower(best, scores[v]);
        }
        report(probe, scores, best,
               [&](size_t v) { return read<Ints>(counting) + int32_t(first * BLOCK + v * LANES); });
    }
}

template <size_t Q, size_t B = KNN_STRIP>
void scan_from(size_t first, const Blocks& list, Probe* probes) {
    for (; first + B <= list.count; first += B) scan_tile<Q, B>(list, first, probes);
    if constexpr (B > 1) scan_from<Q, B - 1>(first, list, probes);
}

void scan(const Blocks& list, Probe* probes, size_t count) {
    static_assert(TILE == 4);
    if (count == 4) scan_from<4>(0, list, probes);
    if (count == 3) scan_from<3>(0, list, probes);
    if (count == 2) scan_from<2>(0, list, probes);
    if (count == 1) scan_from<1>(0, list, probes);
}

}  // namespace
}  // namespace knn
