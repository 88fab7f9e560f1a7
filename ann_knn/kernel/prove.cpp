// Exact search: bound every row's distance from below, and measure only those that could be near.
#include <cmath>
#include <numeric>

#include "byte_lists.hpp"

namespace knn {
namespace {

constexpr size_t NEAR_LISTS = 8;  // scanned before the rest, for a tight threshold

std::vector<size_t> numbers_from(size_t first, size_t last) {
    std::vector<size_t> numbers(last - first);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

class Proof {
  public:
    Proof(const Isa& isa, const ByteLists& lists, const Matrix& queries, size_t first, size_t last,
          size_t k, size_t budget, const bool* allowed, double radius)
        : lists(lists),
          first(first),
          k(k),
          budget(budget),
          radius(radius),
          sweep(isa, lists, queries, numbers_from(first, last).data(), last - first,
                NEAR_LISTS + 4 * k * lists.count / lists.data.rows, Scores::lower_bounds),
          ranker(isa, lists.space.metric, lists.data, queries),
          heaps(sweep.size),
          spent(sweep.size) {
        sweep.allowed = allowed;
        sweep.part = Sweep::Part::without_replicas;
        for (size_t query = 0; radius < HUGE_VAL && query < sweep.size; ++query) {
            if (abandoned(query)) continue;
            sweep.thresholds[query] =
                reach(ranker.load(first + query), radius, sweep.squares[query]);
        }
    }

    size_t run(const Answers& answers) {
        const auto check = [this](const Sweep::Visit& visit, Probe& probe) {
            verify(size_t(visit.query), probe);
        };
        std::vector<bool> done(lists.count * sweep.size);
        Sweep::Visits nearest, near;
        for (size_t query = 0; query < sweep.size; ++query) {
            const Sweep::Frontier frontier = sweep.frontier(query);
            for (size_t rank = 0; rank < frontier.count; ++rank) {
                const int32_t list = frontier.lists[rank].id;
                (rank ? near : nearest).push_back({list, int32_t(query), int32_t(rank)});
                done[size_t(list) * sweep.size + query] = true;
            }
        }
        sweep.visit(nearest, check);
        sweep.visit(near, check);
        Sweep::Visits rest;
        for (size_t list = 0; list < lists.count; ++list) {
            rest.clear();
            for (size_t query = 0; query < sweep.size; ++query) {
                if (!done[list * sweep.size + query] && !abandoned(query)) {
                    rest.push_back({int32_t(list), int32_t(query), 0});
                }
            }
            sweep.visit(rest, check);
        }
        for (size_t query = 0; query < sweep.size; ++query) {
            std::vector<Neighbour>& heap = heaps[query];
            std::sort(heap.begin(), heap.end());
            if (radius < HUGE_VAL) heap.resize(k, {HUGE_VAL, 0});
            answers.put(first + query, heap.data(), abandoned(query) ? 0 : heap.size());
        }
        return std::accumulate(spent.begin(), spent.end(), size_t(0));
    }

  private:
    bool abandoned(size_t query) const { return sweep.thresholds[query] == -HUGE_VALF; }

    // Measure a list's survivors, lowest bound first, for as long as they still survive.
    void verify(size_t query, const Probe& probe) {
        std::vector<Neighbour>& heap = heaps[query];
        float& threshold = sweep.thresholds[query];
        survivors.resize(probe.found);
        for (size_t i = 0; i < probe.found; ++i) survivors[i] = {probe.scores[i], probe.ids[i]};
        const Query& loaded = ranker.load(first + query);
        const size_t stretch = std::max<size_t>(k, 16);
        for (auto next = survivors.begin(), end = survivors.end(); next != end;) {
            const auto stop = next + std::min(end - next, std::ptrdiff_t(stretch));
            std::nth_element(next, stop, end);
            for (rows.clear(); next != stop; ++next) rows.push_back(next->second);
            const double* distances = ranker.measure(rows.data(), rows.size());
            for (size_t i = 0; i < rows.size(); ++i) offer(heap, {distances[i], rows[i]});
            if (heap.size() == k)
                threshold = reach(loaded, std::min(heap[0].first, radius), sweep.squares[query]);
            if ((spent[query] += rows.size()) > budget) threshold = -HUGE_VALF;
            end = std::remove_if(next, end,
                                 [&](auto survivor) { return !(survivor.first < threshold); });
        }
    }

    void offer(std::vector<Neighbour>& heap, Neighbour neighbour) const {
        if (heap.size() == k) {
            if (!(neighbour < heap[0])) return;
            std::pop_heap(heap.begin(), heap.end());
            heap.pop_back();
        }
        heap.push_back(neighbour);
        std::push_heap(heap.begin(), heap.end());
    }

    // A score that no row within `distance` of the query reaches, whatever was rounded.
    float reach(const Query& query, double distance, double squared_length) const {
        const Space& space = lists.space;
        const size_t columns = lists.data.columns;
        const double noise = double(columns + 16) * 0x1p-50;  // of a float64 sum
        if (space.metric != Metric::euclidean && query.norm == 0)
            return -HUGE_VALF;  // all rows tie

        double squared = distance * space.scale * distance * space.scale;  // between the points
        if (space.metric == Metric::cosine) squared = 2 * distance + noise;
        if (space.metric == Metric::dot) {
            double offset = 0, size = query.norm / space.scale;
            for (size_t i = 0; i < columns; ++i) {
                offset += query.values[i] * space.centre[i];
                size += std::abs(query.values[i] * space.centre[i]);
            }
            squared = 2 + 2 * space.scale * (distance + offset + noise * size) / query.norm;
        }
        const Projection& projection = lists.projection;
        const double apart = std::sqrt(std::max(squared, 0.0)), length = std::sqrt(squared_length);
        const double moved = apart + projection.error() * (2 * length + apart);
        const double lengths = squared_length + (length + apart) * (length + apart);
        const double tails = projection.basis ? 8 * projection.error() * lengths : 0;
        const double result = moved * moved * (1 + 2 * projection.sum_error()) + tails + 1e-22;
        return result < 1e38 ? float(result) : HUGE_VALF;
    }

    const ByteLists& lists;
    const size_t first, k, budget;
    const double radius;
    ByteSweep sweep;
    Ranker ranker;
    std::vector<std::vector<Neighbour>> heaps;  // each query's k nearest, the furthest on top
    std::vector<size_t> spent;
    std::vector<std::pair<float, int32_t>> survivors;
    std::vector<int32_t> rows;
};

}  // namespace

size_t prove(Machine machine, const ByteLists& lists, const Matrix& queries, size_t budget,
             const bool* allowed, double radius, const Answers& answers) {
    std::atomic<size_t> spent{0};
    parallel(queries.rows, 1, 512, machine.threads, [&](size_t first, size_t last) {
        spent += Proof(machine.isa, lists, queries, first, last, answers.k, budget, allowed, radius)
                     .run(answers);
    });
    return spent;
}

}  // namespace knn
