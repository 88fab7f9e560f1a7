#include "isa.hpp"

#include <array>

#ifdef KNN_X86
#include <cpuid.h>
#endif

namespace knn {
namespace {

using Choices = std::array<const Isa*, 4>;

#ifdef KNN_X86
bool all(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

Choices detect() {
    unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !all(c, bit_OSXSAVE | bit_FMA | bit_POPCNT)) {
        return {&portable};
    }
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // the registers that the system preserves
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !all(b, bit_AVX2) || !all(saved, 0x06)) {
        return {&portable};
    }
    const bool wide = all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
                      all(c, bit_AVX512VNNI) && all(saved, 0xe6);
    return wide ? Choices{&avx512, &avx2, &portable} : Choices{&avx2, &portable};
}
#elif defined(KNN_ARM)
Choices detect() { return {&neon, &portable}; }
#else
Choices detect() { return {&portable}; }
#endif

}  // namespace

const Isa* const* supported() {
    static const Choices choices = detect();
    return choices.data();
}

void Matrix::prefetch(size_t row) const {
    const size_t bytes = columns * (type == Type::u8 ? 1 : type == Type::f32 ? 4 : 8);
    const char* start = static_cast<const char*>(data) + row * bytes;
    for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(start + at);
}

Blocks Blocks::slice(size_t first, size_t size) const {
    return {codes + first * groups * BLOCK * GROUP, terms + first, starts + first * BLOCK, size,
            groups};
}

SignBlocks SignBlocks::slice(size_t first, size_t size) const {
    return {bits + first * stride / 8 * SIGN_BLOCK, terms + first, rows + first * SIGN_BLOCK, size,
            stride};
}

}  // namespace knn
