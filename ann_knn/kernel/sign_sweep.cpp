#include <cmath>

#include "sign_lists.hpp"

namespace knn {
namespace {

// A dot product that is estimated from signs errs by this share of step^2 * |other|^2 in variance:
// 1 - 2 / pi. See Gao and Long, RaBitQ (2024).
constexpr float SIGN_VARIANCE = 0.3634f;
constexpr float ROUNDING_VARIANCE = 1.0f / 12;
constexpr float CENTROID_MARGIN = 1.0f;

size_t blocks_for(size_t slots) { return (slots + SIGN_BLOCK - 1) / SIGN_BLOCK; }

}  // namespace

float pilot_limit(const Isa& isa, float* scores, size_t count, size_t wanted, float* spare) {
    const size_t pilot = wanted + wanted / 8 + 3, groups = (2 * pilot / BLOCK + 1) * BLOCK;
    if (count < groups) return HUGE_VALF;
    isa.minima(scores, count, groups, spare);
    return isa.select(spare, groups, pilot + 1);
}

SignQueries::SignQueries(const Isa& isa, size_t size, size_t stride, size_t room)
    : isa(isa),
      stride(stride),
      words(size * stride),
      tables(size * 4 * stride),
      scales(size),
      kept_scores(room),
      kept_rows(room) {}

void SignQueries::set(size_t query, const float* point, float tail_term) {
    const Rounded rounded = isa.round(point, stride, WORD_LIMIT, words + query * stride);
    const float unit = isa.tabulate(point, stride, tables + query * 4 * stride);
    scales[query] = {rounded.squared, tail_term, rounded.step, unit};
}

void SignQueries::prefetch_table(size_t query) const {
    Matrix{tables, Type::u8, query + 1, 4 * stride}.prefetch(query);
}

void SignQueries::prefetch_words(size_t query) const {
    Matrix{words, Type::u8, query + 1, sizeof(int16_t) * stride}.prefetch(query);
}

void SignQueries::aim(Probe& probe, size_t query, float to_centroid, float margin,
                      float threshold) const {
    const Scales& its = scales[query];
    const float tables_a_row = float(stride / 4);
    const float variance = SIGN_VARIANCE * std::max(to_centroid, 0.0f) +
                           ROUNDING_VARIANCE * tables_a_row * its.unit * its.unit;
    probe.code = tables + query * 4 * stride;
    probe.constant = to_centroid;
    probe.per_dot = -2 * its.unit;
    probe.per_step = 2 * (its.unit * TABLE_LIMIT * tables_a_row - margin * std::sqrt(variance));
    probe.threshold = threshold;
    probe.found = 0;
}

Words SignQueries::words_of(size_t query) const {
    const Scales& its = scales[query];
    return {words + query * stride, its.squared + its.tail_term, -2 * its.step};
}

void SignQueries::find_centroids(const Centroids& centroids, size_t first, size_t count,
                                 size_t wanted, Tile& tile) {
    for (size_t i = 0; i < count; ++i) {
        const Scales& its = scales[first + i];
        aim(tile[i], first + i, its.squared + its.tail_term, CENTROID_MARGIN, HUGE_VALF);
    }
    isa.scan_signs(centroids.signs, centroids.signs, tile, count);
    for (size_t i = 0; i < count; ++i) {
        Probe& probe = tile[i];
        size_t kept = 0;
        const auto refine_between = [&](float low, float high) {
            float* scores = kept_scores + kept;
            int32_t* rows = kept_rows + kept;
            const size_t chosen =
                isa.between(probe.scores, probe.ids, probe.found, low, high, scores, rows);
            isa.refine(words_of(first + i), centroids.records, rows, chosen, 0, scores);
            kept += isa.between(scores, rows, chosen, -HUGE_VALF, HUGE_VALF, scores, rows);
        };
        const float pilot = pilot_limit(isa, probe.scores, probe.found, wanted, kept_scores);
        refine_between(-HUGE_VALF, pilot);
        refine_between(pilot, kept < wanted ? HUGE_VALF : isa.select(kept_scores, kept, wanted));
        std::copy_n(&kept_scores[0], kept, probe.scores);
        std::copy_n(&kept_rows[0], kept, probe.ids);
        probe.found = kept;
    }
}

SignSweep::SignSweep(const Isa& isa, const SignLists& lists, const Matrix& queries,
                     const size_t* numbers, size_t size, size_t horizon, float margin)
    : Sweep(isa, lists, size),
      points(isa, size, lists.rotation.stride, tile.room),
      lists(lists),
      margin(margin) {
    Placer placer(isa, lists.space, queries);
    Rotator rotator(isa, lists.rotation, lists.space.width);
    for (size_t query = 0; query < size; ++query) {
        if (query + 1 < size) queries.prefetch(numbers[query + 1]);
        place(placer, query, numbers[query], rotator.point);
        const float tail_term = rotator.apply(squares[query]);
        points.set(query, rotator.rotated, tail_term);
    }
    find_frontiers(horizon);
}

void SignSweep::score_centroids(size_t first, size_t count, size_t wanted) {
    points.find_centroids(lists.centroids, first, count, wanted, tile);
}

SignBlocks SignSweep::blocks_of(const Visit& visit) const {
    const int32_t* first = lists.first + visit.list;
    const size_t own = blocks_for(size_t(lists.own[visit.list])),
                 whole = size_t(first[1] - first[0]);
    return lists.blocks.slice(size_t(first[0]), part == Part::added   ? 0
                                                : part == Part::whole ? whole
                                                                      : own);
}

void SignSweep::scan(const Visit* visits, size_t count, size_t available) {
    for (size_t i = 0; i < count; ++i) {
        const size_t query = size_t(visits[i].query);
        const float to_centroid = frontier(query).lists[visits[i].rank].score;
        points.aim(tile[i], query, to_centroid, margin, thresholds[query]);
    }
    for (size_t next = count; size > 1 && next < std::min(count + TILE, available); ++next) {
        points.prefetch_table(size_t(visits[next].query));
    }
    const auto scan_blocks = [&](const SignBlocks& blocks, const SignBlocks& next) {
        isa.scan_signs(blocks, next, tile, count);
        work.scanned += count * blocks.count * SIGN_BLOCK;
    };
    const SignBlocks list = blocks_of(visits[0]);
    const SignBlocks next = count < available ? blocks_of(visits[count]) : list;
    if (!lists.added.first) return scan_blocks(list, next);
    const SignBlocks added =
        lists.added_blocks.slice(size_t(lists.added.first[visits[0].list]),
                                 blocks_for(size_t(lists.added.filled[visits[0].list])));
    scan_blocks(list, added);
    scan_blocks(added, next);
}

}  // namespace knn
