// All the pairs within each leaf, by the matrix product that scans 8-bit lists.
#include <numeric>

#include "byte_lists.hpp"
#include "graph.hpp"
#include "shortlist.hpp"
#include "sign_lists.hpp"

namespace knn {
namespace {

constexpr size_t SLAB_BYTES = 1 << 16;  // of codes, which stay in the cache for all the queries
constexpr size_t SAMPLE_BLOCKS[] = {1, 3, 12};
constexpr size_t SHUFFLING_PRIME = 1'000'003;  // which no leaf's size is a multiple of

// A leaf's rows as residuals from their mean, coded both as a list and as queries.
class Leaf {
  public:
    Leaf(const Isa& isa, const Records& records, const Vector<int32_t>& rows)
        : size(rows.size()),
          stride(records.stride),
          blocks((size + BLOCK - 1) / BLOCK),
          codes(blocks * BLOCK * stride),
          terms(blocks),
          starts(blocks * BLOCK),
          queries(size * stride),
          quantised(size) {
        const Buffer<float> points(BLOCK * stride), tails(BLOCK);
        const Vector<float> centre = mean(isa, records, rows, points);
        const int32_t only_centre = 0;
        for (size_t block = 0; block < blocks; ++block) {
            int32_t slots[BLOCK];
            for (size_t lane = 0, at = block * BLOCK; lane < BLOCK; ++lane, ++at) {
                slots[lane] = at < size ? int32_t(lane) : -1;
                if (at + AHEAD < size) prefetch_record(records, size_t(rows[at + AHEAD]));
                if (at >= size) continue;
                float* point = points + lane * stride;
                tails[lane] = std::sqrt(read_record(isa, records, size_t(rows[at]), point));
                quantised[at] = isa.quantise(point, centre.data(), stride, QUERY_LIMIT, QUERY_SHIFT,
                                             false, queries + at * stride);
            }
            encode({isa, 1}, points, tails, stride, centre.data(), &only_centre, slots, 1,
                   stride / GROUP, codes + block * BLOCK * stride, terms + block,
                   starts + block * BLOCK);
        }
    }

    // Put each row's nearest on its shortlist, as places in the leaf. It finds itself too.
    void find_nearest(const Isa& isa, Shortlists& shortlists) const {
        const size_t slab = std::max<size_t>(4, SLAB_BYTES / (BLOCK * stride));
        const Blocks all{codes, terms, starts, blocks, stride / GROUP};
        Tile tile(slab * BLOCK);
        for (size_t first = 0; first < blocks; first += slab) {
            const Blocks some = all.slice(first, std::min(slab, blocks - first));
            for (size_t at = 0; at < size; at += TILE) {
                const size_t count = std::min(TILE, size - at);
                for (size_t i = 0; i < count; ++i)
                    aim(tile[i], at + i, shortlists.threshold(at + i));
                isa.scan(some, tile, count);
                for (size_t i = 0; i < count; ++i) {
                    Probe& probe = tile[i];
                    for (size_t n = 0; n < probe.found; ++n) probe.ids[n] += int32_t(first * BLOCK);
                    if (probe.found) shortlists.add(at + i, probe.scores, probe.ids, probe.found);
                }
            }
        }
    }

    // Call found(row, nearest), with a sample of blocks that differs from row to row.
    template <class Found>
    void find_in_sample(const Isa& isa, size_t sample, Found found) const {
        const size_t length = std::min(blocks, SAMPLE_BLOCKS[sample % std::size(SAMPLE_BLOCKS)]);
        const Blocks all{codes, terms, starts, blocks, stride / GROUP};
        Tile tile(length * BLOCK);
        for (size_t at = 0; at < size; at += TILE) {
            const size_t count = std::min(TILE, size - at);
            const size_t first = (at / TILE * (2 * sample + 1) + sample) % (blocks - length + 1);
            for (size_t i = 0; i < count; ++i) aim(tile[i], at + i, HUGE_VALF);
            isa.scan(all.slice(first, length), tile, count);
            for (size_t i = 0; i < count; ++i) {
                if (!tile[i].found) continue;
                const size_t place = isa.find_lowest(tile[i].scores, tile[i].found);
                found(at + i, first * BLOCK + size_t(tile[i].ids[place]));
            }
        }
    }

  private:
    static Vector<float> mean(const Isa& isa, const Records& records, const Vector<int32_t>& rows,
                              float* point) {
        const size_t sampled = std::min(rows.size(), BLOCK);
        Vector<float> centre(records.stride);
        for (size_t n = 0; n < sampled; ++n) {
            read_record(isa, records, size_t(rows[n * rows.size() / sampled]), point);
            for (size_t i = 0; i < centre.size(); ++i) centre[i] += point[i] / float(sampled);
        }
        return centre;
    }

    void aim(Probe& probe, size_t query, float threshold) const {
        probe.code = queries + query * stride;
        probe.constant = quantised[query].squared;
        probe.per_dot = -2 * quantised[query].step;
        probe.per_step = probe.per_tail = 0;
        probe.threshold = threshold;
        probe.found = 0;
    }

    const size_t size, stride, blocks;
    const Buffer<int8_t> codes;
    const Buffer<Terms> terms;
    const Buffer<int32_t> starts;
    const Buffer<uint8_t> queries;
    const Buffer<Quantised> quantised;
};

// Its rows come list by list, so they are shuffled for any run of them to be a sample.
void search_leaf(const Isa& isa, const Records& records, const int64_t* ordered, size_t size,
                 size_t fan, size_t sampled, Table<int32_t> nearest) {
    Vector<int32_t*> lines(size);
    Vector<int32_t> rows(size);
    for (size_t i = 0; i < size; ++i) {
        const size_t place = size_t(ordered[i * SHUFFLING_PRIME % size]);
        lines[i] = nearest[place];
        rows[i] = int32_t(place / fan);
    }
    const size_t wanted = nearest.width - sampled;
    Shortlists shortlists(isa, size, false, size, wanted + 1, wanted + 1);
    const Leaf leaf(isa, records, rows);
    leaf.find_nearest(isa, shortlists);
    for (size_t i = 0; i < size; ++i) {
        if (i + AHEAD < size) __builtin_prefetch(lines[i + AHEAD]);
        std::fill_n(lines[i], nearest.width, -1);
        shortlists.finish(i);
        const Shortlists::Rows kept = shortlists.of(i);
        for (size_t n = 0, count = 0; n < kept.count && count < wanted; ++n) {
            if (size_t(kept.rows[n]) != i) lines[i][count++] = rows[size_t(kept.rows[n])];
        }
    }
    for (size_t sample = 0; sample < sampled; ++sample) {
        leaf.find_in_sample(
            isa, sample, [&](size_t i, size_t other) { lines[i][wanted + sample] = rows[other]; });
    }
}

}  // namespace

void nearest_in_leaves(Machine machine, const Records& records, const Leaves& leaves,
                       size_t sampled, Table<int32_t> nearest) {
    parallel(leaves.count, 1, 1, machine.threads, [&](size_t first, size_t last) {
        for (const int64_t* start = leaves.starts + first; start != leaves.starts + last; ++start) {
            search_leaf(machine.isa, records, leaves.places + start[0], size_t(start[1] - start[0]),
                        leaves.fan, sampled, nearest);
        }
    });
}

}  // namespace knn
