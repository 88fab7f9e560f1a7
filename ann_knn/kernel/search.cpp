// Approximate search. Each query scans lists, and then re-ranks rows, until its own evidence says
// that more would not help. docs/promise.md has the reasoning.
#include <cmath>
#include <mutex>
#include <numeric>

#include "byte_lists.hpp"
#include "refiner.hpp"
#include "reranker.hpp"

namespace knn {
namespace {

constexpr size_t BATCH_BYTES = 24 << 20;  // of one thread's queries, lists and shortlists

constexpr size_t FRONTIER_BYTES = 96 << 20;  // the same, if every query put all the lists in order
// Fewer queries share few lists, so they go in small parts that keep all the threads busy.
constexpr size_t SHARING_FROM = 100;
constexpr size_t MAX_VISITS = 1 << 20;  // at a time, for queries that scan every list

// A round scans at most this many times the lists of the rounds before it, since the evidence is
// renewed only in between. It adds at least a share, or the last rounds would be many and small.
constexpr size_t ROUND_GROWTH = 4, MIN_ROUND_SHARE = 6;
// The evidence is trusted to foretell a long search once this share of its lists is scanned.
constexpr size_t FORECAST_SHARE = 12;

constexpr size_t QUERIES_A_CHECKPOINT = 64;
constexpr size_t MIN_AMONG_ADDED = 64;  // lists

constexpr size_t WIDENING = 8;  // times the shortlist, for a query that used all of its own

// What `Refiner` is to signs. Scores of 8-bit codes go straight onto the shortlists.
class Collector {
  public:
    static size_t bytes_a_query(size_t) { return 0; }

    Collector(const Isa&, const ByteLists&, Sweep& sweep, Shortlists& shortlists, Reach)
        : sweep(sweep), shortlists(shortlists) {}

    void add(const Sweep::Visit& visit, Probe& probe) {
        const size_t query = size_t(visit.query);
        if (visit.rank > 0) {
            const float score = shortlists.lowest_new(query, probe);
            if (score < HUGE_VALF) shortlists.note_find(query, score, visit.rank);
        }
        shortlists.add(query, probe.scores, probe.ids, probe.found);
        sweep.thresholds[query] = shortlists.threshold(query);
    }

    float caution(size_t) const { return 1; }

    void settle(size_t query) {
        shortlists.trim(query);
        sweep.thresholds[query] = shortlists.threshold(query);
    }

  private:
    Sweep& sweep;
    Shortlists& shortlists;
};

// What searches each sort of lists.
struct ByBytes {
    using Coded = ByteLists;
    using Scanner = ByteSweep;
    using Keeper = Collector;
    static size_t point_bytes(const Coded& lists) {
        return sizeof(float) * lists.projection.stride;
    }
    static bool repeats(const Coded& lists) { return lists.copies; }
    static Scores option(const Shortlisting&) { return Scores::estimates; }
};

struct BySigns {
    using Coded = SignLists;
    using Scanner = SignSweep;
    using Keeper = Refiner;
    static size_t point_bytes(const Coded& lists) {
        return (4 + sizeof(int16_t)) * lists.rotation.stride;
    }
    static bool repeats(const Coded&) { return false; }
    static float option(const Shortlisting& shortlisting) { return shortlisting.margin; }
};

template <class By>
class Search {
  public:
    Search(const Isa& isa, const typename By::Coded& lists, const Matrix& queries,
           const size_t* numbers, size_t size, const Stopping& rule,
           const Shortlisting& shortlisting, size_t k)
        : lists(lists),
          numbers(numbers),
          rule(rule),
          k(k),
          sweep(isa, lists, queries, numbers, size, rule.horizon, By::option(shortlisting)),
          shortlists(isa, lists.data.rows, By::repeats(lists), size, k, shortlisting.length),
          keeper(isa, lists, sweep, shortlists, shortlisting.reach),
          reranker(isa, lists, queries, numbers, shortlisting, sweep, shortlists),
          states(sweep.size) {}

    // Returns the numbers of the queries that need a longer shortlist.
    Vector<size_t> run(Visible visible, const Answers& answers) {
        sweep.allowed = visible.allowed;
        for (size_t query = 0; visible.hidden && query < sweep.size; ++query) {
            sweep.hidden.push_back(int32_t(visible.hidden[numbers[query]]));
        }
        const Sweep::Visits by_nearest_list = scan_lists();
        sweep.work.passes += sweep.size;
        for (const State& state : states) sweep.work.lists += state.scanned;

        for (size_t query = 0; query < sweep.size; ++query) reranker.prepare(query);
        Vector<size_t> again;
        for (size_t at = 0; at < by_nearest_list.size(); ++at) {  // they share rows in the cache
            if (at + 1 < by_nearest_list.size())
                reranker.prefetch(size_t(by_nearest_list[at + 1].query));
            const size_t query = size_t(by_nearest_list[at].query);
            if (states[query].gave_up) continue;
            if (at % QUERIES_A_CHECKPOINT == QUERIES_A_CHECKPOINT - 1) checkpoint();
            if (!reranker.answer(query, answers)) again.push_back(numbers[query]);
        }
        return again;
    }

    const Work& work() const { return sweep.work; }

  private:
    struct State {
        size_t scanned = 0;
        bool gave_up = false;
    };

    // Returns the first round's visits: each query's nearest list, in the order of the lists.
    Sweep::Visits scan_lists() {
        const auto keep = [this](const Sweep::Visit& visit, Probe& probe) {
            keeper.add(visit, probe);
        };
        Sweep::Visits first, visits;
        for (size_t query = 0; query < sweep.size; ++query) {
            if (sweep.frontier(query).count) schedule(query, 1, first);
        }
        sweep.visit(first, keep);

        Vector<size_t> active;  // in this order, their walks share rows in the cache
        for (const Sweep::Visit& visit : first) active.push_back(size_t(visit.query));
        while (!active.empty()) {
            visits.clear();
            const auto is_done = [&](size_t query) {
                return !schedule(query, plan(query), visits);
            };
            active.erase(std::remove_if(active.begin(), active.end(), is_done), active.end());
            sweep.visit(visits, keep);
        }
        if (lists.added.first) last_round(Sweep::Part::added, &Search::lists_among_added);
        if (rule.fallback == Fallback::all_lists)
            last_round(Sweep::Part::without_replicas, &Search::lists_if_hardest);
        if constexpr (std::is_same_v<By, BySigns>) {
            const bool refines_allowed =
                rule.fallback == Fallback::allowed_records && sweep.allowed;
            for (size_t query = 0; refines_allowed && query < sweep.size; ++query) {
                if (std::exchange(states[query].gave_up, false)) keeper.refine_allowed(query);
            }
        }
        return first;
    }

    // The centroids know nothing of added rows, which may be scattered over the lists around a new
    // cluster. So a query that finds mostly such rows looks for them in many more.
    size_t lists_among_added(size_t query) {
        const Shortlists::Rows kept = shortlists.of(query);
        size_t added = 0;
        for (size_t i = 0; i < kept.count; ++i) {
            const bool is_near = kept.scores[i] <= shortlists.kth(query);
            added += is_near && size_t(kept.rows[i]) >= lists.added.first_row ? 1 : 0;
        }
        if (states[query].gave_up || 2 * added < k) return 0;
        return std::max(MIN_AMONG_ADDED, ROUND_GROWTH * states[query].scanned);
    }

    // With no replicas, the signs of all the rows take less time than exact search.
    size_t lists_if_hardest(size_t query) {
        return std::exchange(states[query].gave_up, false) ? lists.count : 0;
    }

    // Scan a part of further lists, up to as many in all as `wanted` says for each query.
    void last_round(Sweep::Part part, size_t (Search::*wanted)(size_t)) {
        sweep.part = part;
        Sweep::Visits visits;
        Vector<size_t> active;
        for (size_t query = 0; query < sweep.size; ++query) {
            const size_t total = std::min((this->*wanted)(query), lists.count);
            if (total > states[query].scanned) {
                if (sweep.frontier(query).count < total) sweep.extend(query, total);
                schedule(query, std::min(total, sweep.frontier(query).count), visits);
                active.push_back(query);
            }
            if (visits.size() < MAX_VISITS && query + 1 < sweep.size) continue;
            sweep.visit(visits, [this](auto& visit, Probe& probe) { keeper.add(visit, probe); });
            visits.clear();
        }
        for (const size_t query : active) keeper.settle(query);
    }

    // Returns whether that adds any list.
    bool schedule(size_t query, size_t total, Sweep::Visits& visits) {
        size_t& scanned = states[query].scanned;
        const Scored* near = sweep.frontier(query).lists;
        const bool adds = scanned < total;
        for (; scanned < total; ++scanned) {
            visits.push_back({near[scanned].id, int32_t(query), int32_t(scanned)});
        }
        return adds;
    }

    // How many lists the query should have scanned after the next round.
    size_t plan(size_t query) {
        State& state = states[query];
        if (!state.scanned) return 0;
        keeper.settle(query);

        const size_t scanned = state.scanned;
        const bool has_k = shortlists.kth(query) < HUGE_VALF;
        const size_t second_round = std::max(ROUND_GROWTH, rule.horizon / ROUND_GROWTH / 2);
        const size_t longest = scanned == 1 ? second_round : ROUND_GROWTH * scanned;
        const bool may_give_up = rule.most < lists.count;
        const bool can_forecast =
            may_give_up && has_k && scanned > 1 && scanned >= rule.most / FORECAST_SHARE;
        size_t needed = lists_needed(query);
        const size_t known = sweep.frontier(query).count;
        if (needed == known && known < lists.count && known <= rule.most &&
            (can_forecast || scanned == known)) {
            sweep.extend(query, can_forecast ? rule.most + 1 : ROUND_GROWTH * known);
            needed = lists_needed(query);
        }
        if (needed <= scanned) return scanned;
        if (needed > rule.most && (can_forecast || scanned >= rule.most)) {
            state.gave_up = true;
            return scanned;
        }
        needed = std::max(needed, scanned + scanned / MIN_ROUND_SHARE);
        return std::min({needed, longest, rule.most, sweep.frontier(query).count});
    }

    // Where the query would stop if no later list changed the evidence.
    size_t lists_needed(size_t query) const {
        const State& state = states[query];
        const Sweep::Frontier near = sweep.frontier(query);
        if (shortlists.kth(query) == HUGE_VALF) return std::min(near.count, 2 * state.scanned);

        // n * ratio^8 >= patience * caution * depth^(3/4)
        const float root = std::sqrt(float(shortlists.deepest_rank(query) + 1));
        const float enough = rule.patience * keeper.caution(query) * root * std::sqrt(root);
        const float per_kth = 1 / std::max(shortlists.kth(query), 1e-30f);
        size_t count = std::min(std::max(state.scanned, rule.least), near.count);
        for (; count < near.count; ++count) {
            const float ratio = std::max(near.lists[count].score, 0.0f) * per_kth;
            const float square = ratio * ratio, fourth = square * square;
            if (ratio >= rule.ratio && float(count) * fourth * fourth >= enough) break;
        }
        return count;
    }

    const Lists& lists;
    const size_t* numbers;
    const Stopping& rule;
    const size_t k;
    typename By::Scanner sweep;
    Shortlists shortlists;
    typename By::Keeper keeper;
    Reranker reranker;
    Vector<State> states;
};

template <class By>
Work search_in_batches(Machine machine, const typename By::Coded& lists, const Matrix& queries,
                       const Stopping& rule, Shortlisting shortlisting, Visible visible,
                       const Answers& answers) {
    std::fill_n(answers.rows, queries.rows * answers.k, -1);
    std::fill_n(answers.distances, queries.rows * answers.k, HUGE_VAL);
    std::vector<size_t> pending(queries.rows);
    std::iota(pending.begin(), pending.end(), 0);
    const size_t all_lists_bytes = 2 * sizeof(Scored) * lists.count;  // with the shorter frontiers
    Work total;
    std::mutex totals;
    while (!pending.empty()) {
        std::vector<size_t> again;
        const size_t scored = Shortlists::capacity_for(shortlisting.length) + 2 * rule.horizon;
        const size_t bytes = By::point_bytes(lists) + sizeof(Scored) * scored +
                             By::Keeper::bytes_a_query(shortlisting.length);
        const size_t sharing = std::min(BATCH_BYTES / bytes, FRONTIER_BYTES / all_lists_bytes);
        const size_t most = pending.size() < SHARING_FROM ? TILE : TILE + sharing;
        parallel(pending.size(), TILE, most, machine.threads, [&](size_t first, size_t last) {
            Search<By> batch(machine.isa, lists, queries, &pending[first], last - first, rule,
                             shortlisting, answers.k);
            const Vector<size_t> some = batch.run(visible, answers);
            const std::lock_guard lock(totals);
            again.insert(again.end(), some.begin(), some.end());
            total += batch.work();
        });
        if (shortlisting.length >= shortlisting.longest) break;
        shortlisting.length = std::min(WIDENING * shortlisting.length, shortlisting.longest);
        pending.swap(again);
    }
    return total;
}

}  // namespace

Work& Work::operator+=(const Work& more) {
    passes += more.passes;
    lists += more.lists;
    scanned += more.scanned;
    refined += more.refined;
    reranked += more.reranked;
    walked += more.walked;
    return *this;
}

Work search(Machine machine, const ByteLists& lists, const Matrix& queries, const Stopping& rule,
            Shortlisting shortlisting, Visible visible, const Answers& answers) {
    return search_in_batches<ByBytes>(machine, lists, queries, rule, shortlisting, visible,
                                      answers);
}

Work search(Machine machine, const SignLists& lists, const Matrix& queries, const Stopping& rule,
            Shortlisting shortlisting, Visible visible, const Answers& answers) {
    return search_in_batches<BySigns>(machine, lists, queries, rule, shortlisting, visible,
                                      answers);
}

}  // namespace knn
