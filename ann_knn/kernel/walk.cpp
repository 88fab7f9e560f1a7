#include "walk.hpp"

#include <algorithm>

namespace knn {
namespace {

constexpr size_t LOOKAHEAD = 16;    // rows that are kept waiting, for their records to arrive
constexpr size_t MAX_AT_ONCE = 64;  // rows that a step measures
constexpr size_t USUAL_ROWS = 2048, USUAL_FRONTIER = 256;

constexpr auto is_further = [](Scored a, Scored b) { return a.score > b.score; };

}  // namespace

Walk::Walk(const Isa& isa, const Graph& graph, const Records& records, size_t k, Reach reach)
    : isa(isa),
      graph(graph),
      records(records),
      k(k),
      reach(reach),
      marks(graph.all_rows),
      met(USUAL_ROWS),
      scores(MAX_AT_ONCE + BLOCK),
      rows(MAX_AT_ONCE + BLOCK) {
    frontier.reserve(USUAL_FRONTIER);
    nearest.reserve(k);
}

void Walk::clear() {
    marks.clear(met.data(), count);
    count = done = skipped = 0;
}

void Walk::start(const Words& new_target, const bool* new_allowed, size_t new_spent) {
    clear();
    spent = new_spent;
    target = new_target;
    allowed = new_allowed;
    frontier.clear();
    nearest.clear();
    bound = HUGE_VALF;
    last_expanded = -HUGE_VALF;
}

void Walk::skip(int32_t row) {
    meet(&row, 1);
    done = skipped = count;
}

void Walk::seed(Scored row, bool expands) {
    skip(row.id);
    count_among_nearest(row.score);
    if (!expands || !(row.score < bound)) return;
    prefetch_edges(row.id);
    frontier.push_back(row);
    std::push_heap(frontier.begin(), frontier.end(), is_further);
}

void Walk::meet(const int32_t* others, size_t size) {
    if (met.size() < count + size + BLOCK) met.resize(2 * (count + size + BLOCK));
    int32_t* __restrict end = met.data() + count;
    Marks own = marks;
    for (size_t i = 0; i < size; ++i) {
        if (uint32_t(others[i]) >= graph.all_rows) continue;
        *end = others[i];
        end += own.mark(others[i]) ? 1 : 0;
    }
    count = size_t(end - met.data());
}

void Walk::count_among_nearest(float score) {
    if (nearest.size() < k) {
        nearest.push_back(score);
        std::push_heap(nearest.begin(), nearest.end());
        if (nearest.size() < k) return;
    } else if (score < nearest[0]) {
        std::pop_heap(nearest.begin(), nearest.end());
        nearest.back() = score;
        std::push_heap(nearest.begin(), nearest.end());
    }
    bound = std::nextafter(nearest[0] + reach.beyond * std::fabs(nearest[0]), HUGE_VALF);
}

void Walk::prefetch_edges(int32_t row) const {
    if (size_t(row) < graph.rows) {
        __builtin_prefetch(graph.edges + size_t(row) * DEGREE);
        __builtin_prefetch(graph.edges + size_t(row) * DEGREE + DEGREE / 2);
    }
    if (graph.links) __builtin_prefetch(graph.links + size_t(row) * LINKS);
}

void Walk::expand() {
    std::pop_heap(frontier.begin(), frontier.end(), is_further);
    const auto [score, row] = frontier.back();
    frontier.pop_back();
    // Equal rows lead only to more of them, which are of no use past the k-th place.
    if (score == last_expanded && nearest.size() == k && score >= nearest[0]) return;
    last_expanded = score;
    if (size_t(row) < graph.rows) meet(graph.edges + size_t(row) * DEGREE, DEGREE);
    if (graph.links) meet(graph.links + size_t(row) * LINKS, LINKS);
}

bool Walk::step(float limit, Step& found) {
    const size_t waiting = count - done;
    while (count - done < waiting + LOOKAHEAD && waiting < MAX_AT_ONCE && !is_cut_short() &&
           !frontier.empty() && frontier[0].score < bound) {
        expand();
    }
    if (count == done) return false;
    const size_t size = std::min(waiting ? waiting : (count - done + 1) / 2, MAX_AT_ONCE);
    isa.refine(target, records, &met[done], size, count - done - size, scores);
    const size_t near =
        isa.between(scores, &met[done], size, -HUGE_VALF, std::max(bound, limit), scores, rows);
    done += size;
    found = {scores, rows, 0};
    for (size_t i = 0; i < near; ++i) {
        const Scored row{scores[i], rows[i]};
        const bool is_allowed = !allowed || allowed[row.id];
        if (row.score < bound) {
            prefetch_edges(row.id);
            frontier.push_back(row);
            std::push_heap(frontier.begin(), frontier.end(), is_further);
            if (is_allowed) count_among_nearest(row.score);
        }
        scores[found.count] = row.score;
        rows[found.count] = row.id;
        found.count += is_allowed && row.score < limit ? 1 : 0;
    }
    return true;
}

}  // namespace knn
