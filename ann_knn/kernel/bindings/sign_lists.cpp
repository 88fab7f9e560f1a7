#include "sign_lists.hpp"

#include "search.hpp"

namespace knn {
namespace {

using Links = Array<const int32_t, -1, LINKS>;
using RecordsOut = Array<int8_t, -1, -1>;

struct HeldRotation {
    std::optional<RecordArray> basis;
    Array<const float, -1, -1> signs;

    Rotation between(const Points& points, const Records& records) const {
        const Records directions = basis ? records_in(*basis) : Records{nullptr, 0, 0};
        const size_t width = points.space.width;
        require(records.count == points.rows.rows, "every row needs a record");
        require(2 * signs.shape(1) == records.stride, "the signs do not fit the records");
        require(basis ? width <= directions.stride && directions.count - 1 < records.stride
                      : width <= records.stride,
                "the basis does not fit the points");
        return {directions, signs.data(), signs.shape(0), records.stride};
    }
};

// What `encode_signs` fills, and the row in each slot.
struct HeldSigns {
    Array<const uint8_t, -1, -1, SIGN_BLOCK> bits;
    Array<const float, -1, 2, SIGN_BLOCK> terms;
    Numbers rows;

    SignBlocks unchecked(size_t stride) const {
        const size_t count = bits.shape(0);
        require(terms.shape(0) == count && rows.size() == count * SIGN_BLOCK &&
                    bits.shape(1) * 8 == stride,
                "bits, terms and rows differ in length");
        return {bits.data(), reinterpret_cast<const SignTerms*>(terms.data()), rows.data(), count,
                stride};
    }

    SignBlocks of(const Records& records) const {
        const auto is_a_record = [&](int32_t row) { return size_t(row) < records.count; };
        require(std::all_of(rows.data(), rows.data() + rows.size(), is_a_record),
                "a list names a row that does not exist");
        return unchecked(records.stride);
    }
};

struct HeldCentroids {
    RecordArray records;
    HeldSigns signs;

    Centroids beside(const Records& rows) const {
        const Records own = records_in(records);
        require(own.count > 0 && own.stride == rows.stride &&
                    signs.bits.shape(0) == (own.count + SIGN_BLOCK - 1) / SIGN_BLOCK,
                "the centroids do not fit the rows");
        return {own, signs.of(own)};
    }
};

// Lists, and the arrays that they point into.
struct HeldSignLists {
    Points points;
    HeldRotation rotation;
    HeldCentroids centroids;
    RecordArray records;
    HeldSigns signs;
    Numbers first, own;
    std::optional<HeldGraph> graph;
    SignLists lists;
    std::pair<Links, std::optional<NibbleArray>> links{};
    std::optional<HeldAdditions<std::pair<HeldSigns, RecordArray>>> additions{};

    void open() {
        const Records rows = records_in(records);
        const size_t count = centroids.records.shape(0);
        lists = {{points.rows, points.space, count, 0},
                 rotation.between(points, rows),
                 centroids.beside(rows),
                 rows,
                 signs.of(rows),
                 first.data(),
                 own.data()};
        if (graph) lists.graph = graph->over(rows);
        require(first.size() == count + 1 && own.size() == count && first(0) == 0 &&
                    size_t(first(count)) == lists.blocks.count,
                "the lists do not cover the codes");
        for (size_t list = 0; list < count; ++list) {
            const int64_t slots = (int64_t(first(list + 1)) - first(list)) * int64_t(SIGN_BLOCK);
            require(0 <= own(list) && own(list) <= slots, "a list's size is wrong");
            lists.longest = std::max(lists.longest, size_t(slots));
        }
    }
};

}  // namespace

void bind_sign_lists(nb::module_& module) {
    nb::class_<HeldRotation>(module, "Rotation")
        .def(nb::init<decltype(HeldRotation::basis), decltype(HeldRotation::signs)>(),
             nb::arg().none(), nb::arg());
    nb::class_<HeldSigns>(module, "Signs")
        .def(nb::init<decltype(HeldSigns::bits), decltype(HeldSigns::terms), Numbers>());
    nb::class_<HeldCentroids>(module, "Centroids").def(nb::init<RecordArray, HeldSigns>());

    module.def(
        "record_rows",
        [](const Points& points, const HeldRotation& rotation, const RecordsOut& out,
           size_t threads) {
            record_rows({*chosen, threads}, points.space, rotation.between(points, records_in(out)),
                        points.rows, out.data());
        },
        nb::arg(), nb::arg(), as_is, nb::arg(), Unlocked());

    module.def(
        "record_points",
        [](const Array<const float, -1, -1>& points, const RecordsOut& out) {
            const Records records = records_in(out);
            require(points.shape(0) == records.count && points.shape(1) == records.stride,
                    "every point needs a record");
            record_points({*chosen, 1}, points.data(), records.count, records.stride, out.data());
        },
        nb::arg(), as_is, Unlocked());

    module.def(
        "encode_signs",
        [](const RecordArray& records, const RecordArray& centroids,
           const Numbers& centroid_of_block, const Numbers& rows,
           const Array<uint8_t, -1, -1, SIGN_BLOCK>& bits,
           const Array<float, -1, 2, SIGN_BLOCK>& terms, size_t threads) {
            const size_t blocks = centroid_of_block.size(), stride = records_in(records).stride;
            require(records_in(centroids).stride == stride && bits.shape(1) * 8 == stride &&
                        bits.shape(0) == blocks && terms.shape(0) == blocks &&
                        rows.size() == blocks * SIGN_BLOCK,
                    "the arrays differ in length");
            for (size_t slot = 0; slot < rows.size(); ++slot) {
                require(rows(slot) < int64_t(records.shape(0)), "no such row");
                require(size_t(centroid_of_block(slot / SIGN_BLOCK)) < centroids.shape(0),
                        "no such centroid");
            }
            encode_signs({*chosen, threads}, records_in(records), records_in(centroids),
                         centroid_of_block.data(), rows.data(), blocks, bits.data(),
                         reinterpret_cast<SignTerms*>(terms.data()));
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), as_is, as_is, nb::arg(), Unlocked());

    module.def(
        "nearest_centroids",
        [](const HeldCentroids& held, const RecordArray& records,
           const Array<int32_t, -1, -1>& lists, const Array<float, -1, -1>& squared,
           size_t threads) {
            const Centroids centroids = held.beside(records_in(records));
            const size_t count = lists.shape(1);
            require(lists.shape(0) == records.shape(0) && squared.shape(0) == records.shape(0) &&
                        squared.shape(1) == count && count - 1 < centroids.records.count,
                    "the results need a line for each record");
            nearest_centroids({*chosen, threads}, centroids, records_in(records), count,
                              lists.data(), squared.data());
        },
        nb::arg(), nb::arg(), as_is, as_is, nb::arg(), Unlocked());

    nb::class_<HeldSignLists> lists(module, "SignLists");
    lists.def(nb::new_([](const Points& points, const HeldRotation& rotation,
                          const HeldCentroids& centroids, const RecordArray& records,
                          const HeldSigns& signs, const Numbers& first, const Numbers& own,
                          const std::optional<HeldGraph>& graph) {
                  HeldSignLists held{points, rotation, centroids, records, signs,
                                     first,  own,      graph,     {}};
                  held.open();
                  return held;
              }),
              nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
              nb::arg().none());
    lists.def(
        "with_links",
        [](HeldSignLists held, const Links& links, const std::optional<NibbleArray>& nibbles) {
            Graph& graph = held.lists.graph;
            require(graph.edges && links.shape(0) == held.lists.data.rows,
                    "every row needs its links");
            if (graph.nibbles.bytes) {
                require(nibbles && graph.nibbles.count + nibbles->shape(0) == links.shape(0) &&
                            nibbles->shape(1) == graph.nibbles.size,
                        "every added row needs its nibbles");
                graph.nibbles.added = nibbles->data();
            }
            graph.links = links.data();
            graph.all_rows = links.shape(0);
            held.links = {links, nibbles};
            return held;
        },
        as_is, nb::arg().none());
    lists.def("with_added",
              [](HeldSignLists held, const Points& points, const HeldSigns& signs,
                 const RecordArray& records, const Numbers& first, const Numbers& filled) {
                  SignLists& lists = held.lists;
                  const Records added = records_in(records);
                  require(added.stride == lists.records.stride &&
                              lists.records.count + added.count == points.rows.rows,
                          "every added row needs a record");
                  lists.added_blocks = signs.unchecked(added.stride);  // the sweep checks each row
                  add_to(lists, points, first, filled, lists.added_blocks.count, SIGN_BLOCK);
                  lists.records.added = added.bytes;
                  held.additions = {points, {signs, records}, signs.rows, first, filled};
                  return held;
              });
    bind_search(lists);
}

}  // namespace knn
