#include "space.hpp"

#include <cmath>

namespace knn {

constexpr double LONGEST_QUERY = 1e100;  // as in support/validation.py

Placer::Placer(const Isa& isa, const Space& space, const Matrix& from)
    : isa(isa),
      space(space),
      from(from),
      values(from.columns),
      loaded{values, nullptr, false, 0},
      zeros(space.metric == Metric::dot ? from.columns : 0) {}

double Placer::query(size_t number, float* point) {
    isa.load(from, number, loaded);
    if (!(loaded.norm < LONGEST_QUERY)) {
        std::fill_n(point, space.width, 0.0f);
        return HUGE_VAL;
    }
    const bool is_unit = space.metric != Metric::euclidean && loaded.norm > 0;
    const double weight = is_unit ? 1 / loaded.norm : 1;
    point[space.width - 1] = 0;  // the extra coordinate, if there is one
    if (space.metric == Metric::dot) {
        return isa.shift(values, weight, zeros.data(), 1, from.columns, point);
    }
    return isa.shift(values, weight, space.centre, space.scale, from.columns, point);
}

double Placer::row(size_t number, float* point) {
    isa.load(from, number, loaded);
    const bool is_unit = space.metric == Metric::cosine && loaded.norm > 0;
    const double weight = is_unit ? 1 / loaded.norm : 1;
    const double squared =
        isa.shift(values, weight, space.centre, space.scale, from.columns, point);
    if (space.width == from.columns) return squared;
    const double zero_row = loaded.norm > 0 ? 0 : 1;
    const double extra = space.metric == Metric::dot ? std::max(1 - squared, 0.0) : zero_row;
    point[from.columns] = float(std::sqrt(extra));
    return squared + extra;
}

PointDistances::PointDistances(const Space& space, const Query& query, size_t columns) {
    if (space.metric == Metric::euclidean) {
        is_squared = false;
        factor = space.scale;
    } else if (space.metric == Metric::dot) {
        double along_centre = 0;
        for (size_t i = 0; i < columns; ++i) along_centre += query.values[i] * space.centre[i];
        factor = query.norm > 0 ? 2 * space.scale / query.norm : 0;
        offset = 2 + factor * along_centre;
    }
}

}  // namespace knn
