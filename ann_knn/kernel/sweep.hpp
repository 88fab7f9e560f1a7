// One thread's batch of queries, taken through the lists one list at a time.
#pragma once

#include "lists.hpp"

namespace knn {

class Sweep {
  public:
    struct Visit {
        int32_t list, query;  // queries count from the batch's first
    };
    using Visits = std::vector<Visit>;

    // Projects the queries, and finds the nearest lists of each. With `bounds`, scores
    // are lower bounds on squared distances instead of estimates.
    Sweep(const Isa& isa, const Lists& lists, const Matrix& queries, size_t first, size_t last,
          Probing probing, bool bounds);

    const size_t size;
    Visits nearest, others;         // each in the order of the lists
    std::vector<float> thresholds;  // only rows that score lower are reported
    std::vector<double> squares;    // of each query's point

    // Scan, and call found(query, list, probe) for each visit that finds a row.
    template <class Found>
    void visit(const Visits& visits, Found found) {
        for (size_t at = 0, count; at < visits.size(); at += count) {
            count = scan(&visits[at], visits.size() - at);
            for (size_t i = 0; i < count; ++i) {
                const Visit& visit = visits[at + i];
                if (tile[i].found) found(size_t(visit.query), size_t(visit.list), tile[i]);
            }
        }
    }

  private:
    void place(const Matrix& queries, size_t first);
    void choose_lists(Probing probing);
    void aim(Probe& probe, uint8_t* code, size_t query, const float* centroid) const;
    size_t scan(const Visit* visits, size_t available);  // up to TILE visits of one list

    const Isa& isa;
    const Lists& lists;
    const bool bounds;
    const size_t stride, room;
    Buffer<float> points, tails, scores;
    Buffer<int32_t> slots;
    Buffer<uint8_t> codes;
    Probe tile[TILE];
};

}  // namespace knn
