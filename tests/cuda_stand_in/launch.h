// What the driver hands to a kernel. The build puts it at the head of kernel_prelude.h.

struct Dim { unsigned x, y, z; };
struct Launch {
    Dim grid, block, block_index, thread_index;
    void** parameters;
    void (*barrier)();
    // Runs a PTX instruction that all lanes of a warp take part in. The operands are its %0, %1, ..
    void (*warp_instruction)(const char* text, void* const* operands);
    // Waits for the lanes of a mask to come to the same intrinsic, and gives the value of each.
    const unsigned long long* (*warp_exchange)(const char* intrinsic, unsigned mask, unsigned long long value);
    void (*require_range)(const void* start, unsigned long bytes);
    void (*count_access)(const void* at, unsigned long bytes, bool is_store);
    // See STAND_IN_BROKEN.
    struct { bool narrow, subnormal, widen, ballot; } broken;
    // The kernel fills these in.
    char *shared_start, *shared_end;
};
