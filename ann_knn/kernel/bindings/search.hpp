// Approximate search from Python.
#pragma once

#include <cstring>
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

// One query in one call. Checking and wrapping arrays as usual would take a quarter of its time.
struct SingleSearch {
    std::function<void(const Matrix& query, const Answers& answers)> search;
    size_t columns, depth, k;  // it finds `depth` neighbours, and returns the first k
    bool takes_doubles;
    nb::object new_rows, new_distances;  // they return arrays of shape (1, k)

    // Rows and distances, or None for a query that is not one plain row or is left unanswered.
    nb::object operator()(nb::handle array) const {
        const View query(array, PyBUF_FORMAT);
        const std::optional<Type> type = query.is_held ? plain_type(query.buffer) : std::nullopt;
        if (!type) return nb::none();
        const Buffer<int64_t> rows(depth);
        const Buffer<double> distances(depth);
        {
            const nb::gil_scoped_release released;
            search({query.buffer.buf, *type, 1, columns}, {rows, distances, depth});
        }
        if (rows[depth - 1] < 0) return nb::none();
        return nb::make_tuple(filled(new_rows(), rows), filled(new_distances(), distances));
    }

  private:
    std::optional<Type> plain_type(const Py_buffer& query) const {
        const bool is_one_row = query.ndim == 1 || (query.ndim == 2 && query.shape[0] == 1);
        if (!is_one_row || size_t(query.shape[query.ndim - 1]) != columns) return {};
        const std::string_view format = query.format;
        const auto is = [&](const char* name) {
            return format == name && uintptr_t(query.buf) % size_t(query.itemsize) == 0;
        };
        if (is("f")) return Type::f32;
        if (is("B")) return Type::u8;
        if (is("d") && takes_doubles) return Type::f64;
        return {};
    }

    nb::object filled(nb::object array, const void* values) const {
        const View out(array, PyBUF_WRITABLE);
        require(out.is_held && size_t(out.buffer.len) == 8 * k, "the answers do not fit");
        std::memcpy(out.buffer.buf, values, 8 * k);
        return array;
    }
};

// Give a class whose `lists` are of either sort its methods for approximate search.
template <class Held>
void bind_search(nb::class_<Held>& held) {
    held.def(
        "search",
        [](const Held& self, const Settings& settings, size_t threads, const Rows& queries,
           const RowsOut& rows, const DistancesOut& distances) {
            const auto [rule, shortlisting] = settings.within(self.lists);
            const Work work =
                search({*chosen, threads}, self.lists, matrix(queries), rule, shortlisting,
                       answers_in(rows, distances, matrix(queries), self.lists.data));
            return std::tuple{work.passes, work.lists, work.scanned, work.refined, work.reranked};
        },
        nb::arg(), nb::arg(), nb::arg(), as_is, as_is, Unlocked());
    held.def(
        "single_search",
        [](const Held& self, const Settings& settings, size_t depth, size_t k, bool takes_doubles,
           nb::object new_rows, nb::object new_distances) {
            require(0 < k && k <= depth, "k must lie between 1 and the depth");
            const auto run = [&self, fitted = settings.within(self.lists)](const Matrix& query,
                                                                           const Answers& answers) {
                search({*chosen, 1}, self.lists, query, fitted.rule, fitted.shortlisting, answers);
            };
            return SingleSearch{
                run, self.lists.data.columns, depth, k, takes_doubles, new_rows, new_distances};
        },
        nb::keep_alive<0, 1>());
}

}  // namespace knn
