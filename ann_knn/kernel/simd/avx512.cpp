// AVX-512 with VNNI: 64 products for one instruction.
#include <immintrin.h>

#define KNN_LANES 16
#define KNN_STRIP 4
#include "routines.hpp"
#include "x86.hpp"

namespace knn {
namespace {

Floats lower(Floats a, Floats b) { return _mm512_min_ps(a, b); }
Floats higher(Floats a, Floats b) { return _mm512_max_ps(a, b); }
Ints nearest(Floats values) { return Ints(_mm512_cvtps_epi32(values)); }
void write_bytes(uint8_t* to, Ints values) { write(to, _mm512_cvtepi32_epi8(__m512i(values))); }

unsigned below(Floats values, Floats threshold) {
    return _mm512_cmp_ps_mask(values, threshold, _CMP_LT_OQ);
}

void pack(unsigned mask, Floats scores, Ints ids, float* to_scores, int32_t* to_ids) {
    // Compressing in a register and storing it whole is much faster than a compressing store.
    write(to_scores, _mm512_mask_compress_ps(scores, __mmask16(mask), scores));
    write(to_ids, _mm512_mask_compress_epi32(__m512i(ids), __mmask16(mask), __m512i(ids)));
}

template <size_t Q, size_t B>
void dots(const int8_t* codes, const int8_t* ahead, const int32_t* starts, size_t groups,
          const Probe* probes, Ints (&out)[Q][B * PER_BLOCK]) {
    Ints sums[Q][B];
    KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
        KNN_UNROLLED (size_t b = 0; b < B; ++b) sums[q][b] = read<Ints>(starts + b * BLOCK);
    }
    for (size_t group = 0; group < groups; ++group) {
        Ints rows[B];
        KNN_UNROLLED (size_t b = 0; b < B; ++b) {
            rows[b] = read<Ints>(codes + (b * groups + group) * BLOCK * GROUP);
            fetch(ahead, (group * B + b) * BLOCK * GROUP);
        }
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            const Ints query = read<int32_t>(probes[q].code + group * GROUP) - Ints{};
            KNN_UNROLLED (size_t b = 0; b < B; ++b) {
                // With the intrinsic, GCC copies every sum on every turn.
                __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[q][b]) : "v"(query), "v"(rows[b]));
            }
        }
    }
    KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
        KNN_UNROLLED (size_t b = 0; b < B; ++b) out[q][b] = sums[q][b];
    }
}

}  // namespace

const Isa avx512 = KNN_ROUTINES("avx512");

}  // namespace knn
