// Inverted lists, and the approximate search over them. docs/kernel.md has the reasoning.
#pragma once

#include "space.hpp"

namespace knn {

// Near neighbours' discarded tails point about this much the same way.
constexpr float TAIL_COSINE = 0.25f;

// Rows that came after the lists were laid out. Each list has a run of blocks of its own for them.
struct Additions {
    size_t first_row = SIZE_MAX;
    const int32_t* first = nullptr;   // each list's first block; null if no row was added
    const int32_t* filled = nullptr;  // its slots that hold a row
};

// What lists of either sort of code have in common.
struct Lists {
    Matrix data;
    Space space;
    size_t count;
    size_t longest;  // slots in the longest list
    Additions added{};
};
constexpr size_t DEGREE = 32;          // a row's edges, which fill two cache lines
constexpr size_t EDGES_TO_COPIES = 4;  // the first of them, for a row that has later copies
constexpr size_t LINKS = 16;           // its further edges, to rows that were added later

// An edge to a row past the last, such as -1, leads nowhere. So no damage leads out of bounds, and
// a writer may add links in place that this graph's readers must not follow.
struct Graph {
    const int32_t* edges = nullptr;  // [rows][DEGREE], nearest first
    size_t rows = 0;
    const int32_t* links = nullptr;  // [all_rows][LINKS], if any row was added
    size_t all_rows = 0;
    Nibbles nibbles{};  // it may have none
};

// How far a walk over the graph goes.
struct Reach {
    float beyond = 0;   // the share by which a squared distance may exceed the k-th
    size_t budget = 0;  // of rows to measure
};

struct ByteLists;
struct SignLists;

// What becomes of a query that needs more lists than it may scan.
enum class Fallback {
    unanswered,
    all_lists,        // it scans them all, without their replicas
    allowed_records,  // it refines every row that the mask allows; only lists of signs can
};

// When a query stops scanning lists. Its ratio is the squared distance to the next centroid over
// the k-th squared distance so far, and its depth is the rank of the last list that gave one of
// its k nearest.
struct Stopping {
    float patience;  // it stops once lists * ratio^8 >= patience * depth^(3/4)
    float ratio;     // and its ratio is at least this
    size_t least;    // and it has scanned this many lists
    size_t most;     // a query that needs more falls back
    size_t horizon;  // the nearest lists to find at first, which should do for most queries
    Fallback fallback = Fallback::unanswered;
};

struct Shortlisting {
    size_t length;
    // A row is re-ranked if its estimate lies within this many deviations of their error from the
    // k-th true distance. A query that uses its whole shortlist is searched again with a longer
    // one, and is left unanswered after the `longest`. With 0, it re-ranks all, once.
    float deviations;
    size_t longest;
    bool ranked;  // if not, the shortlist itself comes back, in no order and with no distances
    // A row is refined if its signs put it within this many deviations of the shortlist.
    float margin;
    Reach reach{};  // of a walk from the rows that the lists give, if there is a graph
};

// The rows that a search may return.
struct Visible {
    Visible(const bool* allowed = nullptr, const int64_t* hidden = nullptr)
        : allowed(allowed), hidden(hidden) {}

    const bool* allowed;    // if set, only those that it marks
    const int64_t* hidden;  // if set, a row for each query that it is searched without
};

// Totals over all the queries.
struct Work {
    size_t passes = 0, lists = 0, scanned = 0, refined = 0, reranked = 0, walked = 0;

    Work& operator+=(const Work& more);
};

// Approximate search. A query for which exact search would be faster is left unanswered.
Work search(Machine machine, const ByteLists& lists, const Matrix& queries, const Stopping& rule,
            Shortlisting shortlisting, Visible visible, const Answers& answers);
Work search(Machine machine, const SignLists& lists, const Matrix& queries, const Stopping& rule,
            Shortlisting shortlisting, Visible visible, const Answers& answers);

}  // namespace knn
