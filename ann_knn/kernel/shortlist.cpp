#include "shortlist.hpp"

#include <cmath>

namespace knn {
namespace {

// Kept from call to call, since clearing a bit for every row would outlast a single query.
uint64_t* clear_bits(size_t count) {
    thread_local std::vector<uint64_t> bits;
    if (bits.size() <= count / 64) bits.resize(count / 64 + 1);
    return bits.data();
}

}  // namespace

Shortlists::Shortlists(const Isa& isa, const Lists& lists, size_t queries, size_t wanted)
    : wanted(wanted),
      isa(isa),
      lists(lists),
      capacity(capacity_for(wanted)),
      room(capacity + BLOCK),
      scores((queries + 1) * room),
      rows((queries + 1) * room),
      counts(queries),
      seen(lists.copies ? clear_bits(lists.data.rows) : nullptr) {}

void Shortlists::add(size_t query, size_t list, Probe& probe, float& threshold) {
    size_t found = probe.found;
    if (found > capacity / 2) {  // a list holds no row twice, so it can be cut on its own
        threshold =
            std::min(threshold, isa.cut(probe.scores, probe.slots, found, wanted, loosely()));
    }
    if (counts[query] + found > capacity) threshold = std::min(threshold, trim(query));
    const int32_t* row_of = lists.rows + size_t(lists.first[list]) * BLOCK;
    const Rows kept = of(query);
    for (size_t i = 0; i < found; ++i) {
        kept.scores[kept.count + i] = probe.scores[i];
        kept.rows[kept.count + i] = row_of[probe.slots[i]];
    }
    counts[query] += found;
}

float Shortlists::lowest_new(size_t query, size_t list, const Probe& probe, float limit) const {
    const int32_t* row_of = lists.rows + size_t(lists.first[list]) * BLOCK;
    const Rows kept = of(query);
    float lowest = HUGE_VALF;
    for (size_t i = 0; i < probe.found; ++i) {
        if (!(probe.scores[i] < std::min(lowest, limit))) continue;
        const int32_t row = row_of[probe.slots[i]];
        if (!lists.copies || std::count(kept.rows, kept.rows + kept.count, row) == 0) {
            lowest = probe.scores[i];
        }
    }
    return lowest;
}

float Shortlists::kth_lowest(const float* values, size_t count, size_t k) {
    if (count < k) return HUGE_VALF;
    float* copy = scores + counts.size() * room;
    int32_t* unused = rows + counts.size() * room;
    std::copy_n(values, count, copy);
    std::fill_n(unused, count + BLOCK, 0);
    isa.cut(copy, unused, count, k, k);
    return *std::max_element(copy, copy + count);
}

float Shortlists::cut(size_t query, size_t most) {
    const Rows its = of(query);
    size_t& count = counts[query];
    if (lists.copies) {
        count = 0;
        for (size_t i = 0; i < its.count; ++i) {
            const size_t row = size_t(its.rows[i]);
            const uint64_t bit = uint64_t(1) << row % 64;
            its.scores[count] = its.scores[i];
            its.rows[count] = its.rows[i];
            count += seen[row / 64] & bit ? 0 : 1;
            seen[row / 64] |= bit;
        }
        for (size_t i = 0; i < count; ++i) seen[size_t(its.rows[i]) / 64] = 0;
    }
    return isa.cut(its.scores, its.rows, count, wanted, most);
}

}  // namespace knn
