// Approximate search: keep each query's best-scoring rows, then re-rank them.
#include <cmath>

#include "sweep.hpp"

namespace knn {
namespace {

constexpr size_t BATCH_BYTES = 8 << 20;  // of one thread's queries and shortlists

// For each query, the `wanted` best rows so far, and some that have not been cut yet.
class Shortlists {
  public:
    static size_t capacity_for(size_t wanted) { return 3 * wanted + BLOCK; }

    Shortlists(const Isa& isa, const Lists& lists, size_t queries, size_t wanted)
        : isa(isa),
          lists(lists),
          wanted(wanted),
          capacity(capacity_for(wanted)),
          room(capacity + BLOCK),
          scores(queries * room),
          rows(queries * room),
          counts(queries),
          seen(lists.copies ? lists.data.rows / 64 + 1 : 0) {}

    void add(size_t query, size_t list, Probe& probe, float& threshold) {
        const int32_t* row_of = lists.rows + size_t(lists.first[list]) * BLOCK;
        float* kept_scores = scores + query * room;
        int32_t* kept_rows = rows + query * room;
        size_t& count = counts[query];
        size_t found = probe.found;
        if (found > capacity / 2) {  // a list holds no row twice, so it can be cut on its own
            threshold =
                std::min(threshold, isa.cut(probe.scores, probe.slots, found, wanted, loosely()));
        }
        if (count + found > capacity) threshold = std::min(threshold, cut(query, loosely()));
        for (size_t i = 0; i < found; ++i) {
            kept_scores[count + i] = probe.scores[i];
            kept_rows[count + i] = row_of[probe.slots[i]];
        }
        count += found;
    }

    void finish(size_t query) { cut(query, wanted); }

    std::pair<const int32_t*, size_t> of(size_t query) const {
        return {rows + query * room, counts[query]};
    }

  private:
    size_t loosely() const { return wanted + 2 + wanted / 8; }

    float cut(size_t query, size_t most) {
        float* its_scores = scores + query * room;
        int32_t* its_rows = rows + query * room;
        size_t& count = counts[query];
        if (lists.copies) {
            size_t kept = 0;
            for (size_t i = 0; i < count; ++i) {
                const size_t row = size_t(its_rows[i]);
                its_scores[kept] = its_scores[i];
                its_rows[kept] = its_rows[i];
                kept += ~seen[row / 64] >> row % 64 & 1;
                seen[row / 64] |= uint64_t(1) << row % 64;
            }
            count = kept;
            for (size_t i = 0; i < count; ++i) seen[size_t(its_rows[i]) / 64] = 0;
        }
        return isa.cut(its_scores, its_rows, count, wanted, most);
    }

    const Isa& isa;
    const Lists& lists;
    const size_t wanted, capacity, room;
    Buffer<float> scores;
    Buffer<int32_t> rows;
    std::vector<size_t> counts;
    std::vector<uint64_t> seen;  // a bit a row, all clear between cuts
};

}  // namespace

void search(Machine machine, const Lists& lists, const Matrix& queries, Probing probing,
            size_t candidates, bool ranked, const Answers& answers) {
    const size_t bytes =
        4 * lists.projection.stride + 8 * (Shortlists::capacity_for(candidates) + probing.usual);
    parallel(
        queries.rows, 8, 1 + BATCH_BYTES / bytes, machine.threads, [&](size_t first, size_t last) {
            Sweep sweep(machine.isa, lists, queries, first, last, probing, false);
            Shortlists shortlists(machine.isa, lists, sweep.size, candidates);
            const auto keep = [&](size_t query, size_t list, Probe& probe) {
                shortlists.add(query, list, probe, sweep.thresholds[query]);
            };
            sweep.visit(sweep.nearest, keep);  // first, for a tight threshold
            sweep.visit(sweep.others, keep);

            std::fill(answers.rows + first * answers.k, answers.rows + last * answers.k, -1);
            Ranker ranker(machine.isa, lists.space.metric, lists.data, queries);
            const Sweep::Visits& order =
                sweep.nearest;  // queries of one list share rows in the cache
            for (const auto& visit : order) shortlists.finish(size_t(visit.query));
            for (size_t at = 0; at < order.size(); ++at) {
                const size_t query = first + size_t(order[at].query);
                const auto [rows, count] = shortlists.of(size_t(order[at].query));
                if (!ranked) {
                    std::copy_n(rows, std::min(count, answers.k), answers.rows + query * answers.k);
                    continue;
                }
                if (at + 1 < order.size()) {
                    const auto [coming, size] = shortlists.of(size_t(order[at + 1].query));
                    queries.prefetch(first + size_t(order[at + 1].query));
                    for (size_t i = 0; i < std::min(AHEAD, size); ++i)
                        lists.data.prefetch(size_t(coming[i]));
                }
                ranker.answer(query, rows, count, answers);
            }
        });
}

}  // namespace knn
