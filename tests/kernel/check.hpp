// What the kernel's checks share.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>

#include "sign_lists.hpp"

using namespace knn;
using std::vector;

inline std::mt19937 rng(0);
inline size_t checks = 0;

inline void expect(bool holds, const Isa& isa, const char* what) {
    ++checks;
    if (holds) return;
    std::printf("FAILED on %s: %s\n", isa.name, what);
    std::exit(1);
}

inline float gauss() { return std::normal_distribution<float>()(rng); }

struct Recorded {
    vector<int8_t> bytes;
    Records records;

    Recorded(size_t count, size_t stride)
        : bytes(count * (stride + sizeof(Records::Footer))), records{bytes.data(), count, stride} {}

    Recorded(const Isa& isa, const vector<float>& points, size_t stride)
        : Recorded(points.size() / stride, stride) {
        record_points({isa, 1}, points.data(), records.count, stride, bytes.data());
    }

    int8_t* code(size_t record) { return &bytes[record * bytes.size() / records.count]; }

    double at(size_t record, size_t i) {
        float step;
        std::memcpy(&step, code(record) + records.stride, sizeof step);
        return double(step) * code(record)[i];
    }
};

void check_graph(const Isa& isa);
