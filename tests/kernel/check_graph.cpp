// The graph's routines, its build and a walk over it, against plain loops.
#include "check.hpp"
#include "graph.hpp"
#include "walk.hpp"

namespace {

// Levels at their limits against nibbles at theirs give the largest differences.
void nibbles_are_exact(const Isa& isa, size_t size) {
    const size_t count = 2 * TILE + 1;
    vector<uint8_t> bytes(count * size);
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i < size ? 0 : uint8_t(rng());
    vector<int8_t> levels(2 * size);
    for (int8_t& level : levels)
        level = rng() % 4 ? LEVEL_LIMIT : int8_t(-int(rng() % LEVEL_LIMIT));
    vector<int32_t> rows(count);
    std::iota(rows.rbegin(), rows.rend(), 0);
    vector<float> scores(count + TILE);
    isa.measure_nibbles(levels.data(), {bytes.data(), count, size, 1}, rows.data(), count, 0,
                        scores.data());
    for (size_t at = 0; at < count; ++at) {
        int squared = 0;
        for (size_t i = 0; i < 2 * size; ++i) {
            const size_t run = i / (2 * NIBBLE_RUN);
            const int byte = bytes[size_t(rows[at]) * size + run * NIBBLE_RUN + i % NIBBLE_RUN];
            const int difference = levels[i] - LEVELS[i / NIBBLE_RUN % 2 ? byte >> 4 : byte & 15];
            squared += difference * difference;
        }
        expect(scores[at] == float(squared), isa, "a distance to nibbles");
    }
}

void keeps_the_lowest_in_order(const Isa& isa, size_t count, size_t kept) {
    vector<float> scores(count + BLOCK), sorted(kept + BLOCK, HUGE_VALF);
    for (float& score : scores) score = std::round(4 * gauss());
    vector<float> expected(scores.begin(), scores.end() - BLOCK);
    const auto first = std::min_element(expected.begin(), expected.end()) - expected.begin();
    expect(isa.find_lowest(scores.data(), count) == size_t(first), isa, "the lowest score");
    isa.insert_sorted(sorted.data(), kept, scores.data(), count);
    std::sort(expected.begin(), expected.end());
    expected.resize(kept, HUGE_VALF);
    expect(std::equal(expected.begin(), expected.end(), sorted.begin()), isa, "sorted scores");
}

vector<int32_t> edges_of(Machine machine, const Records& records) {
    const size_t count = records.count, width = 11, sampled = 3;
    vector<int64_t> places(count), starts{0, int64_t(count)};
    std::iota(places.begin(), places.end(), 0);
    vector<int32_t> near(count * width), incoming(count * DEGREE), edges(count * DEGREE);
    const vector<int32_t> rows(places.begin(), places.end());
    nearest_in_leaves(machine, records, {places.data(), starts.data(), 1, 1}, sampled,
                      {near.data(), count, width});
    const Table<const int32_t> candidates{near.data(), count, width};
    reverse_edges(machine, candidates, {incoming.data(), count, DEGREE});
    Graph none;
    none.all_rows = count;
    choose_neighbours(machine, records, rows.data(), {candidates, {incoming.data(), count, DEGREE}},
                      {2 * DEGREE, none, 1, {}, 1.3f, true}, {edges.data(), count, DEGREE});
    return edges;
}

void a_walk_finds_the_nearest(const Isa& isa) {
    const size_t count = 600, stride = 32, k = 3;
    vector<float> points(count * stride);
    for (size_t i = 0; i < points.size(); ++i) points[i] = i % stride < 6 ? gauss() : 0;
    Recorded recorded(isa, points, stride);
    const vector<int32_t> edges = edges_of({isa, 2}, recorded.records);
    expect(edges == edges_of({isa, 1}, recorded.records), isa, "a graph for any threads");

    const Graph graph{edges.data(), count, nullptr, count};
    Walk walk(isa, graph, recorded.records, k, k, {1, count});
    vector<int16_t> words(stride);
    for (int32_t row = 1; row < 40; ++row) {
        const int32_t start = 0;
        walk.start(words_of_record(recorded.records, size_t(row), words.data()), nullptr, nullptr);
        walk.skip(row);
        walk.meet(&start, 1);
        walk.run(count);
        vector<double> all(count);
        for (size_t at = 0; at < count * stride; ++at) {
            const size_t other = at / stride, i = at % stride;
            all[other] += std::pow(recorded.at(size_t(row), i) - recorded.at(other, i), 2);
        }
        std::sort(all.begin(), all.end());
        expect(std::abs(walk.kth() - all[k]) < 1e-3, isa, "a walk");
    }
}

}  // namespace

void check_graph(const Isa& isa) {
    for (size_t size : {32, 96, 4096}) nibbles_are_exact(isa, size);
    for (size_t count : {1, 16, 100}) {
        for (size_t kept : {1, 10, 33}) keeps_the_lowest_in_order(isa, count, kept);
    }
    a_walk_finds_the_nearest(isa);
}
