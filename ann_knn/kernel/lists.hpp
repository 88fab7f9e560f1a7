// Inverted lists of int8 codes, and the two searches over them. docs/kernel.md has the reasoning.
#pragma once

#include "rank.hpp"

namespace knn {

// From a point to the coordinates that are quantised.
struct Projection {
    const float* basis;  // null to keep every coordinate
    size_t width, stride;

    // The most that rounding moves a projected point, relative to its length.
    double error() const;
    // The most that a score is rounded by, relative to its terms.
    float sum_error() const { return float(stride + 16) * 0x1p-21f; }
    // Up to TILE points. `squares` holds their squared lengths. Tails are rounded up.
    void apply(const Isa& isa, const float* points, const double* squares, size_t count, float* out,
               float* tails) const;
};

// How a query becomes a point, as in data/geometry.py.
struct Space {
    Metric metric;
    const double* centre;
    double scale;
};

struct Lists {
    Matrix data;
    Space space;
    Projection projection;
    size_t count;
    const float* centroids;  // [count][stride]
    Blocks coarse;           // the centroids, coded like rows
    Blocks blocks;
    const int32_t* rows;    // the row in each slot of `blocks`
    const int32_t* first;   // each list's first block
    const int32_t* own;     // how many slots of a list hold its own rows; copies come after them
    const int32_t* filled;  // how many hold any row
    size_t longest;         // slots in the longest list
    bool copies;            // whether some row is in several lists
    float rounding;         // no row's code is further than this from residual / step
};

// A query's true distances, as squared distances between points.
class PointDistances {
  public:
    PointDistances(const Space& space, const Query& query, size_t columns);
    double squared(double distance) const {
        return is_squared ? factor * distance + offset : factor * distance * factor * distance;
    }

  private:
    bool is_squared = true;
    double factor = 2, offset = 0;
};

// When a query stops scanning lists. Its ratio is the squared distance to the next centroid over
// the k-th squared distance so far, and its depth is the rank of the last list that gave one of
// its k nearest.
struct Stopping {
    float patience;  // it stops once lists * ratio^8 >= patience * depth^(3/4)
    float ratio;     // and its ratio is at least this
    size_t least;    // and it has scanned this many lists
    size_t most;     // a query that needs more is left unanswered
    size_t horizon;  // the nearest lists to find at first, which should do for most queries
};

struct Shortlisting {
    size_t length;
    // A row is re-ranked if its estimate lies within this many deviations of their error from the
    // k-th true distance. A query that uses its whole shortlist is searched again with a longer
    // one, and is left unanswered after the `longest`. With 0, it re-ranks all, once.
    float deviations;
    size_t longest;
    bool ranked;  // if not, the shortlist itself comes back, in no order and with no distances
};

// Totals over all the queries.
struct Work {
    size_t passes = 0, lists = 0, reranked = 0;
};

void project(Machine machine, const Projection& projection, const float* points, size_t count,
             float* out, float* tails);

// Code the residual of each slot's row from its block's centroid. Returns `Lists::rounding`.
float encode(Machine machine, const float* points, const float* tails, size_t stride,
             const float* centroids, const int32_t* centroid_of_block, const int32_t* rows,
             size_t blocks, size_t groups, int8_t* codes, Terms* terms, int32_t* starts);

// Approximate search. A query for which exact search would be faster is left unanswered.
Work search(Machine machine, const Lists& lists, const Matrix& queries, const Stopping& rule,
            Shortlisting shortlisting, const Answers& answers);

// Exact search. A query that needs over `budget` true distances is left unanswered.
// Returns how many were computed.
// If `allowed` is given, only the rows that it marks count.
size_t prove(Machine machine, const Lists& lists, const Matrix& queries, size_t budget,
             const bool* allowed, const Answers& answers);

}  // namespace knn
