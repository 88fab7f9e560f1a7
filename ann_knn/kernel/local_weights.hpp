// The weights with which a query's neighbours rebuild it. voting/terms.py has the reasoning.
#pragma once

#include "rank.hpp"

namespace knn {

// Each query's k neighbours, with those of one class side by side.
struct Neighbourhoods {
    const int64_t* rows;
    const bool* is_first;  // of its class
    const double* scales;  // for each query, about one over the length of its offsets
    size_t k;
};

// Write two weights for each neighbour: among all of them, and among those of its class.
void local_weights(Machine machine, Metric metric, const Matrix& data, const Matrix& queries,
                   const Neighbourhoods& near, float ridge, float* weights);

}  // namespace knn
