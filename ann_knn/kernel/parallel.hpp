// Threads that live for one call. With no pool there is nothing for a fork to break.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "isa.hpp"

namespace knn {

struct Machine {
    const Isa& isa;
    size_t threads;
};

// Call job(first, last) on ranges that cover `count` items. A range holds at most `most` items,
// and a thread is started only for `least` or more.
template <class Job>
void parallel(size_t count, size_t least, size_t most, size_t threads, Job job) {
    threads = std::max<size_t>(1, std::min(threads, count / least));
    const size_t parts = threads * ((count + threads * most - 1) / (threads * most));
    std::atomic<size_t> next{0};
    const auto work = [&] {
        for (size_t part; (part = next++) < parts;) {
            job(count * part / parts, count * (part + 1) / parts);
        }
    };
    std::vector<std::future<void>> helpers;  // they carry exceptions back, and wait when destroyed
    for (size_t i = 1; i < threads; ++i) {
        helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
    }
    work();
    for (auto& helper : helpers) helper.get();
}

}  // namespace knn
