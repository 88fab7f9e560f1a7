#include "sweep.hpp"

#include <cmath>
#include <numeric>

namespace knn {
namespace {

constexpr size_t FEW_TO_SORT = 160;  // up to here, counting beats comparing
constexpr size_t FEW_VISITS = 8;     // lists for each visit, from which comparing beats counting

}  // namespace

Tile::Tile(size_t most_found)
    : room((most_found / SIGN_BLOCK + 2) * SIGN_BLOCK), scores(TILE * room), ids(TILE * room) {
    for (size_t i = 0; i < TILE; ++i) {
        probes[i].scores = scores + i * room;
        probes[i].ids = ids + i * room;
    }
}

size_t sort_nearest(const Isa& isa, Probe& probe, size_t count, Scored* sorted) {
    isa.cut(probe.scores, probe.ids, probe.found, count, count);
    if (probe.found <= FEW_TO_SORT) {
        isa.sort(probe.scores, probe.ids, probe.found, sorted);
        return probe.found;
    }
    for (size_t i = 0; i < probe.found; ++i) sorted[i] = {probe.scores[i], probe.ids[i]};
    std::stable_sort(sorted, sorted + probe.found,
                     [](Scored a, Scored b) { return a.score < b.score; });
    return probe.found;
}

Sweep::Sweep(const Isa& isa, const Lists& lists, size_t size)
    : size(size),
      thresholds(size, HUGE_VALF),
      squares(size),
      isa(isa),
      tile(std::max(lists.longest, lists.count)),
      list_count(lists.count),
      row_count(lists.data.rows),
      has_additions(lists.added.first),
      spans(size) {}

void Sweep::place(Placer& placer, size_t query, size_t number, float* point) {
    squares[query] = placer.query(number, point);
    if (Placer::is_too_far(squares[query])) thresholds[query] = -HUGE_VALF;
}

void Sweep::find_frontiers(size_t horizon) {
    near.reserve(size * std::min(horizon, list_count));
    for (size_t first = 0; first < size; first += TILE) {
        const size_t count = std::min(TILE, size - first);
        score_centroids(first, count, horizon);
        for (size_t i = 0; i < count; ++i) {
            const size_t start = near.size();
            if (thresholds[first + i] > -HUGE_VALF) append_nearest(tile[i], horizon);
            spans[first + i] = {start, near.size() - start};
        }
    }
}

void Sweep::append_nearest(Probe& probe, size_t count) {
    const size_t start = near.size();
    near.resize(start + std::min(count, probe.found));
    sort_nearest(isa, probe, count, near.data() + start);
}

void Sweep::extend(size_t query, size_t horizon) {
    const auto [old_start, known] = spans[query];
    const size_t start = near.size();
    Vector<bool> is_known(list_count);
    for (size_t i = 0; i < known; ++i) {
        const Scored list = near[old_start + i];
        is_known[size_t(list.id)] = true;
        near.push_back(list);
    }
    score_centroids(query, 1, horizon);
    Probe& probe = tile[0];
    size_t others = 0;
    for (size_t i = 0; i < probe.found; ++i) {
        if (is_known[size_t(probe.ids[i])]) continue;
        probe.scores[others] = probe.scores[i];
        probe.ids[others++] = probe.ids[i];
    }
    probe.found = others;
    append_nearest(probe, horizon - known);
    spans[query] = {start, near.size() - start};
}

// The blocks of added rows fill up in place, so they may hold rows that this search must not see.
void Sweep::keep_allowed(Probe& probe, size_t query) const {
    const size_t own = hidden.empty() ? row_count : size_t(hidden[query]);
    size_t kept = 0;
    for (size_t i = 0; i < probe.found; ++i) {
        const size_t row = size_t(probe.ids[i]);
        probe.scores[kept] = probe.scores[i];
        probe.ids[kept] = probe.ids[i];
        kept += row < row_count && row != own && (!allowed || allowed[row]) ? 1 : 0;
    }
    probe.found = kept;
}

void Sweep::sort_by_list(Visits& visits) const {
    const auto by_list = [](const Visit& a, const Visit& b) { return a.list < b.list; };
    if (std::is_sorted(visits.begin(), visits.end(), by_list)) return;
    if (visits.size() < list_count / FEW_VISITS)
        return std::sort(visits.begin(), visits.end(), by_list);
    Vector<size_t> next(list_count + 1);
    for (const Visit& visit : visits) ++next[size_t(visit.list) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    Visits sorted(visits.size());
    for (const Visit& visit : visits) sorted[next[size_t(visit.list)]++] = visit;
    visits.swap(sorted);
}

}  // namespace knn
