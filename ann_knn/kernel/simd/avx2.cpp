// AVX2: 32 products for one multiply and one add, summed in 16 bits.
#include <immintrin.h>

#define KNN_LANES 8
#define KNN_STRIP 1
#include "routines.hpp"
#include "x86.hpp"

namespace knn {
namespace {

Floats lower(Floats a, Floats b) { return _mm256_min_ps(a, b); }
Floats higher(Floats a, Floats b) { return _mm256_max_ps(a, b); }
Ints nearest(Floats values) { return Ints(_mm256_cvtps_epi32(values)); }

void write_bytes(uint8_t* to, Ints values) {
    const __m256i wide = __m256i(values);
    const __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    write(to, _mm_cvtsi128_si64(_mm_packs_epi16(words, words)));
}

unsigned below(Floats values, Floats threshold) {
    return unsigned(_mm256_movemask_ps(_mm256_cmp_ps(values, threshold, _CMP_LT_OQ)));
}

// For each mask, the positions of its set bits, a byte apiece.
constexpr struct Positions {
    uint64_t of[256] = {};
    constexpr Positions() {
        for (unsigned mask = 0; mask < 256; ++mask) {
            for (unsigned lane = 8; lane--;) {
                if (mask >> lane & 1) of[mask] = of[mask] << 8 | lane;
            }
        }
    }
} positions;

void pack(unsigned mask, Floats scores, Ints ids, float* to_scores, int32_t* to_ids) {
    const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(positions.of[mask])));
    write(to_scores, _mm256_permutevar8x32_ps(scores, order));
    write(to_ids, _mm256_permutevar8x32_epi32(__m256i(ids), order));
}

template <size_t Q, size_t B>
void dots(const int8_t* codes, const int8_t* ahead, const int32_t* starts, size_t groups,
          const Probe* probes, Ints (&out)[Q][B * PER_BLOCK]) {
    __m256i sums[Q][2] = {};  // two 16-bit sums a row, which may wrap
    for (size_t group = 0; group < groups; ++group, codes += BLOCK * GROUP) {
        const __m256i rows[2] = {read<__m256i>(codes), read<__m256i>(codes + 32)};
        fetch(ahead, group * BLOCK * GROUP);
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            const __m256i query = _mm256_set1_epi32(read<int32_t>(probes[q].code + group * GROUP));
            KNN_UNROLLED (size_t v = 0; v < 2; ++v) {
                sums[q][v] = _mm256_add_epi16(sums[q][v], _mm256_maddubs_epi16(query, rows[v]));
                __asm__("" : "+x"(sums[q][v]));  // or GCC copies every sum on every turn
            }
        }
    }
    KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
        KNN_UNROLLED (size_t v = 0; v < 2; ++v) {
            // The true total fits in 16 bits, so the low half of the wrapped one is right.
            const __m256i pairs = _mm256_madd_epi16(sums[q][v], _mm256_set1_epi16(1));
            const __m256i wrapped = _mm256_add_epi32(pairs, read<__m256i>(starts + v * LANES));
            out[q][v] = Ints(_mm256_srai_epi32(_mm256_slli_epi32(wrapped, 16), 16));
        }
    }
}

}  // namespace

const Isa avx2 = KNN_ROUTINES("avx2");

}  // namespace knn
