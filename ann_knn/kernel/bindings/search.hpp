// Approximate search from Python.
#pragma once

#include <functional>

#include "arrays.hpp"

namespace knn {

// The memory of a C-ordered array, if the object is one.
class View {
  public:
    View(nb::handle array, int flags) {
        is_held = PyObject_GetBuffer(array.ptr(), &buffer, flags | PyBUF_C_CONTIGUOUS) == 0;
        if (!is_held) PyErr_Clear();
    }
    View(const View&) = delete;
    ~View() {
        if (is_held) PyBuffer_Release(&buffer);
    }

    Py_buffer buffer;
    bool is_held;
};

// A few queries in one call. Checking and wrapping arrays as usual would add a third to one's time.
struct DirectSearch {
    static constexpr size_t MAX_QUERIES = 64;

    std::function<void(size_t threads, const Matrix& queries, const Answers& answers)> search;
    size_t columns, depth, k;  // it finds `depth` neighbours, and returns the first k
    bool takes_doubles;
    nb::object new_array, row_type, distance_type;  // NumPy's `empty`, int64 and float64

    // Rows and distances, or None unless the queries are a few plain rows that are all answered.
    nb::object operator()(nb::handle array, size_t threads) const {
        const View view(array, PyBUF_FORMAT);
        const std::optional<Matrix> queries = view.is_held ? plain(view.buffer) : std::nullopt;
        if (!queries) return nb::none();
        const Buffer<int64_t> rows(queries->rows * depth);
        const Buffer<double> distances(queries->rows * depth);
        {
            const nb::gil_scoped_release released;
            search(threads, *queries, {rows, distances, depth});
        }
        if (std::count(&rows[0], rows + queries->rows * depth, -1)) return nb::none();
        return nb::make_tuple(first_k(&rows[0], queries->rows, row_type),
                              first_k(&distances[0], queries->rows, distance_type));
    }

  private:
    std::optional<Matrix> plain(const Py_buffer& array) const {
        if (array.ndim != 1 && array.ndim != 2) return {};
        const size_t count = array.ndim == 1 ? 1 : size_t(array.shape[0]);
        if (!count || count > MAX_QUERIES || size_t(array.shape[array.ndim - 1]) != columns)
            return {};
        const std::string_view format = array.format;
        const auto is = [&](const char* name) {
            return format == name && uintptr_t(array.buf) % size_t(array.itemsize) == 0;
        };
        if (is("f")) return Matrix{array.buf, Type::f32, count, columns};
        if (is("B")) return Matrix{array.buf, Type::u8, count, columns};
        if (is("d") && takes_doubles) return Matrix{array.buf, Type::f64, count, columns};
        return {};
    }

    template <class T>
    nb::object first_k(const T* values, size_t count, const nb::object& type) const {
        nb::object array = new_array(nb::make_tuple(count, k), type);
        const View out(array, PyBUF_WRITABLE);
        require(out.is_held, "the answers cannot be written");
        for (size_t query = 0; query < count; ++query) {
            std::copy_n(values + query * depth, k, static_cast<T*>(out.buffer.buf) + query * k);
        }
        return array;
    }
};

// Give a class whose `lists` are of either sort its methods for approximate search.
template <class Held>
void bind_search(nb::class_<Held>& held) {
    held.def(
        "search",
        [](const Held& self, const Settings& settings, size_t threads, const Rows& queries,
           const Mask& allowed, const RowsOut& rows, const DistancesOut& distances,
           const std::optional<Array<const int64_t, -1>>& hidden) {
            require(!hidden || hidden->size() == queries.shape(0), "each query needs a hidden row");
            const Visible visible{marks(allowed, self.lists), hidden ? hidden->data() : nullptr};
            const auto [rule, shortlisting] = settings.within(self.lists);
            const Work work =
                search({*chosen, threads}, self.lists, matrix(queries), rule, shortlisting, visible,
                       answers_in(rows, distances, matrix(queries), self.lists.data));
            return std::tuple{work.passes,  work.lists,    work.scanned,
                              work.refined, work.reranked, work.walked};
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), as_is, as_is,
        nb::arg("hidden").none() = nb::none(), Unlocked());
    held.def(
        "direct_search",
        [](const Held& self, const Settings& settings, size_t depth, size_t k, bool takes_doubles,
           const Mask& allowed) {
            require(0 < k && k <= depth, "k must lie between 1 and the depth");
            const auto run = [&self, allowed, mask = marks(allowed, self.lists),
                              fitted = settings.within(self.lists)](
                                 size_t threads, const Matrix& queries, const Answers& answers) {
                search({*chosen, threads}, self.lists, queries, fitted.rule, fitted.shortlisting,
                       mask, answers);
            };
            const nb::module_ numpy = nb::module_::import_("numpy");
            return DirectSearch{run,
                                self.lists.data.columns,
                                depth,
                                k,
                                takes_doubles,
                                numpy.attr("empty"),
                                numpy.attr("dtype")("int64"),
                                numpy.attr("dtype")("float64")};
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::keep_alive<0, 1>());
}

}  // namespace knn
