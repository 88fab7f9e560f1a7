#include "refiner.hpp"

#include <cmath>
#include <cstring>

#include "graph.hpp"

namespace knn {
namespace {

// The rest of a shortlist is a reserve for re-ranking, which rows fill that were refined anyway.
constexpr size_t DEPTH_SHARE = 3;
constexpr size_t SEEDS = 12;        // of the first list's rows, by their signs
constexpr size_t SPARE_WALKED = 4;  // rows that a walk keeps beyond the shortlist
constexpr float MIN_CAUTION = 0.5;
// Nibbles will do if the rows that a walk keeps reach this many deviations of their error past the
// k-th.
constexpr float NIBBLE_DEVIATIONS = 1.5;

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
      levels(2 * lists.graph.nibbles.size),
      words(lists.records.stride) {
    if (lists.graph.edges && reach.budget) {
        walk.emplace(isa, lists.graph, lists.records, shortlists.k,
                     shortlists.wanted + SPARE_WALKED, reach);
        walked.resize(sweep.size);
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
    if (visit.rank == 0 && walk) walk_from_first_list(query, probe);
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
    if (walk && walked[query].seed_count) {
        Walked last = walked[query];
        walked[query].seed_count = 0;
        walk_from(query, last.seeds, last.seed_count);
    }
    shortlists.trim(query);
}

void Refiner::walk_from_first_list(size_t query, Probe& probe) {
    const float limit = pilot_limit(isa, probe.scores, probe.found, SEEDS, chosen_scores);
    const size_t count = isa.between(probe.scores, probe.ids, probe.found, -HUGE_VALF, limit,
                                     chosen_scores, chosen_rows);
    walk_from(query, chosen_rows, std::min(count, 4 * SEEDS));
    shortlists.trim(query);
    const float remote = remoteness(query), square = remote * remote;
    walked[query].caution = std::clamp(square * square, MIN_CAUTION, MAX_CAUTION);
}

// The k-th squared distance, over that from a few of the k nearest to their own near neighbours. A
// query that is unlike the rows has neighbours that are not each other's, which a walk would miss.
float Refiner::remoteness(size_t query) {
    const Shortlists::Rows kept = shortlists.of(query);
    int32_t from[TILE], to[TILE];
    size_t count = 0;
    for (size_t i = 0; i < kept.count && count < TILE; ++i) {
        const size_t row = size_t(kept.rows[i]);
        if (kept.scores[i] > shortlists.kth(query) || row >= lists.graph.rows) continue;
        from[count] = kept.rows[i];
        to[count] = lists.graph.edges[row * DEGREE + EDGES_TO_COPIES];
        if (size_t(to[count]) < lists.graph.rows)
            prefetch_record(lists.records, size_t(to[count++]));
    }
    float total = 0, scores[TILE + 1];
    for (size_t i = 0; i < count; ++i) {
        const Words own = words_of_record(lists.records, size_t(from[i]), words);
        isa.refine(own, lists.records, to + i, 1, IN_CACHE, scores);
        total += scores[0];
    }
    return total > 0 ? shortlists.kth(query) * float(count) / total : HUGE_VALF;
}

void Refiner::walk_from(size_t query, const int32_t* seeds, size_t count) {
    Walked& its = walked[query];
    if (its.measured >= reach.budget) return;
    if (walk_once(query, seeds, count, lists.graph.nibbles.bytes && !its.needs_records)) return;
    its.needs_records = true;
    const Shortlists::Rows kept = shortlists.of(query);
    walk_once(query, kept.rows, kept.count, false);
}

// Returns false if the nibbles were too coarse to tell which rows to keep.
bool Refiner::walk_once(size_t query, const int32_t* seeds, size_t count, bool on_nibbles) {
    const Words point = sweep.points.words_of(query);
    const Nibbles& nibbles = lists.graph.nibbles;
    if (on_nibbles) write_levels(point, lists.records.stride, nibbles, levels);
    walk->start(point, on_nibbles ? &levels[0] : nullptr, sweep.allowed);
    if (!sweep.hidden.empty()) walk->skip(sweep.hidden[query]);
    walk->meet(seeds, count);
    walk->recall(shortlists.of(query).rows, shortlists.of(query).count);
    size_t& measured = walked[query].measured;
    const Shortlists::Rows found = walk->run(reach.budget - std::min(measured, reach.budget));
    measured += walk->measured();
    sweep.work.walked += walk->measured();

    bool is_sharp = true;
    std::copy_n(found.scores, found.count, &chosen_scores[0]);
    if (on_nibbles) {
        isa.refine(point, lists.records, found.rows, found.count, 0, chosen_scores);
        sweep.work.refined += found.count;
        is_sharp = found.count < shortlists.wanted || are_sharp(found, chosen_scores);
    }
    shortlists.add_new(query, chosen_scores, found.rows, found.count);
    lower_threshold(query);
    return is_sharp;
}

bool Refiner::are_sharp(const Shortlists::Rows& found, const float* refined) {
    const float unit = lists.graph.nibbles.unit, per_level = 1 / unit / unit;
    float sum = 0, squares = 0, furthest = 0;
    for (size_t i = 0; i < found.count; ++i) {
        const float error =
            found.scores[i] - found.scores[0] - (refined[i] - refined[0]) * per_level;
        sum += error;
        squares += error * error;
        furthest = std::max(furthest, found.scores[i]);
    }
    const float mean = sum / float(found.count),
                variance = squares / float(found.count) - mean * mean;
    const float room = furthest - walk->kth();
    return room * room >= NIBBLE_DEVIATIONS * NIBBLE_DEVIATIONS * variance;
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
    for (size_t i = 0; i < count && walk; ++i) {
        Walked& its = walked[query];
        if (chosen_scores[i] < shortlists.kth(query) && its.seed_count < Walked::MAX_SEEDS) {
            its.seeds[its.seed_count++] = chosen_rows[i];
        }
    }
    shortlists.add(query, chosen_scores, chosen_rows, count);
    lower_threshold(query);
}

}  // namespace knn
