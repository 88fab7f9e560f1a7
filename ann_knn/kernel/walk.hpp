// A best-first walk over a graph of the rows, measured on their records.
//
// It expands the nearest row that it has met, while that lies within `reach` of the k-th nearest.
// Rows that may not be returned are walked through, and do not count among the k. The records of
// one expansion are on their way from memory while those of the one before are measured.
#pragma once

#include <cmath>

#include "buffer.hpp"
#include "isa.hpp"
#include "marks.hpp"

namespace knn {

constexpr size_t DEGREE = 32;  // a row's edges, which fill two cache lines
constexpr size_t LINKS = 16;   // its further edges, to rows that were added later

// An edge to a row past the last, such as -1, leads nowhere. So no damage leads out of bounds, and
// a writer may add links in place that this graph's readers must not follow.
struct Graph {
    const int32_t* edges = nullptr;  // [rows][DEGREE], nearest first
    size_t rows = 0;
    const int32_t* links = nullptr;  // [all_rows][LINKS], if any row was added
    size_t all_rows = 0;
};

struct Reach {
    float beyond = 0;   // the share by which a squared distance may exceed the k-th
    size_t budget = 0;  // of rows to measure
};

class Walk {
  public:
    // Rows that were measured, and are nearer than `limit` or than the walk's own.
    struct Step {
        float* scores;
        int32_t* rows;
        size_t count;
    };

    Walk(const Isa& isa, const Graph& graph, const Records& records, size_t k, Reach reach);
    ~Walk() { clear(); }

    // Begin anew. Only rows that `allowed` marks are reported, if it is set. Some of the budget may
    // be `spent` already.
    void start(const Words& target, const bool* allowed, size_t spent = 0);
    // Have the walk pass over a row.
    void skip(int32_t row);
    // Count a row among the nearest that is measured already, and with `expands`, walk from it.
    void seed(Scored row, bool expands);
    // Have a row measured, as if an edge led to it.
    void meet(const int32_t* rows, size_t count);
    // Go on a little. Returns false once the walk has ended.
    bool step(float limit, Step& found);
    // Give up the marks, which another user needs.
    void clear();

    size_t measured() const { return spent + done - skipped; }
    bool is_cut_short() const { return measured() >= reach.budget; }

  private:
    void expand();
    void prefetch_edges(int32_t row) const;
    void count_among_nearest(float score);

    const Isa& isa;
    const Graph graph;
    const Records& records;
    const size_t k;
    const Reach reach;
    Words target{};
    const bool* allowed = nullptr;
    Marks marks;
    Vector<int32_t> met;  // the first `count` are marked, and the first `done` measured
    size_t count = 0, done = 0, skipped = 0, spent = 0;
    Vector<Scored> frontier;  // a heap, with the nearest on top
    Vector<float> nearest;    // a heap of k scores, with the furthest on top
    float bound = HUGE_VALF;  // under which a row is expanded
    float last_expanded = -HUGE_VALF;
    Buffer<float> scores;
    Buffer<int32_t> rows;
};

}  // namespace knn
