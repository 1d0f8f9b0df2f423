// `ldmatrix` and `mma`, lane by lane, by the fragment layouts in NVIDIA's PTX manual.
// There a lane's group is its number / 4, and its place in the group is its number % 4.

#include "stand_in.h"
#include "threads.h"

#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {

struct Instruction {
    std::string name;
    // The number of each %N, in the order of the text.
    std::vector<int> operands;
};

const Instruction& parse(const char* text) {
    // Kernels stay loaded, so an address always holds the same text.
    static auto& known = *new std::map<const char*, Instruction>;
    auto [entry, is_new] = known.try_emplace(text);
    if (is_new) {
        entry->second.name.assign(text, strcspn(text, " "));
        for (const char* at = text; (at = strchr(at, '%')); at++) entry->second.operands.push_back(atoi(at + 1));
    }
    return entry->second;
}

struct Registers {
    const Instruction& instruction;
    const Lane* lanes;
    template <class T> T& at(int lane, int position) const { return *static_cast<T*>(lanes[lane].operands[instruction.operands[position]]); }
};

// Lanes 8i to 8i + 7 give the rows of matrix i. A lane gets two neighbours from the row of its group.
void load_matrices(const Launch& launch, const Registers& registers, bool is_transposed) {
    require(registers.instruction.operands.size() == 5, "ldmatrix.x4 takes four registers and an address");
    uint16_t rows[32][8];
    for (int lane = 0; lane < 32; lane++) {
        const char* row = launch.shared_start + registers.at<uint32_t>(lane, 4);
        require(uintptr_t(row) % 16 == 0 && row + 16 <= launch.shared_end, "a row of ldmatrix is misaligned, or not in shared memory");
        memcpy(rows[lane], row, 16);
    }
    for (int lane = 0; lane < 32; lane++) {
        for (int matrix = 0; matrix < 4; matrix++) {
            auto element = [&](int row, int column) -> uint32_t { return is_transposed ? rows[8 * matrix + column][row] : rows[8 * matrix + row][column]; };
            registers.at<uint32_t>(lane, matrix) = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
        }
    }
}

float widen(uint16_t bits, bool is_bf16) {
    static const std::vector<float>& halves = *[] {
        auto* all = new std::vector<float>(65536);
        for (unsigned each = 0; each < 65536; each++) {
            _Float16 half;
            memcpy(&half, &each, 2);
            (*all)[each] = half;
        }
        return all;
    }();
    const uint32_t word = uint32_t(bits) << 16;
    float value;
    memcpy(&value, &word, 4);
    return is_bf16 ? value : halves[bits];
}

// The operands are d0..d3, a0..a7 in four registers, b0..b3 in two, and c0..c3. With a depth of 8, a and b have half as many.
void multiply_add(const Registers& registers, bool is_bf16, int depth) {
    const int first_b = 4 + depth / 4, first_c = first_b + depth / 8;
    require(int(registers.instruction.operands.size()) == first_c + 4, "mma has the wrong number of registers");
    float a[16][16], b[16][8];
    for (int lane = 0; lane < 32; lane++) {
        const int group = lane / 4, place = lane % 4;
        auto element = [&](int first, int i) { return widen(registers.at<uint32_t>(lane, first + i / 2) >> (i % 2 * 16), is_bf16); };
        for (int i = 0; i < depth / 2; i++) a[group + (i % 4 >= 2 ? 8 : 0)][place * 2 + i % 2 + (i >= 4 ? 8 : 0)] = element(4, i);
        for (int i = 0; i < depth / 4; i++) b[place * 2 + i % 2 + (i >= 2 ? 8 : 0)][group] = element(first_b, i);
    }
    static const int missing = is_broken("mma");
    for (int lane = 0; lane < 32; lane++) {
        for (int i = 0; i < 4; i++) {
            const int row = lane / 4 + (i >= 2 ? 8 : 0), column = lane % 4 * 2 + i % 2;
            float sum = registers.at<float>(lane, first_c + i);
            for (int k = 0; k < depth - missing; k++) sum += a[row][k] * b[k][column];
            registers.at<float>(lane, i) = sum;
        }
    }
}

}  // namespace

void emulate(const Launch& launch, const Lane* lanes) {
    for (int lane = 1; lane < 32; lane++) require(lanes[lane].text == lanes[0].text, "a warp's lanes are at different instructions");
    static const long card = setting("STAND_IN_CARD", 86);
    const Registers registers{parse(lanes[0].text), lanes};
    const std::string& name = registers.instruction.name;
    require(card >= (name.find("k16") == name.npos ? 75 : 80), "this card has no such matrix instruction");
    if (name == "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32") return multiply_add(registers, false, 8);
    if (name == "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32") return multiply_add(registers, false, 16);
    if (name == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32") return multiply_add(registers, true, 16);
    if (name == "ldmatrix.sync.aligned.m8n8.x4.shared.b16") return load_matrices(launch, registers, false);
    require(name == "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16", "an unexpected PTX instruction");
    load_matrices(launch, registers, true);
}
