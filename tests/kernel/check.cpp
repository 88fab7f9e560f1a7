// The kernel with no Python, so that it can run under qemu and the sanitizers.
// Usage: check NAME, where NAME is the instruction set that this processor should get.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>

#include "lists.hpp"

using namespace knn;
using std::vector;

namespace {

std::mt19937 rng(0);
size_t checks = 0;

void expect(bool holds, const Isa& isa, const char* what) {
    ++checks;
    if (holds) return;
    std::printf("FAILED on %s: %s\n", isa.name, what);
    std::exit(1);
}

float gauss() { return std::normal_distribution<float>()(rng); }
size_t padded(size_t size) { return (size + BLOCK - 1) / BLOCK * BLOCK; }

struct Coded {
    vector<int8_t> codes;
    vector<Terms> terms;
    vector<int32_t> starts;
    Blocks blocks;
    float rounding;

    Coded(const Isa& isa, const vector<float>& points, const vector<float>& tails, size_t stride,
          const vector<float>& centroids, const vector<int32_t>& lists, const vector<int32_t>& rows)
        : codes(rows.size() * stride),
          terms(lists.size()),
          starts(rows.size()),
          blocks{codes.data(), terms.data(), starts.data(), lists.size(), stride / GROUP} {
        rounding = encode({isa, 2}, points.data(), tails.data(), stride, centroids.data(),
                          lists.data(), rows.data(), blocks.count, blocks.groups, codes.data(),
                          terms.data(), starts.data());
    }
};

// Rows along and against the query give the largest products, which 16-bit sums must survive.
void dots_are_exact(const Isa& isa, size_t stride) {
    const size_t count = 7 * BLOCK;
    vector<float> points(count * stride), origin(stride);
    for (size_t i = 0; i < points.size(); ++i) {
        const size_t row = i / stride;
        points[i] = row == 0 ? 1 : row == 1 ? -1 : row == 2 ? float(i % stride < 2) : gauss();
    }
    vector<int32_t> rows(count);
    std::iota(rows.begin(), rows.end(), 0);
    Coded coded(isa, points, vector<float>(count), stride, origin, vector<int32_t>(7), rows);
    for (Terms& terms : coded.terms) {
        std::fill_n(terms.bias, BLOCK, 0);
        std::fill_n(terms.step, BLOCK, 1);
    }
    vector<uint8_t> codes(TILE * stride);
    vector<float> scores(TILE * (count + BLOCK));
    vector<int32_t> slots(scores.size());
    for (size_t size = 1; size <= TILE; ++size) {
        Probe probes[TILE];
        for (size_t q = 0; q < size; ++q) {
            isa.quantise(&points[q * stride], origin.data(), stride, QUERY_LIMIT, QUERY_SHIFT,
                         false, &codes[q * stride]);
            probes[q] = {
                &codes[q * stride],          0, 1, 0, 0, HUGE_VALF, &scores[q * (count + BLOCK)],
                &slots[q * (count + BLOCK)], 0};
        }
        isa.scan(coded.blocks, probes, size);
        for (size_t q = 0; q < size; ++q) {
            expect(probes[q].found == count, isa, "an infinite threshold keeps every row");
            for (size_t row = 0; row < count; ++row) {
                int dot = 0;
                for (size_t i = 0; i < stride; ++i) {
                    const size_t at = row / BLOCK * BLOCK * stride +
                                      (i / GROUP * BLOCK + row % BLOCK) * GROUP + i % GROUP;
                    dot += coded.codes[at] * (probes[q].code[i] - QUERY_SHIFT);
                }
                expect(probes[q].scores[row] == float(dot) && probes[q].slots[row] == int32_t(row),
                       isa, "dot product");
            }
        }
    }
}

void cut_keeps_the_lowest(const Isa& isa, size_t count, size_t keep, float grain) {
    vector<float> scores(count + BLOCK);
    vector<int32_t> ids(count + BLOCK);
    for (float& score : scores) score = std::round(gauss() / grain);
    std::iota(ids.begin(), ids.end(), 0);
    vector<int32_t> expected(ids.begin(), ids.end() - BLOCK);
    std::stable_sort(expected.begin(), expected.end(),
                     [&](auto a, auto b) { return scores[a] < scores[b]; });
    expected.resize(std::min(keep, count));
    std::sort(expected.begin(), expected.end());
    isa.cut(scores.data(), ids.data(), count, keep, keep);
    ids.resize(count);
    expect(ids == expected, isa, "cut");
}

template <class Stored>
void searches_match_brute_force(const Isa& isa, size_t columns, bool projected) {
    const size_t count = 500, asked = 21, lists = 5, k = 7,
                 stride = projected ? 80 : padded(columns);
    vector<Stored> data((count + asked) * columns);
    for (size_t i = 0; i < data.size(); ++i) {
        data[i] = Stored(std::clamp(100 + gauss() * (i % columns < 6 ? 30 : 2), 0.0f, 255.0f));
    }
    const Type type = sizeof(Stored) == 1 ? Type::u8 : sizeof(Stored) == 4 ? Type::f32 : Type::f64;
    const Matrix stored{data.data(), type, count, columns},
        queries{&data[count * columns], type, asked, columns};

    vector<float> basis(stride * columns), shifted(count * columns), points(count * stride),
        tails(count);
    for (size_t i = 0; projected && i < stride; ++i)
        basis[(i / BLOCK * columns + i) * BLOCK + i % BLOCK] = 1;
    for (size_t i = 0; i < shifted.size(); ++i) shifted[i] = float(data[i]) - 100;
    const Projection projection{projected ? basis.data() : nullptr, columns, stride};
    project({isa, 2}, projection, shifted.data(), count, points.data(), tails.data());

    // Any partition is valid: list n holds rows 100n onwards, and then copies of the next twenty.
    const vector<float> centroids(points.begin(), points.begin() + std::ptrdiff_t(lists * stride));
    vector<int32_t> rows, list_of_block, first, own(lists, 100), filled(lists, 120),
        numbers(BLOCK, -1);
    for (size_t list = 0; list < lists; ++list) {
        first.push_back(int32_t(list_of_block.size()));
        for (size_t i = 0; i < 128; ++i)
            rows.push_back(i < 120 ? int32_t((100 * list + i) % count) : -1);
        list_of_block.resize(rows.size() / BLOCK, numbers[list] = int32_t(list));
    }
    const Coded fine(isa, points, tails, stride, centroids, list_of_block, rows);
    const Coded coarse(isa, centroids, vector<float>(lists), stride, vector<float>(stride), {0},
                       numbers);
    const vector<double> centre(columns, 100);
    const Lists index{stored,
                      {Metric::euclidean, centre.data(), 1},
                      projection,
                      lists,
                      centroids.data(),
                      coarse.blocks,
                      fine.blocks,
                      rows.data(),
                      first.data(),
                      own.data(),
                      filled.data(),
                      128,
                      true,
                      fine.rounding};

    vector<int64_t> proved(asked * k), searched(asked * k), few(asked * k);
    vector<double> distances(asked * k);
    search({isa, 2}, index, queries, {1, 1, 1, lists, 2}, {k, 0, k, false},
           {few.data(), distances.data(), k});
    expect(*std::min_element(few.begin(), few.end()) >= 0, isa,
           "an unranked search fills its answers");
    search({isa, 2}, index, queries, {0, 0, lists, lists, 1}, {k + 1, 6, count, true},
           {searched.data(), distances.data(), k});
    prove({isa, 2}, index, queries, count, nullptr, {proved.data(), distances.data(), k});
    const auto odd = std::make_unique<bool[]>(count);
    for (size_t row = 0; row < count; ++row) odd[row] = row % 2;
    vector<int64_t> among(asked * k);
    vector<double> unused(asked * k);
    prove({isa, 2}, index, queries, count, odd.get(), {among.data(), unused.data(), k});
    for (size_t q = 0; q < asked; ++q) {
        vector<Neighbour> all;
        for (size_t row = 0; row < count; ++row) {
            double squared = 0;
            for (size_t i = 0; i < columns; ++i) {
                squared +=
                    std::pow(double(data[(count + q) * columns + i]) - data[row * columns + i], 2);
            }
            all.push_back({std::sqrt(squared), int32_t(row)});
        }
        std::sort(all.begin(), all.end());
        for (size_t i = 0; i < k; ++i) {
            expect(proved[q * k + i] == all[i].second, isa, "prove");
            expect(searched[q * k + i] == all[i].second, isa, "search");
            expect(std::abs(distances[q * k + i] - all[i].first) < 1e-9, isa, "distance");
        }
        std::stable_partition(all.begin(), all.end(), [](auto n) { return n.second % 2; });
        for (size_t i = 0; i < k; ++i) expect(among[q * k + i] == all[i].second, isa, "a mask");
    }
}

}  // namespace

int main(int count, char** arguments) {
    const Isa& best = *supported()[0];
    expect(count < 2 || !std::strcmp(best.name, arguments[1]), best,
           "the wrong instruction set was chosen");
    for (const Isa* const* isa = supported(); *isa; ++isa) {
        for (size_t stride : {16, 48, 128, 4096}) dots_are_exact(**isa, stride);
        for (size_t size : {1, 15, 16, 17, 100, 1000}) {
            for (size_t keep : {1, 10, 99}) {
                for (float grain : {1e-6f, 0.5f, 100.0f})
                    cut_keeps_the_lowest(**isa, size, keep, grain);
            }
        }
        for (size_t columns : {5, 16, 131}) {
            searches_match_brute_force<uint8_t>(**isa, columns, columns > 80);
            searches_match_brute_force<float>(**isa, columns, columns > 80);
            searches_match_brute_force<double>(**isa, columns, false);
        }
        std::printf("%s ", (*isa)->name);
    }
    std::printf("agree with the plain answers in %zu checks\n", checks);
}
