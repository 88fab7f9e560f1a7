// Lists of residuals at 8 bits a coordinate. They serve exact search too.
#pragma once

#include "sweep.hpp"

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

struct ByteLists : Lists {
    Projection projection;
    const float* centroids;  // [count][stride]
    Blocks coarse;           // the centroids, coded like rows
    Blocks blocks;
    const int32_t* rows;    // the row in each slot of `blocks`
    const int32_t* first;   // each list's first block
    const int32_t* own;     // how many slots of a list hold its own rows; copies come after them
    const int32_t* filled;  // how many hold any row
    bool copies;            // whether some row is in several lists
    float rounding;         // no row's code is further than this from residual / step
    Blocks added_blocks{};
    const int32_t* added_rows = nullptr;
};

enum class Scores { estimates, lower_bounds };  // of squared distances

class ByteSweep : public Sweep {
  public:
    // Projects the queries that `numbers` names, and finds the `horizon` nearest lists of each.
    ByteSweep(const Isa& isa, const ByteLists& lists, const Matrix& queries, const size_t* numbers,
              size_t size, size_t horizon, Scores scores);

  private:
    void place(const Matrix& queries, const size_t* numbers);
    void aim(Probe& probe, uint8_t* code, size_t query, const float* centroid) const;
    void scan_blocks(const Blocks& blocks, const int32_t* rows, size_t used, size_t count);
    void score_centroids(size_t first, size_t count, size_t wanted) override;
    void scan(const Visit* visits, size_t count, size_t available) override;

    const ByteLists& lists;
    const bool bounds;
    const size_t stride;
    Buffer<float> points, tails;
    Buffer<uint8_t> codes;
    const Vector<float> origin;
};

// Make points of stored rows, and project them.
void project(Machine machine, const Space& space, const Projection& projection, const Matrix& rows,
             float* out, float* tails);

// Code the residual of each slot's row from its block's centroid. Returns `ByteLists::rounding`.
float encode(Machine machine, const float* points, const float* tails, size_t stride,
             const float* centroids, const int32_t* centroid_of_block, const int32_t* rows,
             size_t blocks, size_t groups, int8_t* codes, Terms* terms, int32_t* starts);

// Exact search, of lists with no additions. A query that needs over `budget` true distances is left
// unanswered. Returns how many were computed. If `allowed` is given, only the rows that it marks
// count. Where fewer than k lie within `radius`, the rest are any row, at an infinite distance.
size_t prove(Machine machine, const ByteLists& lists, const Matrix& queries, size_t budget,
             const bool* allowed, double radius, const Answers& answers);

}  // namespace knn
