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

void word_dots(const int16_t* words, const int8_t* const (&codes)[TILE], size_t stride,
               int32_t (&out)[TILE]) {
    for (size_t record = 0; record < TILE; ++record) {
        int32_t sum = 0;
        for (size_t i = 0; i < stride; ++i) sum += words[i] * codes[record][i];
        out[record] = sum;
    }
}

void nibble_squares(const int8_t* point, const uint8_t* const (&codes)[TILE], size_t size,
                    int32_t (&out)[TILE]) {
    for (size_t row = 0; row < TILE; ++row) {
        int32_t sum = 0;
        for (size_t i = 0; i < size; ++i) {
            const int8_t* own = point + i + i / NIBBLE_RUN * NIBBLE_RUN;
            const int32_t low = LEVELS[codes[row][i] % 16] - own[0];
            const int32_t high = LEVELS[codes[row][i] / 16] - own[NIBBLE_RUN];
            sum += low * low + high * high;
        }
        out[row] = sum;
    }
}

template <size_t Q>
void look_up(const uint8_t* bits, const uint8_t*, size_t bytes, const Probe* probes,
             int32_t (&out)[Q][SIGN_BLOCK]) {
    for (size_t q = 0; q < Q; ++q) {
        for (size_t place = 0; place < SIGN_BLOCK; ++place) {
            int32_t sum = 0;
            for (size_t byte = 0; byte < bytes; ++byte) {
                const uint8_t signs = bits[byte * SIGN_BLOCK + place];
                const uint8_t* tables = probes[q].code + 32 * byte;
                sum += tables[signs % 16] + tables[16 + signs / 16];
            }
            out[q][place / 2 + place % 2 * 16] = sum;
        }
    }
}

}  // namespace

const Isa portable = KNN_ROUTINES("portable");

}  // namespace knn
