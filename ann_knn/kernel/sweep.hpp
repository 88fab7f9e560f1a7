// One thread's batch of queries, taken through the lists one list at a time.
#pragma once

#include "lists.hpp"

namespace knn {

// The probes that share a scan, with room for what they find.
class Tile {
  public:
    explicit Tile(size_t most_found);
    Probe& operator[](size_t i) { return probes[i]; }
    operator Probe*() { return probes; }

    const size_t room;

  private:
    Buffer<float> scores;
    Buffer<int32_t> ids;
    Probe probes[TILE];
};

// Write what a probe found in order of score, the first `count` at most. Returns how many.
size_t sort_nearest(const Isa& isa, Probe& probe, size_t count, Scored* sorted);

class Sweep {
  public:
    struct Visit {
        int32_t list, query;  // queries count from the batch's first
        int32_t rank;         // of the list among the query's nearest, from 0
    };
    // Of each list, what is scanned. A query that scans every list has no need of replicas.
    enum class Part { whole, without_replicas, added };
    using Visits = Vector<Visit>;

    // A query's nearest lists in order. Their scores are squared distances to the centroids.
    struct Frontier {
        const Scored* lists;
        size_t count;
    };

    const size_t size;
    Vector<float> thresholds;  // only rows that score lower are reported
    Vector<double> squares;    // of each query's point
    Work work;
    const bool* allowed = nullptr;  // if set, only the rows that it marks are reported
    Vector<int32_t> hidden;  // if not empty, a row for each query that is never reported to it
    Part part = Part::whole;

    // Valid until the next call of `extend`.
    Frontier frontier(size_t query) const {
        return {near.data() + spans[query].first, spans[query].second};
    }
    // Find more of one query's nearest lists. Those found already keep their places.
    void extend(size_t query, size_t horizon);

    // Scan in the order of the lists, and call found(visit, probe) for each visit that finds a row.
    template <class Found>
    void visit(Visits& visits, Found found) {
        sort_by_list(visits);
        for (size_t at = 0, count; at < visits.size(); at += count) {
            const size_t available = visits.size() - at;
            for (count = 1; count < std::min(TILE, available); ++count) {
                if (visits[at + count].list != visits[at].list) break;
            }
            scan(&visits[at], count, available);
            if (work.scanned >= next_checkpoint) {
                next_checkpoint = work.scanned + ROWS_A_CHECKPOINT;
                checkpoint();
            }
            for (size_t i = 0; i < count; ++i) {
                if (allowed || has_additions || !hidden.empty())
                    keep_allowed(tile[i], size_t(visits[at + i].query));
                if (tile[i].found) found(visits[at + i], tile[i]);
            }
        }
    }

  protected:
    Sweep(const Isa& isa, const Lists& lists, size_t size);
    ~Sweep() = default;

    // Make one query's point. One that is too far out finds nothing, and is searched another way.
    void place(Placer& placer, size_t query, size_t number, float* point);
    void find_frontiers(size_t horizon);

    // Put into the tile at least the `wanted` nearest lists of `count` queries.
    virtual void score_centroids(size_t first, size_t count, size_t wanted) = 0;
    // Put into the tile the rows that `count` visits of one list find. More visits may follow.
    virtual void scan(const Visit* visits, size_t count, size_t available) = 0;

    const Isa& isa;
    Tile tile;

  private:
    void append_nearest(Probe& probe, size_t count);
    void keep_allowed(Probe& probe, size_t query) const;
    void sort_by_list(Visits& visits) const;

    static constexpr size_t ROWS_A_CHECKPOINT = 1 << 20;

    size_t next_checkpoint = ROWS_A_CHECKPOINT;
    const size_t list_count, row_count;
    const bool has_additions;
    Vector<Scored> near;
    Vector<std::pair<size_t, size_t>> spans;  // each query's start and count in `near`
};

}  // namespace knn
