#include "shortlist.hpp"

namespace knn {

Shortlists::Shortlists(const Isa& isa, size_t stored_rows, bool repeats, size_t queries, size_t k,
                       size_t wanted)
    : k(k),
      wanted(wanted),
      isa(isa),
      repeats(repeats),
      capacity(capacity_for(wanted)),
      room(capacity + BLOCK),
      scores((queries + 1) * room),
      rows(queries * room),
      states(queries),
      seen(stored_rows) {}

void Shortlists::add(size_t query, float* new_scores, int32_t* new_rows, size_t count) {
    State& state = states[query];
    if (count > capacity / 2) {
        state.threshold =
            std::min(state.threshold, isa.cut(new_scores, new_rows, count, wanted, loosely()));
    }
    if (state.count + count > capacity) cut(query, loosely());
    std::copy_n(new_scores, count, of(query).scores + state.count);
    std::copy_n(new_rows, count, of(query).rows + state.count);
    state.count += count;
}

void Shortlists::add_new(size_t query, float* new_scores, int32_t* new_rows, size_t count) {
    const Rows its = of(query);
    for (size_t i = 0; i < its.count; ++i) seen.mark(its.rows[i]);
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
        new_scores[kept] = new_scores[i];
        new_rows[kept] = new_rows[i];
        kept += seen.mark(new_rows[i]) ? 1 : 0;
    }
    seen.clear(its.rows, its.count);
    seen.clear(new_rows, kept);
    add(query, new_scores, new_rows, kept);
}

size_t Shortlists::keep_new(size_t query, int32_t* new_rows, size_t count) {
    if (!count) return 0;
    const Rows its = of(query);
    for (size_t i = 0; i < its.count; ++i) seen.mark(its.rows[i]);
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
        new_rows[kept] = new_rows[i];
        kept += seen.mark(new_rows[i]) ? 1 : 0;
    }
    seen.clear(its.rows, its.count);
    seen.clear(new_rows, kept);
    return kept;
}

float Shortlists::lowest_new(size_t query, const Probe& probe) const {
    const Rows kept = of(query);
    float lowest = HUGE_VALF;
    for (size_t i = 0; i < probe.found; ++i) {
        if (!(probe.scores[i] < std::min(lowest, kth(query)))) continue;
        if (!repeats || std::count(kept.rows, kept.rows + kept.count, probe.ids[i]) == 0) {
            lowest = probe.scores[i];
        }
    }
    return lowest;
}

void Shortlists::note_find(size_t query, float score, int32_t rank) {
    finds.push_back({score, rank, states[query].last_find});
    states[query].last_find = int32_t(finds.size() - 1);
}

int32_t Shortlists::deepest_rank(size_t query) const {
    int32_t deepest = 0;
    for (int32_t at = states[query].last_find; at >= 0; at = finds[size_t(at)].previous) {
        const Find& find = finds[size_t(at)];
        if (find.score <= kth(query)) deepest = std::max(deepest, find.rank);
    }
    return deepest;
}

void Shortlists::trim(size_t query) {
    cut(query, loosely());
    states[query].kth = kth_lowest(of(query).scores, states[query].count, k);
}

float Shortlists::kth_lowest(const float* values, size_t count, size_t place) {
    if (count < place) return HUGE_VALF;
    float* copy = scores + states.size() * room;
    std::copy_n(values, count, copy);
    return isa.select(copy, count, place);
}

void Shortlists::cut(size_t query, size_t most) {
    const Rows its = of(query);
    State& state = states[query];
    if (repeats) {
        state.count = 0;
        for (size_t i = 0; i < its.count; ++i) {
            its.scores[state.count] = its.scores[i];
            its.rows[state.count] = its.rows[i];
            state.count += seen.mark(its.rows[i]) ? 1 : 0;
        }
        seen.clear(its.rows, state.count);
    }
    state.threshold =
        std::min(state.threshold, isa.cut(its.scores, its.rows, state.count, wanted, most));
}

}  // namespace knn
