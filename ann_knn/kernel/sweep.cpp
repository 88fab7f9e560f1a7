#include "sweep.hpp"

#include <cmath>
#include <numeric>

namespace knn {
namespace {

// Near neighbours' discarded tails point about this much the same way.
constexpr float TAIL_COSINE = 0.25f;

constexpr size_t FEW_TO_SORT = 160;  // up to here, counting beats comparing
constexpr size_t FEW_VISITS = 8;     // lists for each visit, from which comparing beats counting

}  // namespace

Sweep::Sweep(const Isa& isa, const Lists& lists, const Matrix& queries, const size_t* numbers,
             size_t size, size_t horizon, bool bounds)
    : size(size),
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
      codes(TILE * stride),
      origin(stride),
      spans(size) {
    for (size_t i = 0; i < TILE; ++i) {
        tile[i].scores = scores + i * room;
        tile[i].slots = slots + i * room;
    }
    place(queries, numbers);
    near.reserve(size * std::min(horizon, lists.count));
    for (size_t first = 0; first < size; first += TILE) {
        const size_t count = std::min(TILE, size - first);
        score_centroids(first, count);
        for (size_t i = 0; i < count; ++i) {
            const size_t start = near.size();
            append_nearest(tile[i], horizon);
            spans[first + i] = {start, near.size() - start};
        }
    }
}

void Sweep::place(const Matrix& queries, const size_t* numbers) {
    const Space& space = lists.space;
    const size_t columns = queries.columns, width = lists.projection.width;
    const std::vector<double> zeros(space.metric == Metric::dot ? columns : 0);
    Buffer<double> values(columns);
    Buffer<float> shifted(TILE * width);
    Query query{values, nullptr, false, 0};
    for (size_t at = 0; at < size; at += TILE) {
        const size_t count = std::min(TILE, size - at);
        for (size_t i = 0; i < count; ++i) {
            float* point = shifted + i * width;
            if (at + i + 1 < size) queries.prefetch(numbers[at + i + 1]);
            isa.load(queries, numbers[at + i], query);
            const bool unit = space.metric != Metric::euclidean && query.norm > 0;
            const double weight = unit ? 1 / query.norm : 1;
            point[width - 1] = 0;  // the lifted coordinate, if there is one
            squares[at + i] =
                space.metric == Metric::dot
                    ? isa.shift(values, weight, zeros.data(), 1, columns, point)
                    : isa.shift(values, weight, space.centre, space.scale, columns, point);
            // Too far out for float32: it finds nothing, and the caller searches another way.
            if (!(squares[at + i] < FARTHEST * FARTHEST)) thresholds[at + i] = -HUGE_VALF;
        }
        lists.projection.apply(isa, shifted, &squares[at], count, points + at * stride, tails + at);
    }
}

void Sweep::score_centroids(size_t first, size_t count) {
    for (size_t i = 0; i < count; ++i) {
        aim(tile[i], codes + i * stride, first + i, origin.data());
        tile[i].per_step = 0;
        if (tile[i].threshold > -HUGE_VALF) tile[i].threshold = HUGE_VALF;
    }
    isa.scan(lists.coarse, tile, count);
    for (size_t i = 0; i < count; ++i) {
        Probe& probe = tile[i];  // slots come in order, so any beyond the lists come last
        while (probe.found && size_t(probe.slots[probe.found - 1]) >= lists.count) --probe.found;
    }
}

void Sweep::append_nearest(Probe& probe, size_t count) {
    isa.cut(probe.scores, probe.slots, probe.found, count, count);
    near.resize(near.size() + probe.found);
    Scored* sorted = near.data() + near.size() - probe.found;
    if (probe.found <= FEW_TO_SORT) return isa.sort(probe.scores, probe.slots, probe.found, sorted);
    for (size_t i = 0; i < probe.found; ++i) sorted[i] = {probe.scores[i], probe.slots[i]};
    std::stable_sort(sorted, sorted + probe.found,
                     [](Scored a, Scored b) { return a.score < b.score; });
}

void Sweep::extend(size_t query, size_t horizon) {
    const auto [old_start, known] = spans[query];
    const size_t start = near.size();
    std::vector<bool> is_known(lists.count);
    for (size_t i = 0; i < known; ++i) {
        const Scored list = near[old_start + i];
        is_known[size_t(list.id)] = true;
        near.push_back(list);
    }
    score_centroids(query, 1);
    Probe& probe = tile[0];
    size_t others = 0;
    for (size_t i = 0; i < probe.found; ++i) {
        if (is_known[size_t(probe.slots[i])]) continue;
        probe.scores[others] = probe.scores[i];
        probe.slots[others++] = probe.slots[i];
    }
    probe.found = others;
    append_nearest(probe, horizon - known);
    spans[query] = {start, near.size() - start};
}

void Sweep::sort_by_list(Visits& visits) const {
    const auto by_list = [](const Visit& a, const Visit& b) { return a.list < b.list; };
    if (std::is_sorted(visits.begin(), visits.end(), by_list)) return;
    if (visits.size() < lists.count / FEW_VISITS)
        return std::sort(visits.begin(), visits.end(), by_list);
    std::vector<size_t> next(lists.count + 1);
    for (const Visit& visit : visits) ++next[size_t(visit.list) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    Visits sorted(visits.size());
    for (const Visit& visit : visits) sorted[next[size_t(visit.list)]++] = visit;
    visits.swap(sorted);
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
