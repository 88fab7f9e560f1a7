// Helper threads are kept between calls. Starting one takes as long as a dozen queries.
#include "parallel.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace knn {
namespace {

constexpr std::chrono::microseconds WAKEFUL{200};  // before a thread that waits goes to sleep
constexpr std::chrono::milliseconds BETWEEN_CHECKS{100};

template <class Condition>
void wait_briefly(Condition holds) {
    const auto end = std::chrono::steady_clock::now() + WAKEFUL;
    while (!holds() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

struct Task {
    const std::function<void()>& work;
    std::atomic<size_t> helping{0};
    std::exception_ptr error{};
    std::atomic<bool> is_cancelled{false};
};

struct Cancelled {};

thread_local const Task* helped = nullptr;  // by this thread

class Pool {
  public:
    void offer(Task& task, size_t helpers) {
        const std::lock_guard lock(mutex);
        try {
            for (; threads < helpers; ++threads) std::thread(&Pool::serve, this).detach();
        } catch (const std::system_error&) {  // the threads that exist will do
        }
        offers.insert(offers.end(), helpers, &task);
        waiting = offers.size();
        for (size_t i = 0; i < helpers; ++i) offered.notify_one();
    }

    // Take back what no helper took up, and wait for those that did.
    void withdraw(Task& task) {
        std::unique_lock lock(mutex);
        offers.erase(std::remove(offers.begin(), offers.end(), &task), offers.end());
        waiting = offers.size();
        lock.unlock();
        wait_briefly([&] { return task.helping == 0; });
        lock.lock();
        finished.wait(lock, [&] { return task.helping == 0; });
    }

  private:
    void serve() {
        for (;;) {
            wait_briefly([this] { return waiting > 0; });
            std::unique_lock lock(mutex);
            offered.wait(lock, [this] { return !offers.empty(); });
            Task& task = *offers.front();
            offers.pop_front();
            waiting = offers.size();
            ++task.helping;
            lock.unlock();
            std::exception_ptr error;
            helped = &task;
            try {
                task.work();
            } catch (...) {
                error = std::current_exception();
            }
            lock.lock();
            if (error) task.error = error;
            --task.helping;
            finished.notify_all();
        }
    }

    std::mutex mutex;
    std::condition_variable offered, finished;
    std::deque<Task*> offers;
    std::atomic<size_t> waiting{0};  // their number, which can be read without the lock
    size_t threads = 0;
};

// It is never destroyed, as its threads live on. A forked child has none of them, and gets another.
Pool* pool = [] {
#ifndef _WIN32
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
    return new Pool;
}();

}  // namespace

void (*check_for_interrupt)() = nullptr;

void checkpoint() {
    if (helped) {
        if (helped->is_cancelled) throw Cancelled{};
        return;
    }
    thread_local std::chrono::steady_clock::time_point next_check;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_check || !check_for_interrupt) return;
    next_check = now + BETWEEN_CHECKS;
    check_for_interrupt();
}

void work_together(size_t helpers, const std::function<void()>& work) {
    Task task{work};
    pool->offer(task, helpers);
    try {
        work();
    } catch (...) {
        task.is_cancelled = true;
        pool->withdraw(task);
        throw;
    }
    pool->withdraw(task);
    if (task.error) std::rethrow_exception(task.error);
}

}  // namespace knn
