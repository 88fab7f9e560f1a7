// All the pairs within each leaf, by the matrix product that scans 8-bit lists.
#include <numeric>

#include "byte_lists.hpp"
#include "graph.hpp"
#include "shortlist.hpp"
#include "sign_lists.hpp"

namespace knn {
namespace {

constexpr size_t SLAB_BYTES = 1 << 16;  // of codes, which stay in the cache for all the queries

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
                for (size_t i = 0; i < count; ++i) aim(tile[i], at + i, shortlists);
                isa.scan(some, tile, count);
                for (size_t i = 0; i < count; ++i) {
                    Probe& probe = tile[i];
                    for (size_t n = 0; n < probe.found; ++n) probe.ids[n] += int32_t(first * BLOCK);
                    if (probe.found) shortlists.add(at + i, probe.scores, probe.ids, probe.found);
                }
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

    void aim(Probe& probe, size_t query, const Shortlists& shortlists) const {
        probe.code = queries + query * stride;
        probe.constant = quantised[query].squared;
        probe.per_dot = -2 * quantised[query].step;
        probe.per_step = probe.per_tail = 0;
        probe.threshold = shortlists.threshold(query);
        probe.found = 0;
    }

    const size_t size, stride, blocks;
    const Buffer<int8_t> codes;
    const Buffer<Terms> terms;
    const Buffer<int32_t> starts;
    const Buffer<uint8_t> queries;
    const Buffer<Quantised> quantised;
};

}  // namespace

void nearest_in_leaves(Machine machine, const Records& records, const Leaves& leaves,
                       Table<int32_t> nearest) {
    parallel(leaves.count, 1, 1, machine.threads, [&](size_t first, size_t last) {
        for (size_t leaf = first; leaf < last; ++leaf) {
            const int64_t* places = leaves.places + leaves.starts[leaf];
            Vector<int32_t> rows(size_t(leaves.starts[leaf + 1] - leaves.starts[leaf]));
            for (size_t i = 0; i < rows.size(); ++i)
                rows[i] = int32_t(size_t(places[i]) / leaves.fan);
            const size_t wanted = nearest.width + 1;
            Shortlists shortlists(machine.isa, rows.size(), false, rows.size(), wanted, wanted);
            Leaf(machine.isa, records, rows).find_nearest(machine.isa, shortlists);
            for (size_t i = 0; i < rows.size(); ++i) {
                if (i + AHEAD < rows.size()) __builtin_prefetch(nearest[size_t(places[i + AHEAD])]);
                shortlists.finish(i);
                const Shortlists::Rows kept = shortlists.of(i);
                int32_t *line = nearest[size_t(places[i])], *const end = line + nearest.width;
                for (size_t n = 0; n < kept.count && line != end; ++n) {
                    if (size_t(kept.rows[n]) != i) *line++ = rows[size_t(kept.rows[n])];
                }
                std::fill(line, end, -1);
            }
        }
    });
}

}  // namespace knn
