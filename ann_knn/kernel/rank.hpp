// Candidates to answers, by true distance.
#pragma once

#include <utility>
#include <vector>

#include "buffer.hpp"
#include "parallel.hpp"

namespace knn {

using Neighbour = std::pair<double, int32_t>;  // so that among equals the earlier row comes first

// k neighbours a query. Places that could not be filled hold row -1.
struct Answers {
    int64_t* rows;
    double* distances;
    size_t k;

    void put(size_t query, const Neighbour* sorted, size_t count) const;
};

// One thread's means of measuring one query at a time.
class Ranker {
  public:
    Ranker(const Isa& isa, Metric metric, const Matrix& data, const Matrix& queries);
    const Query& load(size_t query);
    const double* measure(const int32_t* rows, size_t count);
    // Sort measured rows, and write the nearest to the answers.
    void put(size_t query, const int32_t* rows, const double* measured, size_t count,
             const Answers& answers);
    void answer(size_t query, const int32_t* rows, size_t count, const Answers& answers);

  private:
    const Isa& isa;
    Metric metric;
    Matrix data, queries;
    Buffer<double> values;
    Buffer<int16_t> bytes;
    Query loaded;
    Vector<double> distances;
    Vector<Neighbour> order;
};

// `candidates` holds `width` rows a query. Negative ones are passed over.
void rank(Machine machine, Metric metric, const Matrix& data, const Matrix& queries,
          const int64_t* candidates, size_t width, const Answers& answers);

}  // namespace knn
