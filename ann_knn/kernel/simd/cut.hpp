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

size_t between(float* scores, const int32_t* ids, size_t count, float low, float high,
               float* to_scores, int32_t* to_ids) {
    write(scores + count, all(INF));
    size_t kept = 0;
    for (size_t i = 0; i < count; i += LANES) {
        const Floats some = read<Floats>(scores + i);
        const unsigned mask = below(some, all(high)) & ~below(some, all(low));
        pack(mask, some, read<Ints>(ids + i), to_scores + kept, to_ids + kept);
        kept += size_t(__builtin_popcount(mask));
    }
    return kept;
}

struct Extremes {
    float low, high;
};

// It leaves a vector of infinities after the scores.
KNN_INLINE Extremes extremes(float* scores, size_t count) {
    write(scores + count, all(scores[0]));
    Floats lows = all(INF), highs = all(-INF);
    for (size_t i = 0; i < count; i += LANES) {
        lows = lower(lows, read<Floats>(scores + i));
        highs = higher(highs, read<Floats>(scores + i));
    }
    write(scores + count, all(INF));
    return {lowest(lows), highest(highs)};
}

float select(float* scores, size_t count, size_t place) {
    auto [low, high] = extremes(scores, count);  // the answer lies between them
    for (float middle; middle = low / 2 + high / 2, low < middle && middle < high;) {
        const size_t under = count_below(scores, count, middle);
        if (under == place) {
            Floats kept = all(low);
            for (size_t i = 0; i < count; i += LANES) {
                const Floats some = read<Floats>(scores + i);
                kept = higher(kept, some < middle ? some : kept);
            }
            return highest(kept);
        }
        low = under < place ? middle : low;
        high = under < place ? high : middle;
    }
    return count_below(scores, count, high) < place ? high : low;
}

void minima(float* scores, size_t count, size_t groups, float* out) {
    write(scores + count, all(INF));
    for (size_t first = 0; first < groups; first += LANES) {
        Floats least = all(INF);
        for (size_t i = first; i < count; i += groups)
            least = lower(least, read<Floats>(scores + i));
        write(out + first, least);
    }
}

float cut(float* scores, int32_t* ids, size_t& count, size_t least, size_t most) {
    if (count <= most) return INF;
    auto [low, high] =
        extremes(scores, count);  // under one are too few, and up to the other too many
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
