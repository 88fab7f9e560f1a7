// Plain loops for any processor, and the reference that the others are tested against.
#define KNN_LANES 4
#define KNN_STRIP 1
#include "routines.hpp"

namespace knn {
namespace {

template <class Vector, class Lane>
KNN_INLINE Vector each(Lane lane) {
    return Vector{lane(0), lane(1), lane(2), lane(3)};
}

Floats lower(Floats a, Floats b) {
    return each<Floats>([=](int i) { return a[i] < b[i] ? a[i] : b[i]; });
}

Floats higher(Floats a, Floats b) {
    return each<Floats>([=](int i) { return a[i] > b[i] ? a[i] : b[i]; });
}

Ints nearest(Floats values) {
    return each<Ints>([=](int i) { return int32_t(__builtin_rintf(values[i])); });
}

void write_bytes(uint8_t* to, Ints values) {
    for (size_t i = 0; i < LANES; ++i) to[i] = uint8_t(values[i]);
}

unsigned below(Floats values, Floats threshold) {
    unsigned mask = 0;
    for (size_t i = 0; i < LANES; ++i) mask |= unsigned(values[i] < threshold[i]) << i;
    return mask;
}

void pack(unsigned mask, Floats scores, Ints ids, float* to_scores, int32_t* to_ids) {
    for (size_t i = 0, kept = 0; i < LANES; kept += mask >> i++ & 1) {
        to_scores[kept] = scores[i];
        to_ids[kept] = ids[i];
    }
}

template <size_t Q, size_t B>
void dots(const int8_t* codes, const int8_t*, const int32_t* starts, size_t groups,
          const Probe* probes, Ints (&out)[Q][B * PER_BLOCK]) {
    for (size_t q = 0; q < Q; ++q) {
        int32_t sums[BLOCK];
        __builtin_memcpy(sums, starts, sizeof sums);
        for (size_t group = 0; group < groups; ++group) {
            for (size_t row = 0; row < BLOCK; ++row) {
                for (size_t i = 0; i < GROUP; ++i) {
                    sums[row] += codes[(group * BLOCK + row) * GROUP + i] *
                                 probes[q].code[group * GROUP + i];
                }
            }
        }
        __builtin_memcpy(out[q], sums, sizeof sums);
    }
}

}  // namespace

const Isa portable = KNN_ROUTINES("portable");

}  // namespace knn
