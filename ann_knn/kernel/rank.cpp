#include "rank.hpp"

#include <cmath>
#include <stdexcept>

namespace knn {

void Answers::put(size_t query, const Neighbour* sorted, size_t count) const {
    for (size_t i = 0; i < k; ++i) {
        rows[query * k + i] = i < count ? sorted[i].second : -1;
        distances[query * k + i] = i < count ? sorted[i].first : HUGE_VAL;
    }
}

Ranker::Ranker(const Isa& isa, Metric metric, const Matrix& data, const Matrix& queries)
    : isa(isa),
      metric(metric),
      data(data),
      queries(queries),
      values(data.columns),
      bytes(data.columns),
      loaded{values, data.type == Type::u8 ? &bytes[0] : nullptr, false, 0} {}

const Query& Ranker::load(size_t query) {
    isa.load(queries, query, loaded);
    return loaded;
}

const double* Ranker::measure(const int32_t* rows, size_t count) {
    distances.resize(count);
    isa.measure(metric, loaded, data, rows, count, distances.data());
    for (double& distance : distances) {
        if (std::isnan(distance)) distance = HUGE_VAL;  // sorting NaN is undefined
    }
    return distances.data();
}

void Ranker::answer(size_t query, const int32_t* rows, size_t count, const Answers& answers) {
    load(query);
    put(query, rows, measure(rows, count), count, answers);
}

void Ranker::put(size_t query, const int32_t* rows, const double* measured, size_t count,
                 const Answers& answers) {
    order.resize(count);
    constexpr size_t FEW = 64;
    if (count <= FEW) {
        // Counting those that come before each one has no branches to mispredict.
        std::fill(order.begin(), order.end(), Neighbour{0, -1});
        for (size_t i = 0; i < count; ++i) {
            size_t place = 0;
            for (size_t j = 0; j < count; ++j) place += measured[j] < measured[i];
            while (order[place].second >= 0) ++place;  // a tie
            order[place] = {measured[i], rows[i]};
        }
        if (!std::is_sorted(order.begin(), order.end())) std::sort(order.begin(), order.end());
    } else {
        for (size_t i = 0; i < count; ++i) order[i] = {measured[i], rows[i]};
        const auto last = order.begin() + std::ptrdiff_t(std::min(count, answers.k));
        if (count > 2 * answers.k) std::nth_element(order.begin(), last, order.end());
        std::sort(order.begin(), count > 2 * answers.k ? last : order.end());
    }
    answers.put(query, order.data(), count);
}

void rank(Machine machine, Metric metric, const Matrix& data, const Matrix& queries,
          const int64_t* candidates, size_t width, const Answers& answers) {
    const size_t worthwhile = 1 + (1 << 19) / (width * (data.columns + 64) + 1);
    parallel(queries.rows, worthwhile, 4 * worthwhile, machine.threads,
             [&](size_t first, size_t last) {
                 Ranker ranker(machine.isa, metric, data, queries);
                 std::vector<int32_t> rows;
                 for (size_t query = first; query < last; ++query) {
                     rows.clear();
                     for (size_t i = 0; i < width; ++i) {
                         const int64_t row = candidates[query * width + i];
                         if (row >= int64_t(data.rows))
                             throw std::invalid_argument("no such candidate row");
                         if (row >= 0) rows.push_back(int32_t(row));
                     }
                     ranker.answer(query, rows.data(), rows.size(), answers);
                 }
             });
}

}  // namespace knn
