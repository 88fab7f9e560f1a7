// One thread's batch of queries, taken through the lists one list at a time.
#pragma once

#include "lists.hpp"

namespace knn {

class Sweep {
  public:
    struct Visit {
        int32_t list, query;  // queries count from the batch's first
        int32_t rank;         // of the list among the query's nearest, from 0
    };
    using Visits = std::vector<Visit>;

    // A query's nearest lists in order. Their scores are squared distances to the centroids.
    struct Frontier {
        const Scored* lists;
        size_t count;
    };

    // Projects the queries that `numbers` names, and finds the `horizon` nearest lists of each.
    // With `bounds`, rows' scores are lower bounds on squared distances instead of estimates.
    Sweep(const Isa& isa, const Lists& lists, const Matrix& queries, const size_t* numbers,
          size_t size, size_t horizon, bool bounds);

    const size_t size;
    std::vector<float> thresholds;  // only rows that score lower are reported
    std::vector<double> squares;    // of each query's point

    // Valid until the next call of `extend`.
    Frontier frontier(size_t query) const {
        return {near.data() + spans[query].first, spans[query].second};
    }
    // Find more of one query's nearest lists. Those found already keep their places.
    void extend(size_t query, size_t horizon);

    // Scan in the order of the lists, and call found(visit, probe) for each visit that finds a row.
    template <class Found>
    void visit(Visits& visits, Found found) {
        sort_by_list(visits);
        for (size_t at = 0, count; at < visits.size(); at += count) {
            count = scan(&visits[at], visits.size() - at);
            for (size_t i = 0; i < count; ++i) {
                if (tile[i].found) found(visits[at + i], tile[i]);
            }
        }
    }

  private:
    void place(const Matrix& queries, const size_t* numbers);
    void score_centroids(size_t first, size_t count);  // into the tile
    void append_nearest(Probe& probe, size_t count);
    void sort_by_list(Visits& visits) const;
    void aim(Probe& probe, uint8_t* code, size_t query, const float* centroid) const;
    size_t scan(const Visit* visits, size_t available);  // up to TILE visits of one list

    const Isa& isa;
    const Lists& lists;
    const bool bounds;
    const size_t stride, room;
    Buffer<float> points, tails, scores;
    Buffer<int32_t> slots;
    Buffer<uint8_t> codes;
    const std::vector<float> origin;
    std::vector<Scored> near;
    std::vector<std::pair<size_t, size_t>> spans;  // each query's start and count in `near`
    Probe tile[TILE];
};

}  // namespace knn
