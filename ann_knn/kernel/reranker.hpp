// From a query's shortlist to its answer. Rows are measured in the order of their estimates, until
// the errors of those estimates show that the rest are too far.
#pragma once

#include "shortlist.hpp"
#include "sweep.hpp"

namespace knn {

class Reranker {
  public:
    // `numbers` holds the row in `queries` of each query of the batch.
    Reranker(const Isa& isa, const Lists& lists, const Matrix& queries, const size_t* numbers,
             const Shortlisting& shortlisting, Sweep& sweep, Shortlists& shortlists);
    // Close the query's shortlist, and bring to its front the rows to measure first.
    void prepare(size_t query);
    void prefetch(size_t query) const;
    // Returns false if the shortlist was too short to tell.
    bool answer(size_t query, const Answers& answers);

  private:
    bool adapts() const { return shortlisting.deviations > 0; }
    bool found_by_luck(size_t query, float kth) const;
    bool is_too_short(const Shortlists::Rows& kept, float kth);

    const Lists& lists;
    const Matrix& queries;
    const size_t* numbers;
    const Shortlisting& shortlisting;
    Sweep& sweep;
    Shortlists& shortlists;
    const size_t k;
    Ranker ranker;
    Vector<size_t> certain;    // rows at the front of each shortlist that are measured in any case
    Vector<double> distances;  // of one query's measured rows
    Vector<float> squared;     // the same, between points
};

}  // namespace knn
