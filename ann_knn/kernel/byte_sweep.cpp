#include <cmath>

#include "byte_lists.hpp"

namespace knn {
namespace {

// Slots come in order, so any beyond those wanted come last.
void keep_first_slots(Probe& probe, size_t count, size_t earlier = 0) {
    while (probe.found > earlier && size_t(probe.ids[probe.found - 1]) >= count) --probe.found;
}

size_t blocks_for(size_t slots) { return (slots + BLOCK - 1) / BLOCK; }

}  // namespace

ByteSweep::ByteSweep(const Isa& isa, const ByteLists& lists, const Matrix& queries,
                     const size_t* numbers, size_t size, size_t horizon, Scores scores)
    : Sweep(isa, lists, size),
      lists(lists),
      bounds(scores == Scores::lower_bounds),
      stride(lists.projection.stride),
      points(size * stride),
      tails(size),
      codes(TILE * stride),
      origin(stride) {
    place(queries, numbers);
    find_frontiers(horizon);
}

void ByteSweep::place(const Matrix& queries, const size_t* numbers) {
    const size_t width = lists.space.width;
    Placer placer(isa, lists.space, queries);
    Buffer<float> shifted(TILE * width);
    for (size_t at = 0; at < size; at += TILE) {
        const size_t count = std::min(TILE, size - at);
        for (size_t i = 0; i < count; ++i) {
            if (at + i + 1 < size) queries.prefetch(numbers[at + i + 1]);
            Sweep::place(placer, at + i, numbers[at + i], shifted + i * width);
        }
        lists.projection.apply(isa, shifted, &squares[at], count, points + at * stride, tails + at);
    }
}

void ByteSweep::score_centroids(size_t first, size_t count, size_t) {
    for (size_t i = 0; i < count; ++i) {
        aim(tile[i], codes + i * stride, first + i, origin.data());
        tile[i].per_step = 0;
        tile[i].threshold = HUGE_VALF;
    }
    isa.scan(lists.coarse.slice(0, blocks_for(lists.count)), tile, count);
    for (size_t i = 0; i < count; ++i) keep_first_slots(tile[i], lists.count);
}

// Quantising query - centroid, not the query, keeps the error small where clusters are far apart.
void ByteSweep::aim(Probe& probe, uint8_t* code, size_t query, const float* centroid) const {
    const Quantised residual = isa.quantise(points + query * stride, centroid, stride, QUERY_LIMIT,
                                            QUERY_SHIFT, bounds, code);
    const float tail = tails[query];
    probe.code = code;
    probe.constant = residual.squared + tail * tail;
    probe.per_dot = -2 * residual.step;
    probe.per_step = 0;
    probe.per_tail = -2 * TAIL_COSINE * tail;
    probe.threshold = thresholds[query];
    probe.found = 0;
    if (bounds) {  // assume the worst of both roundings, of the tails, and of float32 sums
        const float row_error = lists.rounding * std::sqrt(residual.squared);
        probe.per_step = -2.002f * (LONGEST_CODE * residual.error + row_error);
        probe.per_tail = -2 * tail;
        probe.constant -= lists.projection.sum_error() * probe.constant;
    }
}

void ByteSweep::scan(const Visit* visits, size_t count, size_t available) {
    const size_t list = size_t(visits[0].list);
    for (size_t i = 0; i < count; ++i) {
        aim(tile[i], codes + i * stride, size_t(visits[i].query), lists.centroids + list * stride);
    }
    for (size_t next = count; next < count + TILE && next < available; ++next) {
        Matrix{points, Type::f32, size, stride}.prefetch(size_t(visits[next].query));
    }
    const size_t used =
        part == Part::added ? 0 : size_t((part == Part::whole ? lists.filled : lists.own)[list]);
    const size_t first = size_t(lists.first[list]);
    Blocks blocks = lists.blocks.slice(first, blocks_for(used));
    if (count < available) {
        const size_t next = size_t(visits[count].list);
        const Blocks coming = lists.blocks.slice(size_t(lists.first[next]), 0);
        blocks.next = coming.codes;
        if (next != list) {
            Matrix{lists.centroids, Type::f32, lists.count, stride}.prefetch(next);
            for (size_t i = 0; i < 4 && i * BLOCK < size_t(lists.filled[next]); ++i)
                __builtin_prefetch(coming.starts + i * BLOCK);
        }
    }
    scan_blocks(blocks, lists.rows + first * BLOCK, used, count);
    if (lists.added.first) {
        const size_t start = size_t(lists.added.first[list]),
                     added = size_t(lists.added.filled[list]);
        scan_blocks(lists.added_blocks.slice(start, blocks_for(added)),
                    lists.added_rows + start * BLOCK, added, count);
    }
}

void ByteSweep::scan_blocks(const Blocks& blocks, const int32_t* rows, size_t used, size_t count) {
    size_t earlier[TILE];
    for (size_t i = 0; i < count; ++i) earlier[i] = tile[i].found;
    isa.scan(blocks, tile, count);
    work.scanned += count * used;
    for (size_t i = 0; i < count; ++i) {
        Probe& probe = tile[i];
        keep_first_slots(probe, used, earlier[i]);
        for (size_t n = earlier[i]; n < probe.found; ++n) probe.ids[n] = rows[probe.ids[n]];
    }
}

}  // namespace knn
