#include "graph.hpp"

#include "sign_lists.hpp"
#include "walk.hpp"

namespace knn {
namespace {

// One thread's means of choosing a row's neighbours.
class Chooser {
  public:
    Chooser(const Isa& isa, const Records& records, const Choice& choice)
        : isa(isa),
          records(records),
          choice(choice),
          walk(isa, choice.graph, records, choice.k, choice.pool, choice.reach),
          words(records.stride),
          pool(choice.pool),
          occlusions(choice.pool),
          open(choice.pool),
          open_rows(choice.pool),
          between(choice.pool + TILE) {}

    void choose(int32_t row, const std::vector<Table<const int32_t>>& candidates, int32_t* chosen,
                size_t width) {
        const size_t count = gather(row, candidates);
        const bool takes_nearest =
            choice.occlusion == HUGE_VALF || (choice.fills && count <= width);
        std::fill_n(&occlusions[0], count, 0.0f);
        if (!takes_nearest) find_occlusions(count, width);
        float most = choice.occlusion;
        if (choice.fills && !takes_nearest) {
            std::copy_n(&occlusions[0], count, &between[0]);
            std::nth_element(&between[0], between + width - 1, between + count);
            most = std::max(most, between[width - 1]);
        }
        size_t kept = 0;
        for (size_t i = 0; i < count && kept < width; ++i) {
            if (occlusions[i] <= most) chosen[kept++] = pool[i].id;
        }
        std::fill(chosen + kept, chosen + width, -1);
    }

  private:
    // Put the nearest into the pool, in order. Returns how many.
    size_t gather(int32_t row, const std::vector<Table<const int32_t>>& candidates) {
        walk.start(words_of_record(records, size_t(row), words), nullptr, nullptr);
        walk.skip(row);
        for (const auto& table : candidates) {
            if (choice.graph.edges) {
                walk.meet(table[size_t(row)], table.width);
            } else {
                walk.recall(table[size_t(row)], table.width);
            }
        }
        const Shortlists::Rows kept = walk.run(choice.reach.budget);
        Probe probe{};
        probe.scores = kept.scores;
        probe.ids = kept.rows;
        probe.found = kept.count;
        return sort_nearest(isa, probe, choice.pool, pool);
    }

    // For each candidate, how many times nearer to it a chosen one is than the row. Those that are
    // chosen are the first `width` with no more than the allowed occlusion.
    void find_occlusions(size_t count, size_t width) {
        for (size_t i = 0; i < count; ++i) open[i] = i;
        for (size_t first = 0, chosen = 0; first + 1 < count && chosen < width; ++chosen) {
            const size_t others = count - first - 1;
            for (size_t i = 0; i < others; ++i) open_rows[i] = pool[open[first + 1 + i]].id;
            const Words own = words_of_record(records, size_t(pool[open[first]].id), words);
            isa.refine(own, records, open_rows, others, IN_CACHE, between);
            count = ++first;
            for (size_t i = 0; i < others; ++i) {
                const size_t other = open[first + i];
                const float ratio = pool[other].score / std::max(between[i], 1e-30f);
                occlusions[other] = std::max(occlusions[other], ratio);
                open[count] = other;
                count += occlusions[other] <= choice.occlusion ? 1 : 0;
            }
        }
    }

    const Isa& isa;
    const Records& records;
    const Choice& choice;
    Walk walk;
    Buffer<int16_t> words;
    Buffer<Scored> pool;
    Buffer<float> occlusions;
    Buffer<size_t> open;  // the places in the pool that are not occluded
    Buffer<int32_t> open_rows;
    Buffer<float> between;
};

}  // namespace

void choose_neighbours(Machine machine, const Records& records, const int32_t* rows,
                       const std::vector<Table<const int32_t>>& candidates, const Choice& choice,
                       Table<int32_t> chosen) {
    parallel(chosen.rows, 64, 512, machine.threads, [&](size_t first, size_t last) {
        Chooser chooser(machine.isa, records, choice);
        for (size_t at = first; at < last; ++at) {
            if (at + 1 < last) {
                prefetch_record(records, size_t(rows[at + 1]));
                for (const auto& table : candidates) {
                    Matrix{table.cells, Type::f32, table.rows, table.width}.prefetch(
                        size_t(rows[at + 1]));
                }
            }
            chooser.choose(rows[at], candidates, chosen[at], chosen.width);
        }
    });
}

void write_nibbles(Machine machine, const Records& records, float unit, Table<uint8_t> nibbles) {
    constexpr int FINE = 4, SPAN = 128;  // steps a level, and the steps to either side of zero
    uint8_t nearest[2 * SPAN] = {};
    for (uint8_t level = 1; level < 16; ++level) {
        const int midway = FINE * (LEVELS[level - 1] + LEVELS[level]) / 2;
        std::fill(nearest + SPAN + midway, nearest + 2 * SPAN, level);
    }
    parallel(records.count, 256, 4096, machine.threads, [&](size_t first, size_t last) {
        Vector<float> point(2 * nibbles.width);
        const auto nibble = [&, scale = FINE / unit](size_t i) {
            return nearest[int(std::fmax(std::fmin(point[i] * scale + SPAN, 2 * SPAN - 1), 0))];
        };
        for (size_t row = first; row < last; ++row) {
            read_record(machine.isa, records, row, point.data());
            for (size_t i = 0; i < nibbles.width; ++i) {
                const size_t low = i + i / NIBBLE_RUN * NIBBLE_RUN;
                nibbles[row][i] = uint8_t(nibble(low) | nibble(low + NIBBLE_RUN) << 4);
            }
        }
    });
}

void write_levels(const Words& point, size_t stride, const Nibbles& nibbles,
                  int8_t* __restrict levels) {
    constexpr float LIMIT = LEVEL_LIMIT;
    const float scale = std::min(point.per_dot / -2 / nibbles.unit, LIMIT);
    const int16_t* __restrict words = point.words;
    for (size_t i = 0; i < stride; ++i) {
        const int level = int(words[i] * scale + (LIMIT + 0.5f)) - LEVEL_LIMIT;
        levels[i] = int8_t(std::clamp(level, -LEVEL_LIMIT, LEVEL_LIMIT));
    }
    std::fill(levels + stride, levels + 2 * nibbles.size, LEVELS[8]);
}

void reverse_edges(Machine machine, Table<const int32_t> edges, Table<int32_t> reversed) {
    constexpr size_t BAND = 8;  // of edges, which rank alike
    std::vector<uint8_t> counts(reversed.rows);
    parallel(reversed.rows, 4096, reversed.rows, machine.threads, [&](size_t first, size_t last) {
        std::fill(reversed[first], reversed[last], -1);
        for (size_t band = 0; band < edges.width; band += BAND) {
            checkpoint();
            for (size_t row = 0; row < edges.rows; ++row) {
                for (size_t i = band; i < std::min(band + BAND, edges.width); ++i) {
                    const size_t end = size_t(edges[row][i]);
                    if (end - first >= last - first || counts[end] == reversed.width) continue;
                    reversed[end][counts[end]++] = int32_t(row);
                }
            }
        }
    });
}

}  // namespace knn
