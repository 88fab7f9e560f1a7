// From Python's arrays to the kernel's views. All are checked, so the rest can trust them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <climits>
#include <stdexcept>

#include "lists.hpp"

namespace nb = nanobind;

namespace knn {

template <class T, nb::ssize_t... Shape>
using Array = nb::ndarray<T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;
using Rows = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Numbers = Array<const int32_t, -1>;
using RowsOut = Array<int64_t, -1, -1>;
using DistancesOut = Array<double, -1, -1>;

inline std::atomic<const Isa*> chosen{supported()[0]};
constexpr auto as_is = nb::arg().noconvert();  // a converted copy would take the results with it
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

inline void require(bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(what);
}

inline Matrix matrix(const Rows& rows) {
    const auto type = rows.dtype();
    const bool bytes = type == nb::dtype<uint8_t>(), single = type == nb::dtype<float>();
    require(bytes || single || type == nb::dtype<double>(),
            "rows must be uint8, float32 or float64");
    require(uintptr_t(rows.data()) % rows.itemsize() == 0, "rows must be aligned");
    require(rows.shape(0) <= INT32_MAX && rows.shape(1) > 0, "too many rows, or no columns");
    return {rows.data(),
            bytes    ? Type::u8
            : single ? Type::f32
                     : Type::f64,
            rows.shape(0), rows.shape(1)};
}

inline Metric metric_named(std::string_view name) {
    if (name == "cosine") return Metric::cosine;
    if (name == "euclidean") return Metric::euclidean;
    if (name == "manhattan") return Metric::manhattan;
    require(name == "dot", "unknown metric");
    return Metric::dot;
}

// The caller's arrays for the answers.
inline Answers answers_in(const RowsOut& rows, const DistancesOut& distances, const Matrix& queries,
                          const Matrix& data) {
    require(queries.columns == data.columns, "queries and rows differ in width");
    require(rows.shape(0) == queries.rows && rows.shape(1) > 0 &&
                distances.shape(0) == queries.rows && distances.shape(1) == rows.shape(1),
            "the answers need a line for each query");
    return {rows.data(), distances.data(), rows.shape(1)};
}

// Stored rows, and how they become points.
struct Points {
    Rows data;
    Array<const double, -1> centre;
    Matrix rows;
    Space space;
};

// Those of an approximate search. Python makes them once, and not for every query.
struct Settings {
    Stopping rule;
    Shortlisting shortlisting;

    Settings within(const Lists& lists) const {
        auto [new_rule, new_shortlisting] = *this;
        new_rule.most = std::min(rule.most, lists.count);
        new_rule.horizon = std::min(rule.horizon, new_rule.most + 1);
        new_shortlisting.length = std::min(shortlisting.length, lists.data.rows);
        new_shortlisting.longest = std::min(shortlisting.longest, lists.data.rows);
        return {new_rule, new_shortlisting};
    }
};

void bind_byte_lists(nb::module_& module);
void bind_sign_lists(nb::module_& module);

}  // namespace knn
