// A best-first walk over a graph of the rows.
//
// It expands the nearest row that it has met, while that lies within its reach of the k-th nearest.
// Rows that may not be returned are walked through, and do not count among the k. The codes of one
// expansion are on their way from memory while those of the one before are measured. Waiting for
// memory takes most of the time, so it measures rows on their nibbles where it can.
#pragma once

#include "shortlist.hpp"

namespace knn {

class Walk {
  public:
    // It keeps the `wanted` nearest rows that it measures.
    Walk(const Isa& isa, const Graph& graph, const Records& records, size_t k, size_t wanted,
         Reach reach);
    ~Walk() { clear_marks(); }

    // Begin anew, on the nibbles if the point is given at their `levels`. Only the rows that
    // `allowed` marks count, if it is set.
    void start(const Words& point, const int8_t* levels, const bool* allowed);
    // Have it pass over a row.
    void skip(int32_t row);
    // Count among the nearest those of some rows that it has not met, and do not walk from them.
    void recall(const int32_t* rows, size_t count);
    // Walk from these rows too.
    void meet(const int32_t* rows, size_t count);
    // Walk until no row is within reach, or so many are measured. Returns the nearest, in no order.
    Shortlists::Rows run(size_t budget);

    float kth() const { return nearest[k - 1]; }
    size_t measured() const { return done; }

  private:
    bool expand_nearest();
    void measure(size_t size, bool expands);
    __attribute__((always_inline)) inline void prefetch_edges(int32_t row) const;
    void clear_marks();

    const Isa& isa;
    const Graph graph;
    const Records& records;
    const size_t k;
    const Reach reach;
    Words point{};
    const int8_t* levels = nullptr;
    const bool* allowed = nullptr;

    Marks marks;
    Vector<int32_t> met;  // the first `count` are marked, and the first `done` are measured
    size_t count = 0, done = 0;
    Vector<float> frontier_scores;  // of the rows that may yet be expanded, in no order
    Vector<int32_t> frontier_rows;
    size_t frontier = 0;
    Buffer<float> nearest;    // the k lowest scores, in order
    float bound = HUGE_VALF;  // under which a row is expanded
    float last_expanded = -HUGE_VALF;
    Shortlists kept;
    Buffer<float> scores;
    Buffer<int32_t> rows;
};

}  // namespace knn
