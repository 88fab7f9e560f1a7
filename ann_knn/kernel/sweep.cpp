#include "sweep.hpp"

#include <cmath>
#include <numeric>

namespace knn {
namespace {

// Near neighbours' discarded tails point about this much the same way.
constexpr float TAIL_COSINE = 0.25f;

void sort_by_list(Sweep::Visits& visits, size_t lists) {
    const auto by_list = [](Sweep::Visit a, Sweep::Visit b) { return a.list < b.list; };
    if (std::is_sorted(visits.begin(), visits.end(), by_list)) return;
    std::vector<size_t> next(lists + 1);
    for (const auto& visit : visits) ++next[size_t(visit.list) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    Sweep::Visits sorted(visits.size());
    for (const auto& visit : visits) sorted[next[size_t(visit.list)]++] = visit;
    visits.swap(sorted);
}

// A query with one list much nearer than the rest needs few lists, and one with many about as near
// needs many. So it takes lists while their number times (score / best score)^4 is within what
// the usual query reaches at `probing.usual` lists. That saves a quarter of them at equal recall.
size_t lists_for(const Probe& probe, Probing probing) {
    if (!(probing.contrast > 0) || probe.found == 0) return probing.usual;
    const float* scores = probe.scores;
    float best = scores[0], high = scores[0];
    for (size_t i = 0; i < probe.found; ++i) {
        best = std::min(best, scores[i]);
        high = std::max(high, scores[i]);
    }
    if (!(best > 0)) return probing.usual;
    size_t taken = probing.least;
    float low = best;
    for (int step = 0; step < 7; ++step) {
        const float middle = (low + high) / 2, ratio = middle / (best * probing.contrast);
        int32_t count = 0;
        for (size_t i = 0; i < probe.found; ++i) count += scores[i] <= middle;
        const bool within = float(count) * ratio * ratio * ratio * ratio <= float(probing.usual);
        (within ? low : high) = middle;
        if (within) taken = std::max(taken, size_t(count));
    }
    return taken;
}

}  // namespace

Sweep::Sweep(const Isa& isa, const Lists& lists, const Matrix& queries, size_t first, size_t last,
             Probing probing, bool bounds)
    : size(last - first),
      thresholds(size, HUGE_VALF),
      squares(size),
      isa(isa),
      lists(lists),
      bounds(bounds),
      stride(lists.projection.stride),
      room(std::max(lists.longest, lists.coarse.count * BLOCK) + BLOCK),
      points(size * stride),
      tails(size),
      scores(TILE * room),
      slots(TILE * room),
      codes(TILE * stride) {
    for (size_t i = 0; i < TILE; ++i) {
        tile[i].scores = scores + i * room;
        tile[i].slots = slots + i * room;
    }
    place(queries, first);
    choose_lists(probing);
}

void Sweep::place(const Matrix& queries, size_t first) {
    const Space& space = lists.space;
    const size_t columns = queries.columns, width = lists.projection.width;
    const std::vector<double> origin(space.metric == Metric::dot ? columns : 0);
    Buffer<double> values(columns);
    Buffer<float> shifted(TILE * width);
    Query query{values, nullptr, false, 0};
    for (size_t at = 0; at < size; at += TILE) {
        const size_t count = std::min(TILE, size - at);
        for (size_t i = 0; i < count; ++i) {
            float* point = shifted + i * width;
            if (at + i + 1 < size) queries.prefetch(first + at + i + 1);
            isa.load(queries, first + at + i, query);
            const bool unit = space.metric != Metric::euclidean && query.norm > 0;
            const double weight = unit ? 1 / query.norm : 1;
            point[width - 1] = 0;  // the lifted coordinate, if there is one
            squares[at + i] =
                space.metric == Metric::dot
                    ? isa.shift(values, weight, origin.data(), 1, columns, point)
                    : isa.shift(values, weight, space.centre, space.scale, columns, point);
            // Too far out for float32: it finds nothing, and the caller searches another way.
            if (!(squares[at + i] < FARTHEST * FARTHEST)) thresholds[at + i] = -HUGE_VALF;
        }
        lists.projection.apply(isa, shifted, &squares[at], count, points + at * stride, tails + at);
    }
}

void Sweep::choose_lists(Probing probing) {
    const std::vector<float> origin(stride);
    nearest.reserve(size);
    others.reserve(size * probing.usual);
    for (size_t at = 0; at < size; at += TILE) {
        const size_t count = std::min(TILE, size - at);
        for (size_t i = 0; i < count; ++i) {
            aim(tile[i], codes + i * stride, at + i, origin.data());
            tile[i].per_step = 0;
            tile[i].constant -= tails[at + i] * tails[at + i];
        }
        isa.scan(lists.coarse, tile, count);
        for (size_t i = 0; i < count; ++i) {
            Probe& probe = tile[i];
            const size_t most = probing.contrast > 0 ? 3 * probing.usual : probing.usual;
            isa.cut(probe.scores, probe.slots, probe.found, most, most + most / 2);
            const size_t probes = lists_for(probe, probing);
            isa.cut(probe.scores, probe.slots, probe.found, probes, probes);
            const float* best = std::min_element(probe.scores, probe.scores + probe.found);
            for (size_t j = 0; j < probe.found; ++j) {
                if (size_t(probe.slots[j]) >= lists.count) continue;
                (probe.scores + j == best ? nearest : others)
                    .push_back({probe.slots[j], int32_t(at + i)});
            }
        }
    }
    sort_by_list(nearest, lists.count);
    sort_by_list(others, lists.count);
}

// Quantising query - centroid, not the query, keeps the error small where clusters are far apart.
void Sweep::aim(Probe& probe, uint8_t* code, size_t query, const float* centroid) const {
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

size_t Sweep::scan(const Visit* visits, size_t available) {
    const size_t list = size_t(visits[0].list);
    size_t count = 0;
    for (; count < TILE && count < available && visits[count].list == visits[0].list; ++count) {
        aim(tile[count], codes + count * stride, size_t(visits[count].query),
            lists.centroids + list * stride);
    }
    for (size_t next = count; next < count + TILE && next < available; ++next) {
        Matrix{points, Type::f32, size, stride}.prefetch(size_t(visits[next].query));
    }
    const size_t used = size_t(bounds ? lists.own[list] : lists.filled[list]);
    Blocks blocks = lists.blocks.slice(size_t(lists.first[list]), (used + BLOCK - 1) / BLOCK);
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
    isa.scan(blocks, tile, count);
    for (size_t i = 0; i < count; ++i) {
        Probe& probe = tile[i];  // slots come in order, so any beyond those wanted come last
        while (probe.found && size_t(probe.slots[probe.found - 1]) >= used) --probe.found;
    }
    return count;
}

}  // namespace knn
