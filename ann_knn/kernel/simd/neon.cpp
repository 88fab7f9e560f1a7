// NEON, as every 64-bit Arm processor has it: 8 products an instruction, summed in 16 bits.
#include <arm_neon.h>

#define KNN_LANES 4
#define KNN_STRIP 1
#include "routines.hpp"

namespace knn {
namespace {

Floats lower(Floats a, Floats b) { return vminnmq_f32(a, b); }
Floats higher(Floats a, Floats b) { return vmaxnmq_f32(a, b); }
Ints nearest(Floats values) { return vcvtnq_s32_f32(values); }

void write_bytes(uint8_t* to, Ints values) {
    const int16x4_t words = vmovn_s32(values);
    write(to, vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(words, words))), 0));
}

unsigned below(Floats values, Floats threshold) {
    return vaddvq_u32(vandq_u32(vcltq_f32(values, threshold), uint32x4_t{1, 2, 4, 8}));
}

// For each mask, the bytes of the lanes that it selects.
constexpr struct Positions {
    uint8_t of[16][16] = {};
    constexpr Positions() {
        for (unsigned mask = 0; mask < 16; ++mask) {
            for (uint8_t byte = 0, kept = 0; byte < 16; ++byte) {
                if (mask >> byte / 4 & 1) of[mask][kept++] = byte;
            }
        }
    }
} positions;

void pack(unsigned mask, Floats scores, Ints ids, float* to_scores, int32_t* to_ids) {
    const uint8x16_t order = vld1q_u8(positions.of[mask]);
    write(to_scores, vqtbl1q_u8(vreinterpretq_u8_f32(scores), order));
    write(to_ids, vqtbl1q_u8(vreinterpretq_u8_s32(ids), order));
}

template <size_t Q, size_t B>
void dots(const int8_t* codes, const int8_t* ahead, const int32_t* starts, size_t groups,
          const Probe* probes, Ints (&out)[Q][B * PER_BLOCK]) {
    // Half a block at a time, so that the sums stay in registers.
    KNN_UNROLLED (size_t half = 0; half < PER_BLOCK; half += 2) {
        int16x8_t sums[Q][2][2] = {};  // four 16-bit sums a row, which may wrap
        for (size_t group = 0; group < groups; ++group) {
            const int8_t* from = codes + (group * BLOCK + half * LANES) * GROUP;
            const int8x16_t rows[2] = {vld1q_s8(from), vld1q_s8(from + 16)};
            if (half == 0) fetch(ahead, group * BLOCK * GROUP);
            KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
                const int32_t four = read<int32_t>(probes[q].code + group * GROUP);
                const int8x16_t query = vreinterpretq_s8_s32(vdupq_n_s32(four));
                KNN_UNROLLED (size_t v = 0; v < 2; ++v) {
                    sums[q][v][0] =
                        vmlal_s8(sums[q][v][0], vget_low_s8(rows[v]), vget_low_s8(query));
                    sums[q][v][1] = vmlal_high_s8(sums[q][v][1], rows[v], query);
                }
            }
        }
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            KNN_UNROLLED (size_t v = 0; v < 2; ++v) {
                // The true total fits in 16 bits, so the low half of the wrapped one is right.
                const int32x4_t start = vld1q_s32(starts + (half + v) * LANES);
                const int32x4_t wrapped =
                    vpadalq_s16(start, vpaddq_s16(sums[q][v][0], sums[q][v][1]));
                out[q][half + v] = vmovl_s16(vmovn_s32(wrapped));
            }
        }
    }
}

void word_dots(const int16_t* words, const int8_t* const (&codes)[TILE], size_t stride,
               int32_t (&out)[TILE]) {
    int32x4_t sums[TILE][2] = {};
    for (size_t i = 0; i < stride; i += 8) {
        const int16x8_t query = vld1q_s16(words + i);
        KNN_UNROLLED (size_t r = 0; r < TILE; ++r) {
            const int16x8_t code = vmovl_s8(vld1_s8(codes[r] + i));
            sums[r][0] = vmlal_s16(sums[r][0], vget_low_s16(code), vget_low_s16(query));
            sums[r][1] = vmlal_high_s16(sums[r][1], code, query);
        }
    }
    for (size_t r = 0; r < TILE; ++r) out[r] = vaddvq_s32(vaddq_s32(sums[r][0], sums[r][1]));
}

void nibble_squares(const int8_t* point, const uint8_t* const (&codes)[TILE], size_t size,
                    int32_t (&out)[TILE]) {
    const int8x16_t levels = vld1q_s8(LEVELS);
    const auto squares = [&](uint8x16_t nibbles, int8x16_t own) {  // two fit in 16 bits
        const uint8x16_t gaps = vreinterpretq_u8_s8(vabdq_s8(vqtbl1q_s8(levels, nibbles), own));
        return vmlal_high_u8(vmull_u8(vget_low_u8(gaps), vget_low_u8(gaps)), gaps, gaps);
    };
    uint32x4_t sums[TILE] = {};
    for (size_t i = 0; i < size; i += 16) {
        const int8_t* own = point + i + i / NIBBLE_RUN * NIBBLE_RUN;
        const int8x16_t low = vld1q_s8(own), high = vld1q_s8(own + NIBBLE_RUN);
        KNN_UNROLLED (size_t r = 0; r < TILE; ++r) {
            const uint8x16_t code = vld1q_u8(codes[r] + i);
            sums[r] = vpadalq_u16(sums[r], squares(code & 15, low) + squares(code >> 4, high));
        }
    }
    for (size_t r = 0; r < TILE; ++r) out[r] = int32_t(vaddvq_u32(sums[r]));
}

template <size_t Q>
void look_up(const uint8_t* bits, const uint8_t* ahead, size_t bytes, const Probe* probes,
             int32_t (&out)[Q][SIGN_BLOCK]) {
    uint16x8_t sums[Q][2][2] = {};  // for rows 0 to 15 and 16 to 31, in halves
    for (size_t first = 0; first < bytes; first += TABLE_RUN) {
        uint8x16_t run[Q][2] = {};
        KNN_UNROLLED (size_t byte = first; byte < first + TABLE_RUN; ++byte) {
            const uint8x16x2_t signs = vld2q_u8(bits + byte * SIGN_BLOCK);
            if (byte % 2 == 0) fetch(ahead, byte * SIGN_BLOCK);
            KNN_UNROLLED (size_t v = 0; v < 2; ++v) {
                const uint8x16_t low = signs.val[v] & 15, high = signs.val[v] >> 4;
                KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
                    const uint8_t* tables = probes[q].code + 32 * byte;
                    run[q][v] += vqtbl1q_u8(vld1q_u8(tables), low);
                    run[q][v] += vqtbl1q_u8(vld1q_u8(tables + 16), high);
                }
            }
        }
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            KNN_UNROLLED (size_t v = 0; v < 2; ++v) {
                sums[q][v][0] = vaddw_u8(sums[q][v][0], vget_low_u8(run[q][v]));
                sums[q][v][1] = vaddw_high_u8(sums[q][v][1], run[q][v]);
            }
        }
    }
    KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
        KNN_UNROLLED (size_t part = 0; part < 4; ++part) {
            const uint16x8_t eight = sums[q][part / 2][part % 2];
            write(out[q] + 8 * part, vmovl_u16(vget_low_u16(eight)));
            write(out[q] + 8 * part + 4, vmovl_high_u16(eight));
        }
    }
}

}  // namespace

const Isa neon = KNN_ROUTINES("neon");

}  // namespace knn
