// Keep the lowest scores. Bisecting on the threshold needs only counts, which vectors do quickly,
// where a heap or a quickselect would mispredict a branch for each element.
#pragma once

#include "lanes.hpp"

namespace knn {
namespace {

KNN_INLINE size_t count_below(const float* scores, size_t count, float threshold) {
    size_t found = 0;
    for (size_t i = 0; i < count; i += LANES) {
        found += size_t(__builtin_popcount(below(read<Floats>(scores + i), all(threshold))));
    }
    return found;
}

KNN_INLINE size_t keep_below(float* scores, int32_t* ids, size_t count, float threshold) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i += LANES) {
        const Floats some = read<Floats>(scores + i);
        const unsigned mask = below(some, all(threshold));
        pack(mask, some, read<Ints>(ids + i), scores + kept, ids + kept);
        kept += size_t(__builtin_popcount(mask));
    }
    write(scores + kept, all(INF));
    return kept;
}

float cut(float* scores, int32_t* ids, size_t& count, size_t least, size_t most) {
    if (count <= most) return INF;
    write(scores + count, all(scores[0]));
    Floats lows = all(INF), highs = all(-INF);
    for (size_t i = 0; i < count; i += LANES) {
        lows = lower(lows, read<Floats>(scores + i));
        highs = higher(highs, read<Floats>(scores + i));
    }
    write(scores + count, all(INF));

    // Under `low` are too few, and up to `high` too many.
    float low = lowest(lows), high = highest(highs);
    for (float middle; middle = low / 2 + high / 2, low < middle && middle < high;) {
        const size_t under = count_below(scores, count, middle);
        if (under < least) {
            low = middle;
            continue;
        }
        high = middle;
        if (under <= most || 2 * under <= count) count = keep_below(scores, ids, count, middle);
        if (under <= most) return middle;
    }

    // Equal scores straddle the cut. The first of them stay.
    const float tied = count_below(scores, count, high) < least ? high : low;
    size_t room = least - count_below(scores, count, tied), kept = 0;
    for (size_t i = 0; i < count; ++i) {
        if (scores[i] < tied || (scores[i] == tied && room && room--)) {
            scores[kept] = scores[i];
            ids[kept++] = ids[i];
        }
    }
    count = kept;
    return tied;
}

}  // namespace
}  // namespace knn
