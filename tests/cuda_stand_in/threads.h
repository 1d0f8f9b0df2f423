// Runs a block's threads in turn, as fibers.
#pragma once

#include "launch.h"

// What one lane gives a warp-wide instruction.
struct Lane { const char* text; void* const* operands; };

void run_block(Launch& launch, void (*thread)(), bool has_barriers);
void barrier();
void warp_instruction(const char* text, void* const* operands);

const unsigned long long* warp_exchange(const char* intrinsic, unsigned mask, unsigned long long value);

// In ptx.cpp.
void emulate(const Launch& launch, const Lane* lanes);
