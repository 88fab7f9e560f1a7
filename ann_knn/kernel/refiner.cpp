#include "refiner.hpp"

#include <cmath>
#include <cstring>

namespace knn {
namespace {

// The rest of a shortlist is a reserve for re-ranking, which rows fill that were refined anyway.
constexpr size_t DEPTH_SHARE = 3;

size_t capacity_for(size_t shortlist) { return 6 * shortlist + 64; }

}  // namespace

size_t Refiner::bytes_a_query(size_t shortlist) {
    return (sizeof(Scored) + sizeof(int32_t)) * capacity_for(shortlist);
}

Refiner::Refiner(const Isa& isa, const SignLists& lists, SignSweep& sweep, Shortlists& shortlists,
                 Reach reach)
    : isa(isa),
      lists(lists),
      sweep(sweep),
      shortlists(shortlists),
      depth(
          std::min(std::max(shortlists.k + 1, shortlists.wanted / DEPTH_SHARE), shortlists.wanted)),
      capacity(capacity_for(shortlists.wanted)),
      scores(sweep.size * (capacity + BLOCK)),
      rows(sweep.size * (capacity + BLOCK)),
      ranks(sweep.size * (capacity + BLOCK)),
      counts(sweep.size),
      chosen_scores(std::max(capacity, lists.longest) + BLOCK),
      chosen_rows(std::max(capacity, lists.longest) + BLOCK),
      reach(reach),
      walked(sweep.size),
      walked_from(sweep.size * shortlists.wanted) {
    if (lists.graph.edges && reach.budget) {
        walk.emplace(isa, lists.graph, lists.records, shortlists.k, reach);
    }
}

int32_t Refiner::Candidates::rank_of(int32_t row) const {
    if (!ranks) return rank;
    int32_t lowest = INT32_MAX;
    for (size_t i = 0; i < count; ++i)
        lowest = std::min(lowest, rows[i] == row ? ranks[i] : INT32_MAX);
    return lowest;
}

void Refiner::add(const Sweep::Visit& visit, Probe& probe) {
    const size_t query = size_t(visit.query);
    if (visit.rank == 0 || probe.found > capacity) {
        return refine(query, {probe.scores, probe.ids, nullptr, visit.rank, probe.found});
    }
    if (counts[query] + probe.found > capacity) refine_waiting(query);
    const size_t end = query * (capacity + BLOCK) + counts[query];
    std::copy_n(probe.scores, probe.found, scores + end);
    std::copy_n(probe.ids, probe.found, rows + end);
    std::fill_n(ranks + end, probe.found, visit.rank);
    counts[query] += probe.found;
}

void Refiner::settle(size_t query) {
    refine_waiting(query);
    if (walk && walked[query].nearest_new < shortlists.kth(query)) walk_from_new_rows(query);
    shortlists.trim(query);
}

void Refiner::walk_from_new_rows(size_t query) {
    if (walked[query].rows >= reach.budget) return;
    walk->start(sweep.points.words_of(query), sweep.allowed, walked[query].rows);
    if (!sweep.hidden.empty()) walk->skip(sweep.hidden[query]);
    const Shortlists::Rows kept = shortlists.of(query);
    const int32_t* const earlier = walked_from + query * shortlists.wanted;
    for (size_t i = 0; i < kept.count; ++i) {
        const bool is_new = std::count(earlier, earlier + walked[query].known, kept.rows[i]) == 0;
        walk->seed({kept.scores[i], kept.rows[i]}, is_new);
    }
    for (Walk::Step step; walk->step(shortlists.threshold(query), step);) {
        shortlists.add(query, step.scores, step.rows, step.count);
    }
    sweep.work.walked += walk->measured() - walked[query].rows;
    walked[query].rows = walk->measured();
    walk->clear();
    shortlists.finish(query);
    walked[query].nearest_new = HUGE_VALF;
    walked[query].known = shortlists.of(query).count;
    std::copy_n(kept.rows, walked[query].known, walked_from + query * shortlists.wanted);
    lower_threshold(query);
}

void Refiner::lower_threshold(size_t query) {
    const Shortlists::Rows kept = shortlists.of(query);
    sweep.thresholds[query] = shortlists.kth_lowest(kept.scores, kept.count, depth);
}

void Refiner::refine_waiting(size_t query) {
    const size_t start = query * (capacity + BLOCK);
    if (counts[query])
        refine(query, {scores + start, rows + start, ranks + start, 0, counts[query]});
    counts[query] = 0;
}

void Refiner::refine(size_t query, const Candidates& candidates) {
    sweep.points.prefetch_words(query);
    const float pilot = pilot_limit(isa, candidates.scores, candidates.count, depth, chosen_scores);
    if (pilot < sweep.thresholds[query]) {
        refine_between(query, candidates, -HUGE_VALF, pilot);
        refine_between(query, candidates, pilot, sweep.thresholds[query]);
    } else {
        refine_between(query, candidates, -HUGE_VALF, sweep.thresholds[query]);
    }
}

void Refiner::refine_between(size_t query, const Candidates& candidates, float low, float high) {
    refine_chosen(query, candidates,
                  isa.between(candidates.scores, candidates.rows, candidates.count, low, high,
                              chosen_scores, chosen_rows));
}

void Refiner::refine_allowed(size_t query) {
    const bool* const end = sweep.allowed + lists.data.rows;
    for (const bool* next = sweep.allowed; next != end;) {
        size_t count = 0;
        while (count < capacity && next != end) {
            const void* mark = std::memchr(next, 1, size_t(end - next));
            next = mark ? static_cast<const bool*>(mark) + 1 : end;
            if (mark) chosen_rows[count++] = int32_t(next - 1 - sweep.allowed);
        }
        refine_chosen(query, {}, count);
    }
    shortlists.trim(query);
}

void Refiner::refine_chosen(size_t query, const Candidates& candidates, size_t count) {
    count = shortlists.keep_new(query, chosen_rows, count);
    if (!count) return;
    isa.refine(sweep.points.words_of(query), lists.records, chosen_rows, count, 0, chosen_scores);
    sweep.work.refined += count;
    count = isa.between(chosen_scores, chosen_rows, count, -HUGE_VALF, shortlists.threshold(query),
                        chosen_scores, chosen_rows);
    const bool is_first_list = !candidates.ranks && candidates.rank == 0;
    for (size_t i = 0; i < count && !is_first_list; ++i) {
        if (chosen_scores[i] < shortlists.kth(query)) {
            shortlists.note_find(query, chosen_scores[i], candidates.rank_of(chosen_rows[i]));
        }
    }
    float& nearest_new = walked[query].nearest_new;
    for (size_t i = 0; i < count; ++i) nearest_new = std::min(nearest_new, chosen_scores[i]);
    shortlists.add(query, chosen_scores, chosen_rows, count);
    lower_threshold(query);
}

}  // namespace knn
