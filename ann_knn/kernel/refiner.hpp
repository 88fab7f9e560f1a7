// From the rows that signs let through to a query's shortlist. They wait for the end of a round, so
// that replicas are refined once, the best come first, and many records are fetched at a time.
#pragma once

#include <optional>

#include "sign_lists.hpp"
#include "walk.hpp"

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
    // How many times the usual patience a query needs, by what its walk found.
    float caution(size_t query) const { return walk ? walked[query].caution : 1; }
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

    void walk_from_first_list(size_t query, Probe& probe);
    void walk_from(size_t query, const int32_t* seeds, size_t count);
    bool walk_once(size_t query, const int32_t* seeds, size_t count, bool on_nibbles);
    float remoteness(size_t query);
    bool are_sharp(const Shortlists::Rows& found, const float* refined);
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
    Buffer<int8_t> levels;
    Buffer<int16_t> words;
    static constexpr float MAX_CAUTION = 40;
    struct Walked {
        static constexpr size_t MAX_SEEDS = 16;
        size_t measured = 0;  // by its walks
        float caution = MAX_CAUTION;
        bool needs_records = false;
        size_t seed_count = 0;
        int32_t seeds[MAX_SEEDS];  // rows among its k nearest that lists gave since the last walk
    };
    Vector<Walked> walked;
};

}  // namespace knn
