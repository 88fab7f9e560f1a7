// One bit a coordinate: the signs of residuals, scored through look-up tables.
#pragma once

#include "records.hpp"

namespace knn {
namespace {

Signed sign(const float* point, const float* centroid, size_t stride, uint8_t* bits) {
    Floats squares = {}, sizes = {}, along = {};
    for (size_t first = 0; first < stride; first += BLOCK, bits += 2 * SIGN_BLOCK) {
        unsigned negative = 0;
        KNN_UNROLLED (size_t lane = 0; lane < BLOCK; lane += LANES) {
            const Floats centre = read<Floats>(centroid + first + lane);
            const Floats residual = read<Floats>(point + first + lane) - centre;
            negative |= below(residual, Floats{}) << lane;
            squares += residual * residual;
            sizes += magnitude(residual);
            along += Floats(Ints(centre) ^ ((residual < 0) & INT32_MIN));
        }
        bits[0] = uint8_t(negative);
        bits[SIGN_BLOCK] = uint8_t(negative >> 8);
    }
    return {total(squares), total(sizes), total(along)};
}

// The sign that each of 4 coordinates has in each of a table's 16 entries.
constexpr struct EntrySigns {
    float of[4][16] = {};
    constexpr EntrySigns() {
        for (unsigned i = 0; i < 4; ++i) {
            for (unsigned entry = 0; entry < 16; ++entry) of[i][entry] = entry >> i & 1 ? -1 : 1;
        }
    }
} entry_signs;

float tabulate(const float* point, size_t stride, uint8_t* table) {
    float peak = 0;
#pragma omp simd reduction(max : peak)
    for (size_t group = 0; group < stride / 4; ++group) {
        const auto size = [=](size_t i) { return __builtin_fabsf(point[4 * group + i]); };
        const float most = size(0) + size(1) + size(2) + size(3);
        peak = most > peak ? most : peak;
    }
    const float unit = peak / TABLE_LIMIT, inverse = can_divide_by(peak) ? 1 / unit : 0;
    for (size_t first = 0; first < stride; first += 4) {
        KNN_UNROLLED (size_t entry = 0; entry < 16; entry += LANES) {
            Floats sum = {};
            KNN_UNROLLED (size_t i = 0; i < 4; ++i) {
                sum += point[first + i] * read<Floats>(entry_signs.of[i] + entry);
            }
            write_bytes(table + 4 * first + entry, nearest(sum * inverse) + TABLE_LIMIT);
        }
    }
    return unit;
}

template <size_t Q>
void scan_signs_of(const SignBlocks& list, const SignBlocks& next, Probe* probes) {
    constexpr size_t V = SIGN_BLOCK / LANES, BLOCKS_AHEAD = 2;
    const size_t bytes = list.stride / 8, size = bytes * SIGN_BLOCK;
    for (size_t block = 0; block < list.count; ++block) {
        const bool is_near_end = block + BLOCKS_AHEAD >= list.count;
        const SignBlocks& coming = is_near_end ? next : list;
        const size_t ahead = block + BLOCKS_AHEAD - (is_near_end ? list.count : 0);
        for (size_t at = 0; at < sizeof(SignTerms); at += 64) {
            fetch(coming.terms, ahead * sizeof(SignTerms) + at);
        }
        for (size_t at = 0; at < SIGN_BLOCK; at += 16) {
            fetch(coming.rows, (ahead * SIGN_BLOCK + at) * sizeof(int32_t));
        }
        alignas(64) int32_t sums[Q][SIGN_BLOCK];
        const auto* ahead_bits =
            reinterpret_cast<const uint8_t*>(uintptr_t(coming.bits) + ahead * size);
        look_up<Q>(list.bits + block * size, ahead_bits, bytes, probes, sums);

        const SignTerms& terms = list.terms[block];
        KNN_UNROLLED (size_t q = 0; q < Q; ++q) {
            Probe& probe = probes[q];
            Floats scores[V], best = all(INF);
            KNN_UNROLLED (size_t v = 0; v < V; ++v) {
                const Floats sum = __builtin_convertvector(read<Ints>(sums[q] + v * LANES), Floats);
                scores[v] =
                    read<Floats>(terms.bias + v * LANES) + probe.constant +
                    read<Floats>(terms.step + v * LANES) * (sum * probe.per_dot + probe.per_step);
                best = lower(best, scores[v]);
            }
            report(probe, scores, best, [&](size_t v) {
                return read<Ints>(list.rows + block * SIGN_BLOCK + v * LANES);
            });
        }
    }
}

void scan_signs(const SignBlocks& list, const SignBlocks& next, Probe* probes, size_t count) {
    static_assert(TILE == 4);
    if (count == 4) scan_signs_of<4>(list, next, probes);
    if (count == 3) scan_signs_of<3>(list, next, probes);
    if (count == 2) scan_signs_of<2>(list, next, probes);
    if (count == 1) scan_signs_of<1>(list, next, probes);
}

}  // namespace
}  // namespace knn
