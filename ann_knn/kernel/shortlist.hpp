// For each query of a batch, the rows with the lowest estimated distances so far.
#pragma once

#include "lists.hpp"

namespace knn {

class Shortlists {
  public:
    struct Rows {
        float* scores;
        int32_t* rows;
        size_t count;
    };

    static size_t capacity_for(size_t wanted) { return 3 * wanted + BLOCK; }

    Shortlists(const Isa& isa, const Lists& lists, size_t queries, size_t wanted);

    // Add what a scan of one list found. That may lower the query's threshold.
    void add(size_t query, size_t list, Probe& probe, float& threshold);
    // The lowest score that the scan found for a row that is not here yet, if it is under `limit`.
    float lowest_new(size_t query, size_t list, const Probe& probe, float limit) const;
    // Drop repeats, and rows well past the wanted ones. Returns a threshold for later rows.
    float trim(size_t query) { return cut(query, loosely()); }
    // Keep exactly the wanted rows, or all if they are fewer.
    void finish(size_t query) { cut(query, wanted); }
    // The k-th lowest of some scores, or infinity if they are fewer.
    float kth_lowest(const float* values, size_t count, size_t k);

    Rows of(size_t query) const {
        return {scores + query * room, rows + query * room, counts[query]};
    }

    const size_t wanted;

  private:
    size_t loosely() const { return wanted + 2 + wanted / 8; }
    float cut(size_t query, size_t most);

    const Isa& isa;
    const Lists& lists;
    const size_t capacity, room;
    Buffer<float> scores;  // a line for each query, and one to work in
    Buffer<int32_t> rows;
    std::vector<size_t> counts;
    uint64_t* seen;  // a bit a row, all clear between cuts
};

}  // namespace knn
