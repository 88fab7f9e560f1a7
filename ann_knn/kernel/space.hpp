// How rows and queries become points, as in data/geometry.py.
#pragma once

#include "rank.hpp"

namespace knn {

struct Space {
    Metric metric;
    const double* centre;
    double scale;
    size_t width;  // of a point, which may have one coordinate more than a row
};

// One thread's means of making points. Both methods return the point's squared length.
class Placer {
  public:
    Placer(const Isa& isa, const Space& space, const Matrix& from);
    // One that is too far out for float32 is put at the origin, and `is_too_far` says so.
    double query(size_t number, float* point);
    double row(size_t number, float* point);
    static bool is_too_far(double squared) { return !(squared < FARTHEST * FARTHEST); }

  private:
    const Isa& isa;
    const Space& space;
    const Matrix& from;
    Buffer<double> values;
    Query loaded;
    const Vector<double> zeros;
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

}  // namespace knn
