// From the rows that signs let through to a query's shortlist. They wait for the end of a round, so
// that replicas are refined once, the best come first, and many records are fetched at a time.
#pragma once

#include <optional>

#include "shortlist.hpp"
#include "sign_lists.hpp"

namespace knn {

class Refiner {
  public:
    static size_t bytes_a_query(size_t shortlist);

    Refiner(const Isa& isa, const SignLists& lists, SignSweep& sweep, Shortlists& shortlists,
            Reach reach);
    // Take what the scan of one list found.
    void add(const Sweep::Visit& visit, Probe& probe);
    // Bring the query's shortlist and threshold up to date, with a walk from any new rows on it.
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

    void walk_from_new_rows(size_t query);
    void lower_threshold(size_t query);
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
    const Reach reach;
    std::optional<Walk> walk;
    struct Walked {
        size_t rows = 0;                // that its walks have measured
        float nearest_new = HUGE_VALF;  // of the scores that the lists have given since
        size_t known = 0;               // rows on its shortlist after the last walk
    };
    Vector<Walked> walked;
    Buffer<int32_t> walked_from;  // those rows
};

}  // namespace knn
