#include "graph.hpp"

#include "arrays.hpp"

namespace knn {
namespace {

template <class Cell>
Table<Cell> table(const Array<Cell, -1, -1>& array) {
    require(array.shape(1) > 0, "a table needs a column");
    return {array.data(), array.shape(0), array.shape(1)};
}

void find_in_leaves(const RecordArray& held, const Array<const int64_t, -1>& places,
                    const Array<const int64_t, -1>& starts, const Array<int32_t, -1, -1>& nearest,
                    size_t sampled, size_t threads) {
    const Records records = records_in(held);
    const int64_t *first = starts.data(), *last = first + starts.size();
    require(records.count && nearest.shape(0) % records.count == 0 && sampled < nearest.shape(1),
            "every row needs as many places");
    require(first != last && *first >= 0 && std::is_sorted(first, last) &&
                size_t(last[-1]) <= places.size(),
            "a leaf runs past the places");
    for (int64_t at = *first; at < last[-1]; ++at) {
        require(size_t(places(at)) < nearest.shape(0), "no such place");
    }
    const Leaves leaves{places.data(), first, starts.size() - 1, nearest.shape(0) / records.count};
    nearest_in_leaves({*chosen, threads}, records, leaves, sampled, table(nearest));
}

void choose(const RecordArray& held, const Numbers& rows,
            const std::vector<Array<const int32_t, -1, -1>>& candidates,
            const Array<int32_t, -1, -1>& neighbours, size_t threads, size_t pool, float occlusion,
            bool fills, const std::optional<HeldGraph>& walked, size_t k, float beyond,
            size_t budget) {
    const Records records = records_in(held);
    require(rows.size() == neighbours.shape(0) && neighbours.shape(1) <= pool && k > 0,
            "the neighbours need a line for each row, and a pool to come from");
    for (size_t i = 0; i < rows.size(); ++i)
        require(size_t(rows(i)) < records.count, "no such row");
    std::vector<Table<const int32_t>> tables;
    for (const auto& array : candidates) {
        require(array.shape(0) == records.count, "the candidates need a line for each record");
        tables.push_back(table(array));
    }
    Graph graph = walked ? walked->over(records) : Graph{};
    graph.all_rows = records.count;
    const Choice choice{pool, graph, k, {beyond, budget}, occlusion, fills};
    choose_neighbours({*chosen, threads}, records, rows.data(), tables, choice, table(neighbours));
}

}  // namespace

void bind_graph(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<HeldGraph>(module, "Graph")
        .def(nb::init<Edges, std::optional<NibbleArray>, float>(), nb::arg(),
             nb::arg().none() = nb::none(), nb::arg() = 0);
    module.def(
        "write_nibbles",
        [](const RecordArray& held, float unit, const Array<uint8_t, -1, -1>& nibbles,
           size_t threads) {
            const Records records = records_in(held);
            require(nibbles.shape(0) == records.count &&
                        nibbles.shape(1) == nibble_bytes(records.stride),
                    "the nibbles do not fit the records");
            write_nibbles({*chosen, threads}, records, unit, table(nibbles));
        },
        nb::arg(), nb::arg(), as_is, nb::arg(), Unlocked());
    module.attr("LEVEL_DEVIATION") = LEVEL_DEVIATION;
    module.def("nearest_in_leaves", find_in_leaves, nb::arg(), nb::arg(), nb::arg(), as_is,
               nb::arg(), nb::arg(), Unlocked());
    module.def("choose_neighbors", choose, "records"_a, "rows"_a, "candidates"_a,
               "neighbors"_a.noconvert(), "threads"_a, "pool"_a, "occlusion"_a = HUGE_VALF,
               "fills"_a = false, "graph"_a.none() = nb::none(), "k"_a = 1, "beyond"_a = 0,
               "budget"_a = 0, Unlocked());
    module.def(
        "reverse_edges",
        [](const Array<const int32_t, -1, -1>& edges, const Array<int32_t, -1, -1>& reversed,
           size_t threads) {
            require(reversed.shape(0) > 0 && reversed.shape(1) <= UINT8_MAX,
                    "too many edges a row");
            reverse_edges({*chosen, threads}, table(edges), table(reversed));
        },
        nb::arg(), as_is, nb::arg(), Unlocked());
}

}  // namespace knn
