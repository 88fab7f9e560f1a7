#include "brute_force.hpp"

#include <numeric>

#include "shortlist.hpp"

namespace knn {
namespace {

constexpr size_t MAX_QUERIES = 1024;     // that share the laying out of the points
constexpr size_t SLAB_VALUES = 1 << 16;  // of points, which stay in the cache for all of those
constexpr size_t STRIP = 4 * BLOCK;      // points that the widest instruction set takes at once
constexpr size_t LONGEST_SLAB = 8 * STRIP;

// Some points, laid out as a basis to project onto. A last coordinate holds what each adds to its
// score, for which every query has a 1.
class Slab {
  public:
    Slab(FloatRows points, bool with_norms)
        : length(std::clamp(SLAB_VALUES / points.width / STRIP * STRIP, STRIP / 2, LONGEST_SLAB)),
          basis(length * (points.width + 1)),
          rows(length),
          points(points),
          with_norms(with_norms) {}

    // Take the points from `first` on. Returns how many places that fills, in whole blocks.
    size_t load(size_t first) {
        const size_t count = std::min(length, points.count - first), width = points.width;
        std::iota(&rows[0], rows + length, first);
        size_t place = 0;
        for (; place < count; place += BLOCK) {
            load_block(first + place, std::min(BLOCK, count - place), basis + place * (width + 1));
        }
        return place;
    }

    const size_t length;
    const Buffer<float> basis;
    const Buffer<int32_t> rows;

  private:
    // Places past the last point repeat it, and score infinity.
    void load_block(size_t first, size_t count, float* block) const {
        const float factor = with_norms ? -2 : -1;
        const float* from[BLOCK];
        for (size_t lane = 0; lane < BLOCK; ++lane) {
            from[lane] = points.values + (first + std::min(lane, count - 1)) * points.width;
        }
        double norms[BLOCK] = {};
        for (size_t i = 0; i < points.width; ++i, block += BLOCK) {
            for (size_t lane = 0; lane < BLOCK; ++lane) {
                const float value = from[lane][i];
                block[lane] = factor * value;
                norms[lane] += double(value) * value;
            }
        }
        for (size_t lane = 0; lane < BLOCK; ++lane)
            block[lane] = with_norms ? float(norms[lane]) : 0;
        std::fill(block + count, block + BLOCK, HUGE_VALF);
    }

    const FloatRows points;
    const bool with_norms;
};

void scan(const Isa& isa, FloatRows points, FloatRows queries, bool with_norms,
          Shortlists& shortlists) {
    const size_t width = points.width + 1;
    const Buffer<float> extended(queries.count * width);
    for (size_t query = 0; query < queries.count; ++query) {
        const float* values = queries.values + query * points.width;
        *std::copy_n(values, points.width, extended + query * width) = 1;
    }

    Slab slab(points, with_norms);
    const Buffer<float> scores(TILE * slab.length + BLOCK), low_scores(slab.length + BLOCK);
    const Buffer<int32_t> low_rows(slab.length + BLOCK);
    for (size_t first = 0; first < points.count; first += slab.length) {
        const size_t places = slab.load(first);
        checkpoint();
        for (size_t tile = 0; tile < queries.count; tile += TILE) {
            const size_t count = std::min(TILE, queries.count - tile);
            isa.project(extended + tile * width, count, width, slab.basis, places, scores);
            for (size_t i = count; i--;) {  // backwards, as `between` writes past each line's end
                const size_t found =
                    isa.between(scores + i * places, slab.rows, places, -HUGE_VALF,
                                shortlists.threshold(tile + i), low_scores, low_rows);
                if (found) shortlists.add(tile + i, low_scores, low_rows, found);
            }
        }
    }
}

}  // namespace

void brute_force(Machine machine, FloatRows points, FloatRows queries, bool with_norms, size_t k,
                 int64_t* rows, float* scores) {
    parallel(queries.count, TILE, MAX_QUERIES, machine.threads, [&](size_t first, size_t last) {
        const FloatRows some{queries.values + first * queries.width, last - first, queries.width};
        Shortlists shortlists(machine.isa, points.count, false, some.count, k, k);
        scan(machine.isa, points, some, with_norms, shortlists);
        Vector<std::pair<float, int32_t>> order;
        for (size_t query = first; query < last; ++query) {
            shortlists.finish(query - first);
            const Shortlists::Rows kept = shortlists.of(query - first);
            order.assign(k, {HUGE_VALF, -1});
            for (size_t i = 0; i < kept.count; ++i) order[i] = {kept.scores[i], kept.rows[i]};
            std::sort(order.begin(), order.end());
            for (size_t i = 0; i < k; ++i) {
                scores[query * k + i] = order[i].first;
                rows[query * k + i] = order[i].second;
            }
        }
    });
}

}  // namespace knn
