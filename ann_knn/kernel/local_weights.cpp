#include "local_weights.hpp"

namespace knn {
namespace {

size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// One thread's means of solving one query's systems.
class Solver {
  public:
    Solver(const Isa& isa, size_t k, size_t columns, float ridge)
        : isa(isa),
          k(k),
          stride(round_up(columns, BLOCK)),
          width(round_up(k + GRAM_TILE, BLOCK)),
          ridge(ridge),
          points((k + GRAM_TILE) * stride),
          gram(width * width),
          system(width * width),
          solution(k) {}

    void measure(const Matrix& data, const int64_t* rows, const double* query, bool normalizes,
                 double scale) {
        isa.offsets(data, rows, k, query, normalizes, scale, stride, points.data());
        isa.gram(points.data(), k, stride, width, gram.data());
        float trace = 0;
        for (size_t i = 0; i < k; ++i) trace += gram[i * width + i];
        per_mean = float(k) / trace;
    }

    // For the neighbours from `first` to before `last`. The weights lie two places apart.
    void solve(size_t first, size_t last, float* weights) {
        const size_t count = last - first;
        for (size_t i = 0; i < count; ++i) {
            const float* from = &gram[(first + i) * width + first];
            float* line = &system[i * width];
            std::fill_n(line, round_up(count, BLOCK), 0.0f);
            for (size_t j = i; j < count; ++j) line[j] = from[j] * per_mean;
            line[i] += ridge;
        }
        isa.solve(system.data(), count, width, solution.data());
        for (size_t i = 0; i < count; ++i) weights[2 * (first + i)] = solution[i];
    }

  private:
    const Isa& isa;
    const size_t k, stride, width;
    const float ridge;
    float per_mean = 1;
    std::vector<float> points, gram, system, solution;
};

}  // namespace

void local_weights(Machine machine, Metric metric, const Matrix& data, const Matrix& queries,
                   const Neighbourhoods& near, float ridge, float* weights) {
    const size_t k = near.k;
    const bool normalizes = metric == Metric::cosine;
    parallel(queries.rows, 8, 256, machine.threads, [&](size_t first, size_t last) {
        Ranker loader(machine.isa, metric, data, queries);
        Solver solver(machine.isa, k, data.columns, ridge);
        for (size_t at = first; at < last; ++at) {
            const Query& query = loader.load(at);
            if (normalizes && query.norm > 0) {
                for (size_t i = 0; i < data.columns; ++i) query.values[i] /= query.norm;
            }
            solver.measure(data, near.rows + at * k, query.values, normalizes, near.scales[at]);
            float* own = weights + 2 * at * k;
            solver.solve(0, k, own);
            for (size_t start = 0, end = 1; end <= k; ++end) {
                if (end < k && !near.is_first[at * k + end]) continue;
                solver.solve(std::exchange(start, end), end, own + 1);
            }
        }
    });
}

}  // namespace knn
