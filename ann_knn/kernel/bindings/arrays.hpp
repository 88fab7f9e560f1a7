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

using RecordArray = Array<const int8_t, -1, -1>;
using Edges = Array<const int32_t, -1, DEGREE>;

template <class Bytes>
Records records_in(const Bytes& bytes) {
    const size_t stride = bytes.shape(1) - sizeof(Records::Footer);
    require(stride > 0 && stride <= WIDEST_RECORD && stride % (8 * TABLE_RUN) == 0,
            "records must be padded to 32");
    return {bytes.data(), bytes.shape(0), stride};
}

using NibbleArray = Array<const uint8_t, -1, -1>;

inline size_t nibble_bytes(size_t stride) {
    return (stride / 2 + NIBBLE_RUN - 1) / NIBBLE_RUN * NIBBLE_RUN;
}

struct HeldGraph {
    Edges edges;
    std::optional<NibbleArray> nibbles;
    float unit;

    Graph over(const Records& records) const {
        require(edges.shape(0) <= records.count, "the graph has more rows than there are");
        Graph graph{edges.data(), edges.shape(0), nullptr, records.count};
        if (!nibbles) return graph;
        require(nibbles->shape(0) == records.count && unit > 0 &&
                    nibbles->shape(1) == nibble_bytes(records.stride),
                "the nibbles do not fit the records");
        graph.nibbles = {nibbles->data(), records.count, nibbles->shape(1), unit};
        return graph;
    }
};

// Stored rows, and how they become points.
struct Points {
    Rows data;
    Array<const double, -1> centre;
    Matrix rows;
    Space space;
};

using Mask = std::optional<Array<const bool, -1>>;

inline const bool* marks(const Mask& allowed, const Lists& lists) {
    require(!allowed || allowed->size() == lists.data.rows, "the mask needs a mark for each row");
    return allowed ? allowed->data() : nullptr;
}

// The arrays that added rows lie in.
template <class Codes>
struct HeldAdditions {
    Points points;
    Codes codes;
    Numbers rows, first, filled;
};

// Let `lists` cover more rows, which lie in `blocks` blocks of `block` slots.
inline void add_to(Lists& lists, const Points& points, const Numbers& first, const Numbers& filled,
                   size_t blocks, size_t block) {
    require(!lists.added.first && points.rows.rows >= lists.data.rows &&
                points.rows.columns == lists.data.columns && first.size() == lists.count &&
                filled.size() == lists.count,
            "the added rows do not fit the lists");
    size_t longest = 0;
    for (size_t list = 0; list < lists.count; ++list) {
        require(first(list) >= 0 && filled(list) >= 0 &&
                    size_t(first(list)) * block + size_t(filled(list)) <= blocks * block,
                "a list runs past the added codes");
        longest = std::max(longest, size_t(filled(list)) + block);
    }
    lists.added = {lists.data.rows, first.data(), filled.data()};
    lists.data = points.rows;
    lists.longest += longest;
}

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
void bind_graph(nb::module_& module);
void bind_sign_lists(nb::module_& module);

}  // namespace knn
