// Sharing the parts of one call among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "isa.hpp"

namespace knn {

struct Machine {
    const Isa& isa;
    size_t threads;
};

// If set, a caller's own thread runs this now and then. It may throw, to end the call.
extern void (*check_for_interrupt)();

// Where a long call may be ended. It throws on the caller's thread, and then on its helpers.
void checkpoint();

// Call `work` on this thread, and on up to `helpers` others if they are free before it returns.
void work_together(size_t helpers, const std::function<void()>& work);

// Call job(first, last) on ranges that cover `count` items. A range holds at most `most` items,
// and a thread is used only for `least` or more.
template <class Job>
void parallel(size_t count, size_t least, size_t most, size_t threads, Job job) {
    threads = std::max<size_t>(1, std::min(threads, count / least));
    const size_t parts = threads * ((count + threads * most - 1) / (threads * most));
    std::atomic<size_t> next{0};
    const auto work = [&] {
        for (size_t part; (part = next++) < parts;) {
            if (part) checkpoint();
            job(count * part / parts, count * (part + 1) / parts);
        }
    };
    if (threads == 1) return work();
    work_together(threads - 1, work);
}

}  // namespace knn
