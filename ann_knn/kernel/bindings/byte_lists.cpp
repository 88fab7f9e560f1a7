#include "byte_lists.hpp"

#include "search.hpp"

namespace knn {
namespace {

using Basis = std::optional<Array<const float, -1, -1, BLOCK>>;

Projection projection_of(const Basis& basis, size_t width, size_t stride) {
    require(stride > 0 && stride % BLOCK == 0, "projected rows must be padded to 16");
    require(basis ? basis->shape(0) * BLOCK == stride && basis->shape(1) == width : width <= stride,
            "the basis does not fit the points");
    return {basis ? basis->data() : nullptr, width, stride};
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

// Lists, and the arrays that they point into.
struct HeldByteLists {
    Points points;
    Basis basis;
    Array<const float, -1, -1> centroids;
    Coded<false> coarse, fine;
    Numbers rows, first, own, filled;
    ByteLists lists;
    std::optional<HeldAdditions<Coded<false>>> additions{};

    void open(float rounding) {
        const size_t count = centroids.shape(0), stride = centroids.shape(1);
        lists = {{points.rows, points.space, count, 0},
                 projection_of(basis, points.space.width, stride),
                 centroids.data(),
                 coarse.blocks(stride),
                 fine.blocks(stride),
                 rows.data(),
                 first.data(),
                 own.data(),
                 filled.data(),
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
                require(size_t(rows(slot)) < points.rows.rows,
                        "a list names a row that does not exist");
            }
            lists.longest = std::max(lists.longest, size + BLOCK);
            lists.copies |= own(list) < filled(list);
        }
    }
};

}  // namespace

void bind_byte_lists(nb::module_& module) {
    using namespace nb::literals;
    module.def(
        "project",
        [](const Points& points, const Basis& basis, const Array<float, -1, -1>& out,
           const Array<float, -1>& tails, size_t threads) {
            require(out.shape(0) == points.rows.rows && tails.size() == points.rows.rows,
                    "the results need a line for each point");
            project({*chosen, threads}, points.space,
                    projection_of(basis, points.space.width, out.shape(1)), points.rows, out.data(),
                    tails.data());
        },
        nb::arg(), nb::arg().none(), as_is, as_is, nb::arg(), Unlocked());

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

    nb::class_<HeldByteLists> lists(module, "ByteLists");
    lists.def(
        nb::new_([](const Points& points, const Basis& basis,
                    const Array<const float, -1, -1>& centroids, const nb::tuple& coarse,
                    const nb::tuple& fine, const Numbers& rows, const Numbers& first,
                    const Numbers& own, const Numbers& filled, float rounding) {
            HeldByteLists held{
                points, basis,  centroids, Coded<false>(coarse), Coded<false>(fine), rows, first,
                own,    filled, {}};
            held.open(rounding);
            return held;
        }),
        "points"_a, "basis"_a.none(), "centroids"_a, "coarse"_a, "fine"_a, "rows"_a, "first"_a,
        "own"_a, "filled"_a, "rounding"_a);
    lists.def(
        "with_added",
        [](HeldByteLists held, const Points& points, const nb::tuple& codes, const Numbers& rows,
           const Numbers& first, const Numbers& filled) {
            const Coded<false> coded(codes);
            const Blocks blocks = coded.blocks(held.lists.projection.stride);
            require(rows.size() == blocks.count * BLOCK, "the added arrays differ in length");
            add_to(held.lists, points, first, filled, blocks.count, BLOCK);
            held.lists.added_blocks = blocks;
            held.lists.added_rows = rows.data();
            held.additions = {points, coded, rows, first, filled};
            return held;
        },
        nb::arg(), nb::arg(), as_is, as_is, as_is);
    bind_search(lists);
    lists.def(
        "prove",
        [](const HeldByteLists& held, const Rows& queries, size_t budget, const Mask& allowed,
           double radius, const RowsOut& rows, const DistancesOut& distances, size_t threads) {
            require(!held.lists.added.first, "exact search does not cover added rows");
            return prove({*chosen, threads}, held.lists, matrix(queries), budget,
                         marks(allowed, held.lists), radius,
                         answers_in(rows, distances, matrix(queries), held.lists.data));
        },
        nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), as_is, as_is, nb::arg(), Unlocked());
}

}  // namespace knn
