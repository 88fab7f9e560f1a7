// From the rows that signs let through to a query's shortlist. They wait for the end of a round, so
// that replicas are refined once, the best come first, and many records are fetched at a time.
#pragma once

#include "shortlist.hpp"
#include "sign_lists.hpp"

namespace knn {

class Refiner {
  public:
    static size_t bytes_a_query(size_t shortlist);

    Refiner(const Isa& isa, const SignLists& lists, SignSweep& sweep, Shortlists& shortlists);
    // Take what the scan of one list found.
    void add(const Sweep::Visit& visit, Probe& probe);
    // Bring the query's shortlist and threshold up to date.
    void settle(size_t query);
    // Refine every row that the sweep allows, in whichever list it lies.
    void refine_allowed(size_t query);

  private:
    struct Candidates {
        float* scores;
        const int32_t* rows;
        const int32_t* ranks;  // of the list that each came from; null if that is `rank` for all
        int32_t rank;
        size_t count;

        int32_t rank_of(int32_t row) const;
    };

    void refine_waiting(size_t query);
    void refine(size_t query, const Candidates& candidates);
    void refine_between(size_t query, const Candidates& candidates, float low, float high);
    void refine_chosen(size_t query, const Candidates& candidates, size_t count);

    const Isa& isa;
    const SignLists& lists;
    SignSweep& sweep;
    Shortlists& shortlists;
    const size_t depth;     // the place on the shortlist that signs are compared with
    const size_t capacity;  // of the rows that wait for each query
    Buffer<float> scores;
    Buffer<int32_t> rows, ranks;
    Vector<size_t> counts;
    Buffer<float> chosen_scores;
    Buffer<int32_t> chosen_rows;
};

}  // namespace knn
