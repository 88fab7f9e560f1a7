#include "walk.hpp"

namespace knn {
namespace {

constexpr size_t LOOKAHEAD = 32;     // rows that a step tries to set on their way
constexpr size_t MAX_AT_ONCE = 128;  // rows that a step measures
constexpr size_t FIRST_ROOM = 1024;  // for the rows met; a quarter of that for the frontier
constexpr float PAST_TIES = 1e-6f;   // so that a row tied with the k-th is within any reach

template <class T>
void make_room(Vector<T>& values, size_t size) {
    if (values.size() < size + BLOCK) values.resize(2 * (size + BLOCK));
}

}  // namespace

Walk::Walk(const Isa& isa, const Graph& graph, const Records& records, size_t k, size_t wanted,
           Reach reach)
    : isa(isa),
      graph(graph),
      records(records),
      k(k),
      reach(reach),
      marks(graph.all_rows),
      met(FIRST_ROOM),
      frontier_scores(FIRST_ROOM / 4),
      frontier_rows(FIRST_ROOM / 4),
      nearest(k + BLOCK),
      kept(isa, 0, false, 1, k, wanted),
      scores(MAX_AT_ONCE + BLOCK),
      rows(MAX_AT_ONCE + BLOCK) {}

void Walk::clear_marks() {
    marks.clear(met.data(), count);
    count = 0;
}

void Walk::start(const Words& new_point, const int8_t* new_levels, const bool* new_allowed) {
    point = new_point;
    levels = new_levels;
    allowed = new_allowed;
    done = frontier = 0;
    std::fill_n(&nearest[0], k + BLOCK, HUGE_VALF);
    bound = HUGE_VALF;
    last_expanded = -HUGE_VALF;
    kept.empty(0);
}

void Walk::skip(int32_t row) {
    meet(&row, 1);
    done = count;
}

void Walk::recall(const int32_t* known, size_t size) {
    const size_t earlier = count;
    meet(known, size);
    std::rotate(&met[done], &met[earlier], &met[count]);
    for (const size_t end = done + count - earlier; done < end;) measure(end - done, false);
}

void Walk::meet(const int32_t* others, size_t size) {
    make_room(met, count + size);
    int32_t* end = met.data() + count;
    Marks own = marks;
    const uint32_t all_rows = uint32_t(graph.all_rows);
    for (size_t i = 0; i < size; ++i) {
        const int32_t row = others[i];
        if (uint32_t(row) >= all_rows) continue;
        *end = row;
        end += own.mark(row) ? 1 : 0;
    }
    count = size_t(end - met.data());
}

Shortlists::Rows Walk::run(size_t budget) {
    for (size_t arriving = 0;;) {
        while (count - done < arriving + LOOKAHEAD && done < budget && expand_nearest()) continue;
        if (count == done) break;
        if (!arriving && levels) {
            isa.measure_nibbles(levels, graph.nibbles, &met[done], 0, count - done, scores);
        }
        measure(arriving ? arriving : (count - done + 1) / 2, true);
        arriving = count - done;
    }
    clear_marks();
    kept.finish(0);
    return kept.of(0);
}

bool Walk::expand_nearest() {
    if (!frontier) return false;
    const size_t place = isa.find_lowest(frontier_scores.data(), frontier);
    const float score = frontier_scores[place];
    const size_t row = size_t(frontier_rows[place]);
    frontier = score < bound ? frontier - 1 : 0;
    if (!(score < bound)) return false;
    frontier_scores[place] = frontier_scores[frontier];
    frontier_rows[place] = frontier_rows[frontier];
    if (row < graph.rows) {
        const int32_t* edges = graph.edges + row * DEGREE;
        // Equal rows lead first to more of them, which are of no use past the k-th place.
        const bool is_surplus = score == last_expanded && score >= nearest[k - 1];
        const size_t first = is_surplus ? EDGES_TO_COPIES : 0;
        meet(edges + first, DEGREE - first);
    }
    last_expanded = score;
    if (graph.links) meet(graph.links + row * LINKS, LINKS);
    return true;
}

void Walk::measure(size_t size, bool expands) {
    size = std::min(size, MAX_AT_ONCE);
    const int32_t* some = &met[done];
    done += size;
    if (levels) {
        isa.measure_nibbles(levels, graph.nibbles, some, size, count - done, scores);
    } else {
        isa.refine(point, records, some, size, count - done, scores);
    }
    if (expands) {
        make_room(frontier_scores, frontier + size);
        make_room(frontier_rows, frontier + size);
        const size_t end =
            frontier + isa.between(scores, some, size, -HUGE_VALF, bound,
                                   &frontier_scores[frontier], &frontier_rows[frontier]);
        for (; frontier < end; ++frontier) prefetch_edges(frontier_rows[frontier]);
    }
    size_t near = isa.between(scores, some, size, -HUGE_VALF, kept.threshold(0), scores, rows);
    if (allowed) {
        const size_t all = std::exchange(near, 0);
        for (size_t i = 0; i < all; ++i) {
            scores[near] = scores[i];
            rows[near] = rows[i];
            near += allowed[rows[i]] ? 1 : 0;
        }
    }
    if (!near) return;
    isa.insert_sorted(nearest, k, scores, near);
    bound = nearest[k - 1] + (reach.beyond + PAST_TIES) * std::fabs(nearest[k - 1]) + 1e-30f;
    kept.add(0, scores, rows, near);
}

void Walk::prefetch_edges(int32_t row) const {
    if (size_t(row) < graph.rows) {
        __builtin_prefetch(graph.edges + size_t(row) * DEGREE);
        __builtin_prefetch(graph.edges + size_t(row) * DEGREE + DEGREE / 2);
    }
    if (graph.links) __builtin_prefetch(graph.links + size_t(row) * LINKS);
}

}  // namespace knn
