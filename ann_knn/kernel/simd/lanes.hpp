// Vectors of KNN_LANES floats, in the notation that GCC and Clang share.
//
// Everything in this folder has internal linkage and uses no standard templates. Otherwise the
// linker could hand one instruction set's copy of a function to a processor that lacks it.
#pragma once

#include "../isa.hpp"

#define KNN_INLINE inline __attribute__((always_inline))
#define KNN_UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)

namespace knn {
namespace {

constexpr size_t LANES = KNN_LANES;
constexpr size_t PER_BLOCK = BLOCK / LANES;
constexpr float INF = __builtin_inff();

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

template <class Vector>
KNN_INLINE Vector read(const void* from) {
    Vector value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

template <class Vector>
KNN_INLINE void write(void* to, Vector value) {
    __builtin_memcpy(to, &value, sizeof value);
}

// In integers, as the address may lie past the end of the array.
KNN_INLINE void fetch(const void* start, size_t offset) {
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(start) + offset), 0, 2);
}

KNN_INLINE Floats all(float value) { return value - Floats{}; }

// What each instruction set's file defines:

KNN_INLINE Floats lower(Floats a, Floats b);
KNN_INLINE Floats higher(Floats a, Floats b);
KNN_INLINE Ints nearest(Floats values);
KNN_INLINE void write_bytes(uint8_t* to, Ints values);       // each from -128 to 127
KNN_INLINE unsigned below(Floats values, Floats threshold);  // a bit a lane
// Write the lanes in `mask` side by side. May write a whole vector.
KNN_INLINE void pack(unsigned mask, Floats scores, Ints ids, float* to_scores, int32_t* to_ids);
// The integer dot products of Q queries with the rows of B blocks, B at most KNN_STRIP.
// As many bytes as it reads are prefetched from `ahead`.
template <size_t Q, size_t B>
KNN_INLINE void dots(const int8_t* codes, const int8_t* ahead, const int32_t* starts, size_t groups,
                     const Probe* probes, Ints (&out)[Q][B * PER_BLOCK]);
// The dot products of one query's words with the codes of TILE records.
KNN_INLINE void word_dots(const int16_t* words, const int8_t* const (&codes)[TILE], size_t stride,
                          int32_t (&out)[TILE]);
// The squared distances from a point's levels to TILE rows of `size` bytes.
KNN_INLINE void nibble_squares(const int8_t* point, const uint8_t* const (&codes)[TILE],
                               size_t size, int32_t (&out)[TILE]);
// For each of Q queries and a block's rows, the sum of the table entries that its signs pick.
// As many bytes as it reads are prefetched from `ahead`.
template <size_t Q>
KNN_INLINE void look_up(const uint8_t* bits, const uint8_t* ahead, size_t bytes,
                        const Probe* probes, int32_t (&out)[Q][SIGN_BLOCK]);

// Append to a probe's finds the scores that lie under its threshold. `best` is the lowest in each
// lane, and ids(v) gives the ids of vector v.
template <size_t V, class Ids>
KNN_INLINE void report(Probe& probe, const Floats (&scores)[V], Floats best, Ids ids) {
    const Floats threshold = all(probe.threshold);
    if (!below(best, threshold)) return;
    size_t found = probe.found;
    KNN_UNROLLED (size_t v = 0; v < V; ++v) {
        const unsigned mask = below(scores[v], threshold);
        pack(mask, scores[v], ids(v), probe.scores + found, probe.ids + found);
        found += size_t(__builtin_popcount(mask));
    }
    probe.found = found;
}

// Each lane of `own` moves up by one, and the last of `before` comes first.
KNN_INLINE Floats shifted_up(Floats before, Floats own) {
#if KNN_LANES == 16
    return __builtin_shufflevector(before, own, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
                                   28, 29, 30);
#elif KNN_LANES == 8
    return __builtin_shufflevector(before, own, 7, 8, 9, 10, 11, 12, 13, 14);
#else
    return __builtin_shufflevector(before, own, 3, 4, 5, 6);
#endif
}

// Combine all lanes, halving their number each time.
template <class Combine>
KNN_INLINE float fold(Floats v, Combine combine) {
#if KNN_LANES == 16
    v = combine(
        v, __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7));
    v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3));
#elif KNN_LANES == 8
    v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
#endif
    return combine(combine(all(v[0]), all(v[2])), combine(all(v[1]), all(v[3])))[0];
}

KNN_INLINE float total(Floats v) {
    return fold(v, [](Floats a, Floats b) { return a + b; });
}
KNN_INLINE float lowest(Floats v) {
    return fold(v, [](Floats a, Floats b) { return lower(a, b); });
}
KNN_INLINE float highest(Floats v) {
    return fold(v, [](Floats a, Floats b) { return higher(a, b); });
}

}  // namespace
}  // namespace knn
