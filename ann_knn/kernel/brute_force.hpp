// Every query against every point, by a matrix product in float32.
#pragma once

#include "parallel.hpp"

namespace knn {

// Rows of float32, one after another.
struct FloatRows {
    const float* values;
    size_t count, width;
};

// For each query the k lowest of |point|^2 - 2 * query . point, or without `with_norms`, of
// -query . point. They come in order. Places that could not be filled hold row -1.
void brute_force(Machine machine, FloatRows points, FloatRows queries, bool with_norms, size_t k,
                 int64_t* rows, float* scores);

}  // namespace knn
