#include "reranker.hpp"

namespace knn {
namespace {

constexpr size_t MIN_ERRORS = 7;       // to take a deviation from
constexpr size_t MAX_LUCKY_SHARE = 6;  // of the k nearest

// How far a query's estimates lie above the true distances. A row that is far nearer than all the
// others is left out. In calibration that is the query itself, whose large error would make the
// query look more careful than a new one is.
class Errors {
  public:
    void add(double error, float distance) {
        ++count;
        sum += error;
        squares += error * error;
        second_nearest = std::min(second_nearest, std::max(nearest, distance));
        if (distance < nearest) {
            nearest = distance;
            nearest_error = error;
        }
    }

    // The mean plus some standard deviations.
    double upper(double deviations) const {
        const bool stands_out = count > 1 && nearest < STANDS_OUT * second_nearest;
        const double left_out = stands_out ? nearest_error : 0;
        const double kept = stands_out ? count - 1 : count;
        const double mean = (sum - left_out) / kept;
        const double variance = (squares - left_out * left_out) / kept - mean * mean;
        return mean + deviations * std::sqrt(std::max(variance, 0.0));
    }

  private:
    static constexpr float STANDS_OUT = 0.5;  // of the next row's squared distance
    double count = 0, sum = 0, squares = 0, nearest_error = 0;
    float nearest = HUGE_VALF, second_nearest = HUGE_VALF;
};

// Move the rows that score at most `limit` to the front of those from `start`. Returns their
// end.
size_t bring_forward(const Shortlists::Rows& kept, size_t start, float limit) {
    for (size_t i = start; i < kept.count; ++i) {
        const float score = kept.scores[i];
        std::swap(kept.scores[i], kept.scores[start]);
        std::swap(kept.rows[i], kept.rows[start]);
        start += score <= limit ? 1 : 0;
    }
    return start;
}

}  // namespace

Reranker::Reranker(const Isa& isa, const Lists& lists, const Matrix& queries, const size_t* numbers,
                   const Shortlisting& shortlisting, Sweep& sweep, Shortlists& shortlists)
    : lists(lists),
      queries(queries),
      numbers(numbers),
      shortlisting(shortlisting),
      sweep(sweep),
      shortlists(shortlists),
      k(shortlists.k),
      ranker(isa, lists.space.metric, lists.data, queries),
      certain(sweep.size) {}

void Reranker::prepare(size_t query) {
    shortlists.finish(query);
    const Shortlists::Rows kept = shortlists.of(query);
    const size_t first = std::max(k + 1, MIN_ERRORS);
    certain[query] = kept.count;
    if (adapts() && first < kept.count) {
        const float limit = shortlists.kth_lowest(kept.scores, kept.count, first);
        certain[query] = bring_forward(kept, 0, limit);
    }
}

void Reranker::prefetch(size_t query) const {
    if (!shortlisting.ranked) return;
    queries.prefetch(numbers[query]);
    const int32_t* rows = shortlists.of(query).rows;
    for (size_t i = 0; i < std::min(AHEAD, certain[query]); ++i) {
        lists.data.prefetch(size_t(rows[i]));
    }
}

bool Reranker::answer(size_t query, const Answers& answers) {
    const size_t number = numbers[query];
    const Shortlists::Rows kept = shortlists.of(query);
    if (!shortlisting.ranked) {
        std::copy_n(kept.rows, std::min(kept.count, k), answers.rows + number * k);
        return true;
    }
    const PointDistances points(lists.space, ranker.load(number), lists.data.columns);
    distances.clear();
    squared.clear();
    Errors errors;
    float kth = HUGE_VALF, limit = -HUGE_VALF;
    for (size_t stop = certain[query]; distances.size() < stop;) {
        const size_t start = distances.size();
        const double* measured = ranker.measure(kept.rows + start, stop - start);
        distances.insert(distances.end(), measured, measured + (stop - start));
        if (!adapts()) break;
        for (size_t i = start; i < stop; ++i) {
            squared.push_back(float(std::min(points.squared(distances[i]), 1e38)));
            errors.add(double(kept.scores[i]) - squared[i], squared[i]);
        }
        kth = shortlists.kth_lowest(squared.data(), stop, k);
        limit = float(std::clamp(kth + errors.upper(shortlisting.deviations), -1e38, 1e38));
        stop = bring_forward(kept, stop, limit);
    }
    sweep.work.reranked += distances.size();
    if (adapts() && (is_too_short(kept, kth) || found_by_luck(query, kth))) return false;
    ranker.put(number, kept.rows, distances.data(), distances.size(), answers);
    return true;
}

// Whether many of the k nearest have estimates above the threshold that signs were held to.
// They got through by the errors of their signs, and others like them may not have.
bool Reranker::found_by_luck(size_t query, float kth) const {
    const float* estimates = shortlists.of(query).scores;
    size_t lucky = 0;
    for (size_t i = 0; i < squared.size(); ++i) {
        lucky += squared[i] < kth && estimates[i] > sweep.thresholds[query] ? 1 : 0;
    }
    return lucky > k / MAX_LUCKY_SHARE;
}

// Whether rows that did not fit on the shortlist could be among the k nearest.
bool Reranker::is_too_short(const Shortlists::Rows& kept, float kth) {
    const size_t measured = squared.size();
    if (kept.count < shortlists.wanted || kept.count == lists.data.rows) return false;
    // Equal rows have equal estimates, so more of them would change nothing.
    if (2 * size_t(std::count(squared.begin(), squared.end(), kth)) > kept.count) return false;
    if (measured == kept.count) return true;
    if (measured < 4 * k) return false;
    // Estimates that say nothing have errors that look small on a long enough list. Then the
    // nearest rows lie all along it.
    const float last_quarter = shortlists.kth_lowest(kept.scores, measured, measured * 3 / 4);
    for (size_t i = 0; i < measured; ++i) {
        if (squared[i] <= kth && kept.scores[i] > last_quarter) return 2 * measured > kept.count;
    }
    return false;
}

}  // namespace knn
