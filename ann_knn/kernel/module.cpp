// The Python module. Every array is checked here, so the rest can trust what it is given.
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
using namespace knn;

namespace {

template <class T, nb::ssize_t... Shape>
using Array = nb::ndarray<T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;
using Rows = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Basis = std::optional<Array<const float, -1, -1, BLOCK>>;
using Numbers = Array<const int32_t, -1>;

std::atomic<const Isa*> chosen{supported()[0]};

void require(bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(what);
}

Matrix matrix(const Rows& rows) {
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

Metric metric_named(std::string_view name) {
    if (name == "cosine") return Metric::cosine;
    if (name == "euclidean") return Metric::euclidean;
    if (name == "manhattan") return Metric::manhattan;
    require(name == "dot", "unknown metric");
    return Metric::dot;
}

Projection projection_of(const Basis& basis, size_t width, size_t stride) {
    require(stride > 0 && stride % BLOCK == 0, "projected rows must be padded to 16");
    require(basis ? basis->shape(0) * BLOCK == stride && basis->shape(1) == width : width <= stride,
            "the basis does not fit the points");
    return {basis ? basis->data() : nullptr, width, stride};
}

// The caller's arrays for the answers.
Answers answers_in(const Array<int64_t, -1, -1>& rows, const Array<double, -1, -1>& distances,
                   const Matrix& queries, const Matrix& data) {
    require(queries.columns == data.columns, "queries and rows differ in width");
    require(rows.shape(0) == queries.rows && rows.shape(1) > 0 &&
                distances.shape(0) == queries.rows && distances.shape(1) == rows.shape(1),
            "the answers need a line for each query");
    return {rows.data(), distances.data(), rows.shape(1)};
}

// What `encode` fills.
template <bool Writable>
struct Coded {
    template <class T>
    using Cell = std::conditional_t<Writable, T, const T>;
    Array<Cell<int8_t>, -1, -1, BLOCK, GROUP> codes;
    Array<Cell<float>, -1, 3, BLOCK> terms;
    Array<Cell<int32_t>, -1, BLOCK> starts;

    explicit Coded(const nb::tuple& arrays) {
        require(arrays.size() == 3 && nb::try_cast(arrays[0], codes, false) &&
                    nb::try_cast(arrays[1], terms, false) && nb::try_cast(arrays[2], starts, false),
                "codes, terms or starts have the wrong type or shape");
    }

    Blocks blocks(size_t stride) const {
        const size_t count = codes.shape(0);
        require(terms.shape(0) == count && starts.shape(0) == count,
                "codes, terms and starts differ in length");
        require(codes.shape(1) * GROUP <= stride && count * BLOCK <= INT32_MAX,
                "the codes are too large");
        return {codes.data(), reinterpret_cast<const Terms*>(terms.data()), starts.data(), count,
                codes.shape(1)};
    }
};

// Those of an approximate search. Python makes them once, and not for every query.
struct Settings {
    Stopping rule;
    Shortlisting shortlisting;
};

// Lists, and the arrays that they point into.
struct HeldLists {
    Rows data;
    Array<const double, -1> centre;
    Basis basis;
    Array<const float, -1, -1> centroids;
    Coded<false> coarse, fine;
    Numbers rows, first, own, filled;
    Lists lists;

    void open(Metric metric, double scale, size_t width, float rounding) {
        const Matrix stored = matrix(data);
        const size_t count = centroids.shape(0), stride = centroids.shape(1);
        require(metric != Metric::manhattan, "lists cannot search by this metric");
        require(stored.rows > 0 && centre.size() == stored.columns && width - stored.columns <= 1,
                "the space does not fit the rows");
        lists = {stored,
                 {metric, centre.data(), scale},
                 projection_of(basis, width, stride),
                 count,
                 centroids.data(),
                 coarse.blocks(stride),
                 fine.blocks(stride),
                 rows.data(),
                 first.data(),
                 own.data(),
                 filled.data(),
                 0,
                 false,
                 rounding};
        require(count > 0 && first.size() == count && own.size() == count &&
                    filled.size() == count && lists.coarse.count * BLOCK >= count &&
                    rows.size() == lists.blocks.count * BLOCK,
                "the lists' arrays differ in length");
        for (size_t list = 0; list < count; ++list) {
            require(first(list) >= 0 && own(list) >= 0 && own(list) <= filled(list),
                    "a list's size is wrong");
            const size_t start = size_t(first(list)) * BLOCK, size = size_t(filled(list));
            require(start + size <= rows.size(), "a list runs past the codes");
            for (size_t slot = start; slot < start + size; ++slot) {
                require(size_t(rows(slot)) < stored.rows, "a list names a row that does not exist");
            }
            lists.longest = std::max(lists.longest, size + BLOCK);
            lists.copies |= own(list) < filled(list);
        }
    }
};

}  // namespace

NB_MODULE(_ann_knn_kernel, module) {
    using namespace nb::literals;
    using RowsOut = Array<int64_t, -1, -1>;
    using DistancesOut = Array<double, -1, -1>;
    const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
    const auto as_is = nb::arg().noconvert();  // a converted copy would take the results with it

    module.def("instruction_sets", [] {
        std::vector<const char*> names;
        for (const Isa* const* isa = supported(); *isa; ++isa) names.push_back((*isa)->name);
        return names;
    });
    module.def("use", [](std::string_view name) {
        const Isa* const* isa = supported();
        while (*isa && name != (*isa)->name) ++isa;
        require(*isa, "this processor lacks that instruction set");
        chosen = *isa;
    });

    module.def(
        "rank",
        [](std::string_view metric, const Rows& data, const Rows& queries,
           const Array<const int64_t, -1, -1>& candidates, const RowsOut& rows,
           const DistancesOut& distances, size_t threads) {
            require(candidates.shape(0) == queries.shape(0),
                    "the candidates need a line for each query");
            rank({*chosen, threads}, metric_named(metric), matrix(data), matrix(queries),
                 candidates.data(), candidates.shape(1),
                 answers_in(rows, distances, matrix(queries), matrix(data)));
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), as_is, as_is, nb::arg(), unlocked);

    module.def(
        "project",
        [](const Array<const float, -1, -1>& points, const Basis& basis,
           const Array<float, -1, -1>& out, const Array<float, -1>& tails, size_t threads) {
            const size_t count = points.shape(0);
            require(out.shape(0) == count && tails.size() == count,
                    "the results need a line for each point");
            project({*chosen, threads}, projection_of(basis, points.shape(1), out.shape(1)),
                    points.data(), count, out.data(), tails.data());
        },
        nb::arg(), nb::arg().none(), as_is, as_is, nb::arg(), unlocked);

    module.def("encode",
               [](const Array<const float, -1, -1>& points, const Array<const float, -1>& tails,
                  const Array<const float, -1, -1>& centroids, const Numbers& centroid_of_block,
                  const Numbers& rows, const nb::tuple& arrays, size_t threads) {
                   const Coded<true> out(arrays);
                   const size_t stride = projection_of({}, 0, points.shape(1)).stride;
                   const Blocks blocks = out.blocks(stride);
                   require(tails.size() == points.shape(0) && centroids.shape(1) == stride &&
                               centroid_of_block.size() == blocks.count &&
                               rows.size() == blocks.count * BLOCK,
                           "the arrays differ in length");
                   for (size_t slot = 0; slot < rows.size(); ++slot) {
                       require(rows(slot) < int64_t(points.shape(0)), "no such row");
                       require(size_t(centroid_of_block(slot / BLOCK)) < centroids.shape(0),
                               "no such centroid");
                   }
                   nb::gil_scoped_release released;
                   return encode({*chosen, threads}, points.data(), tails.data(), stride,
                                 centroids.data(), centroid_of_block.data(), rows.data(),
                                 blocks.count, blocks.groups, out.codes.data(),
                                 reinterpret_cast<Terms*>(out.terms.data()), out.starts.data());
               });

    nb::class_<Settings>(module, "Settings")
        .def(nb::new_([](float patience, float ratio, size_t least_lists, size_t most_lists,
                         size_t horizon, size_t shortlist, size_t longest_shortlist,
                         float deviations, bool ranked) {
                 require(most_lists > 0 && horizon > 0 && shortlist > 0,
                         "the lists and the shortlist must be positive");
                 return Settings{{patience, ratio, least_lists, most_lists, horizon},
                                 {shortlist, deviations, longest_shortlist, ranked}};
             }),
             "patience"_a, "ratio"_a, "least_lists"_a, "most_lists"_a, "horizon"_a, "shortlist"_a,
             "longest_shortlist"_a, "deviations"_a, "ranked"_a);

    nb::class_<HeldLists>(module, "Lists")
        .def(nb::new_([](const Rows& data, std::string_view metric,
                         const Array<const double, -1>& centre, double scale, size_t width,
                         const Basis& basis, const Array<const float, -1, -1>& centroids,
                         const nb::tuple& coarse, const nb::tuple& fine, const Numbers& rows,
                         const Numbers& first, const Numbers& own, const Numbers& filled,
                         float rounding) {
                 HeldLists held{data,
                                centre,
                                basis,
                                centroids,
                                Coded<false>(coarse),
                                Coded<false>(fine),
                                rows,
                                first,
                                own,
                                filled,
                                {}};
                 held.open(metric_named(metric), scale, width, rounding);
                 return held;
             }),
             "data"_a, "metric"_a, "centre"_a, "scale"_a, "width"_a, "basis"_a.none(),
             "centroids"_a, "coarse"_a, "fine"_a, "rows"_a, "first"_a, "own"_a, "filled"_a,
             "rounding"_a)
        .def(
            "search",
            [](const HeldLists& held, const Rows& queries, const Settings& settings,
               const RowsOut& rows, const DistancesOut& distances, size_t threads) {
                const Lists& lists = held.lists;
                Stopping rule = settings.rule;
                Shortlisting shortlisting = settings.shortlisting;
                rule.most = std::min(rule.most, lists.count);
                rule.horizon = std::min(rule.horizon, rule.most + 1);
                shortlisting.length = std::min(shortlisting.length, lists.data.rows);
                shortlisting.longest = std::min(shortlisting.longest, lists.data.rows);
                const Work work =
                    search({*chosen, threads}, lists, matrix(queries), rule, shortlisting,
                           answers_in(rows, distances, matrix(queries), lists.data));
                return std::tuple{work.passes, work.lists, work.reranked};
            },
            nb::arg(), nb::arg(), as_is, as_is, nb::arg(), unlocked)
        .def(
            "prove",
            [](const HeldLists& held, const Rows& queries, size_t budget,
               const std::optional<Array<const bool, -1>>& allowed, const RowsOut& rows,
               const DistancesOut& distances, size_t threads) {
                require(!allowed || allowed->size() == held.lists.data.rows,
                        "the mask needs a mark for each row");
                return prove({*chosen, threads}, held.lists, matrix(queries), budget,
                             allowed ? allowed->data() : nullptr,
                             answers_in(rows, distances, matrix(queries), held.lists.data));
            },
            nb::arg(), nb::arg(), nb::arg().none(), as_is, as_is, nb::arg(), unlocked);
}
