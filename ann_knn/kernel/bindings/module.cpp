// The Python module.
#include "brute_force.hpp"
#include "local_weights.hpp"
#include "search.hpp"

using namespace knn;

NB_MODULE(_ann_knn_kernel, module) {
    using namespace nb::literals;
    check_for_interrupt = [] {
        const nb::gil_scoped_acquire held;
        if (PyErr_CheckSignals()) throw nb::python_error();
    };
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
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), as_is, as_is, nb::arg(), Unlocked());

    module.def(
        "local_weights",
        [](std::string_view metric, const Rows& data, const Rows& queries,
           const Array<const int64_t, -1, -1>& rows, const Array<const bool, -1, -1>& is_first,
           const Array<const double, -1>& scales, float ridge,
           const Array<float, -1, -1, 2>& weights, size_t threads) {
            const size_t count = queries.shape(0), k = rows.shape(1);
            require(queries.shape(1) == data.shape(1), "queries and rows differ in width");
            require(k > 0 && rows.shape(0) == count && scales.size() == count &&
                        is_first.size() == count * k && weights.size() == 2 * count * k,
                    "the neighbours need a line for each query");
            for (size_t i = 0; i < rows.size(); ++i) {
                require(size_t(rows.data()[i]) < data.shape(0), "no such row");
            }
            local_weights({*chosen, threads}, metric_named(metric), matrix(data), matrix(queries),
                          {rows.data(), is_first.data(), scales.data(), k}, ridge, weights.data());
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), as_is,
        nb::arg(), Unlocked());

    module.def(
        "brute_force",
        [](const Array<const float, -1, -1>& points, const Array<const float, -1, -1>& queries,
           bool with_norms, const RowsOut& rows, const Array<float, -1, -1>& scores,
           size_t threads) {
            const size_t count = queries.shape(0), width = points.shape(1), k = rows.shape(1);
            require(points.shape(0) <= INT32_MAX && width > 0, "too many rows, or no columns");
            require(queries.shape(1) == width, "queries and rows differ in width");
            require(
                k > 0 && rows.shape(0) == count && scores.shape(0) == count && scores.shape(1) == k,
                "the answers need a line for each query");
            brute_force({*chosen, threads}, {points.data(), points.shape(0), width},
                        {queries.data(), count, width}, with_norms, k, rows.data(), scores.data());
        },
        nb::arg(), nb::arg(), nb::arg(), as_is, as_is, nb::arg(), Unlocked());

    nb::class_<Points>(module, "Points")
        .def(nb::new_([](const Rows& data, std::string_view metric,
                         const Array<const double, -1>& centre, double scale, size_t width) {
            const Points points{
                data, centre, matrix(data), {metric_named(metric), centre.data(), scale, width}};
            const size_t columns = points.rows.columns;
            require(points.space.metric != Metric::manhattan, "lists cannot search by this metric");
            require(points.rows.rows > 0 && centre.size() == columns && width - columns <= 1,
                    "the space does not fit the rows");
            return points;
        }));

    nb::enum_<Fallback>(module, "Fallback")
        .value("UNANSWERED", Fallback::unanswered)
        .value("ALL_LISTS", Fallback::all_lists)
        .value("ALLOWED_RECORDS", Fallback::allowed_records);

    nb::class_<Settings>(module, "Settings")
        .def(nb::new_([](float patience, float ratio, size_t least_lists, size_t most_lists,
                         size_t horizon, size_t shortlist, size_t longest_shortlist,
                         float deviations, bool ranked, float margin, Fallback fallback,
                         float beyond, size_t budget) {
                 require(most_lists > 0 && horizon > 0 && shortlist > 0,
                         "the lists and the shortlist must be positive");
                 return Settings{
                     {patience, ratio, least_lists, most_lists, horizon, fallback},
                     {shortlist, deviations, longest_shortlist, ranked, margin, {beyond, budget}}};
             }),
             "patience"_a, "ratio"_a, "least_lists"_a, "most_lists"_a, "horizon"_a, "shortlist"_a,
             "longest_shortlist"_a, "deviations"_a, "ranked"_a, "margin"_a = 0,
             "fallback"_a = Fallback::unanswered, "beyond"_a = 0, "budget"_a = 0);

    nb::class_<DirectSearch>(module, "DirectSearch").def("__call__", &DirectSearch::operator());

    bind_byte_lists(module);
    bind_sign_lists(module);
    bind_graph(module);
}
