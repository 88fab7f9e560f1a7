// What a walk does at every step: measure rows at 4 bits a coordinate, and keep the nearest.
#pragma once

#include "lanes.hpp"

namespace knn {
namespace {

void measure_nibbles(const int8_t* point, const Nibbles& nibbles, const int32_t* rows, size_t count,
                     size_t coming, float* out) {
    const size_t size = nibbles.size;
    const auto code = [&](size_t i) {
        const size_t row = size_t(rows[i]);
        return row < nibbles.count ? nibbles.bytes + row * size
                                   : nibbles.added + (row - nibbles.count) * size;
    };
    // GCC drops a call that only prefetches, unless it is inlined.
    const auto fetch_row = [&](size_t i) __attribute__((always_inline)) {
        const uint8_t* start = code(i);
        for (size_t at = 0; at < size; at += 64) __builtin_prefetch(start + at);
    };
    size_t fetched = count;
    for (size_t first = 0; first < count; first += TILE) {
        const uint8_t* codes[TILE];
        KNN_UNROLLED (size_t i = 0; i < TILE; ++i) {
            if (fetched < count + coming) fetch_row(fetched++);
            codes[i] = code(first + i < count ? first + i : first);
        }
        int32_t squares[TILE];
        nibble_squares(point, codes, size, squares);
        KNN_UNROLLED (size_t i = 0; i < TILE; ++i) out[first + i] = float(squares[i]);
    }
    while (fetched < count + coming) fetch_row(fetched++);
}

size_t find_lowest(float* scores, size_t count) {
    write(scores + count, all(INF));
    Floats lows = all(INF);
    for (size_t i = 0; i < count; i += LANES) lows = lower(lows, read<Floats>(scores + i));
    const Floats low = all(lowest(lows));
    for (size_t i = 0;; i += LANES) {
        const unsigned higher_ones = below(low, read<Floats>(scores + i));
        const size_t lane = size_t(__builtin_ctz(~higher_ones));
        if (lane < LANES) return i + lane;
    }
}

void insert_sorted(float* sorted, size_t size, const float* scores, size_t count) {
    for (size_t n = 0; n < count; ++n) {
        const Floats score = all(scores[n]);
        Floats before = all(-INF);
        for (size_t i = 0; i < size; i += LANES) {
            const Floats own = read<Floats>(sorted + i);
            write(sorted + i, lower(own, higher(shifted_up(before, own), score)));
            before = own;
        }
    }
}

}  // namespace
}  // namespace knn
