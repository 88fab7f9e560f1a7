// For each query of a batch, the rows with the lowest estimated distances so far.
#pragma once

#include <cmath>

#include "lists.hpp"
#include "marks.hpp"

namespace knn {

class Shortlists {
  public:
    struct Rows {
        float* scores;
        int32_t* rows;
        size_t count;
    };

    static size_t capacity_for(size_t wanted) { return 3 * wanted + BLOCK; }

    // With `repeats`, a row may be added more than once.
    Shortlists(const Isa& isa, size_t stored_rows, bool repeats, size_t queries, size_t k,
               size_t wanted);

    // Add distinct rows. That may reorder them, and lower the query's threshold.
    void add(size_t query, float* scores, int32_t* rows, size_t count);
    // Add those of some distinct rows that are not here yet.
    void add_new(size_t query, float* scores, int32_t* rows, size_t count);
    // Keep one of each row that is not here yet. Returns how many those are.
    size_t keep_new(size_t query, int32_t* rows, size_t count);
    // The lowest score that a scan found for a row that is not here yet, if it is under the k-th.
    float lowest_new(size_t query, const Probe& probe) const;
    // Note that the list of this rank brought a row which scores under the k-th.
    void note_find(size_t query, float score, int32_t rank);
    // Drop repeats, and rows well past the wanted ones. Find the k-th lowest score anew.
    void trim(size_t query);
    void empty(size_t query) { states[query] = {}; }
    // Keep exactly the wanted rows, or all if they are fewer.
    void finish(size_t query) { cut(query, wanted); }
    // The score at this place from the lowest, or infinity if they are fewer.
    float kth_lowest(const float* values, size_t count, size_t place);

    Rows of(size_t query) const {
        return {scores + query * room, rows + query * room, states[query].count};
    }
    float threshold(size_t query) const { return states[query].threshold; }  // for later rows
    float kth(size_t query) const { return states[query].kth; }  // as of the last `trim`
    // The rank of the last list that gave one of the k lowest scores.
    int32_t deepest_rank(size_t query) const;

    const size_t k, wanted;

  private:
    struct State {
        size_t count = 0;
        float threshold = HUGE_VALF, kth = HUGE_VALF;
        int32_t last_find = -1;
    };

    struct Find {
        float score;
        int32_t rank, previous;
    };

    size_t loosely() const { return wanted + 2 + wanted / 8; }
    void cut(size_t query, size_t most);

    const Isa& isa;
    const bool repeats;
    const size_t capacity, room;
    Buffer<float> scores;  // a line for each query, and one to work in
    Buffer<int32_t> rows;
    Vector<State> states;
    Vector<Find> finds;
    Marks seen;
};

}  // namespace knn
