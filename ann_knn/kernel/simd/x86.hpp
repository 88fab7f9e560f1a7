// The primitives that AVX2 and AVX-512 share. They work on 256 bits.
#pragma once

#include <immintrin.h>

#include "lanes.hpp"

namespace knn {
namespace {

KNN_INLINE void write_totals(const __m256i (&sums)[TILE], int32_t (&out)[TILE]) {
    const __m256i halves =
        _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]), _mm256_hadd_epi32(sums[2], sums[3]));
    write(out, _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

void word_dots(const int16_t* words, const int8_t* const (&codes)[TILE], size_t stride,
               int32_t (&out)[TILE]) {
    __m256i sums[TILE] = {};
    for (size_t i = 0; i < stride; i += 16) {
        const __m256i query = read<__m256i>(words + i);
        KNN_UNROLLED (size_t r = 0; r < TILE; ++r) {
            const __m256i code = _mm256_cvtepi8_epi16(read<__m128i>(codes[r] + i));
            sums[r] = _mm256_add_epi32(sums[r], _mm256_madd_epi16(code, query));
            __asm__("" : "+x"(sums[r]));  // or GCC copies every sum on every turn
        }
    }
    write_totals(sums, out);
}

void nibble_squares(const int8_t* point, const uint8_t* const (&codes)[TILE], size_t size,
                    int32_t (&out)[TILE]) {
    const __m256i nibble = _mm256_set1_epi8(15), ones = _mm256_set1_epi16(1);
    const __m256i levels = _mm256_broadcastsi128_si256(read<__m128i>(LEVELS));
    const auto squares = [&](__m256i nibbles, __m256i own) {
        const __m256i gaps =
            _mm256_abs_epi8(_mm256_sub_epi8(_mm256_shuffle_epi8(levels, nibbles & nibble), own));
        return _mm256_madd_epi16(_mm256_maddubs_epi16(gaps, gaps), ones);
    };
    __m256i sums[TILE] = {};
    for (size_t i = 0; i < size; i += NIBBLE_RUN) {
        const __m256i low = read<__m256i>(point + 2 * i);
        const __m256i high = read<__m256i>(point + 2 * i + NIBBLE_RUN);
        KNN_UNROLLED (size_t r = 0; r < TILE; ++r) {
            const __m256i code = read<__m256i>(codes[r] + i);
            const __m256i both =
                _mm256_add_epi32(squares(code, low), squares(_mm256_srli_epi16(code, 4), high));
            sums[r] = _mm256_add_epi32(sums[r], both);
        }
    }
    write_totals(sums, out);
}

KNN_INLINE __m256i pick(const uint8_t* table, __m256i nibbles) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read<__m128i>(table)), nibbles);
}

KNN_INLINE void write_widened(int32_t* to, __m256i words) {
    write(to, _mm256_cvtepu16_epi32(_mm256_castsi256_si128(words)));
    write(to + 8, _mm256_cvtepu16_epi32(_mm256_extracti128_si256(words, 1)));
}

template <size_t Q>
void look_up(const uint8_t* bits, const uint8_t* ahead, size_t bytes, const Probe* probes,
             int32_t (&out)[Q][SIGN_BLOCK]) {
    const __m256i nibble = _mm256_set1_epi8(15);
    // Pairs of bytes are summed as words, and the upper bytes once more alone, to take them out.
    __m256i pairs[Q] = {}, uppers[Q] = {};
    for (size_t first = 0; first < bytes; first += TABLE_RUN) {
        __m256i run[Q];
        KNN_UNROLLED (size_t i = 0; i < TABLE_RUN; ++i) {
            const size_t at = (first + i) * SIGN_BLOCK;
            const __m256i signs = read<__m256i>(bits + at);
            const __m256i low = signs & nibble, high = _mm256_srli_epi16(signs, 4) & nibble;
            if (i % 2 == 0) fetch(ahead, at);
            KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
                const uint8_t* tables = probes[q].code + at;
                const __m256i both = _mm256_add_epi8(pick(tables, low), pick(tables + 16, high));
                run[q] = i ? _mm256_add_epi8(run[q], both) : both;
                __asm__("" : "+x"(run[q]));  // or GCC puts the additions off, and spills
            }
        }
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            pairs[q] = _mm256_add_epi16(pairs[q], run[q]);
            uppers[q] = _mm256_add_epi16(uppers[q], _mm256_srli_epi16(run[q], 8));
        }
    }
    KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
        write_widened(out[q], _mm256_sub_epi16(pairs[q], _mm256_slli_epi16(uppers[q], 8)));
        write_widened(out[q] + 16, uppers[q]);
    }
}

}  // namespace
}  // namespace knn
