//! Cooperative matrices in CUDA C, for sm_75 and up: 16x16 blocks of f16, or from sm_80 of bf16, summed in f32.
//!
//! The lanes of a warp hold a block as the PTX manual lays out the fragments of `mma.m16n8k16`.
//! Blocks are loaded from workgroup memory, where sums are row-major.

use naga::{CooperativeData, CooperativeRole, Expression, Handle};

use super::{Body, Unit, names::list};

/// The 8x8 quarters at (row, column) = (0, 0), (8, 0), (0, 8) and (8, 8), however memory lies. So the
/// registers that one `mma` takes are neighbours, as the hardware needs them.
const FACTOR: &str = "typedef struct { u32 r[4]; } matrix_factor;";

/// The left eight columns, then the right eight.
const SUM: &str = "typedef struct { f32 r[8]; } matrix_sum;";

/// Each lane gives the address of one row of a quarter. `stride` is in bytes.
const LOAD: &str = r#"FUNCTION matrix_factor NAME(const void* start, u32 stride) {
    const u32 lane = threadIdx.x % 32u;
    const u32 address = (u32)__cvta_generic_to_shared(start) + ROW;
    matrix_factor m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4TRANSPOSE.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(m.r[0]), "=r"(m.r[1]), "=r"(m.r[2]), "=r"(m.r[3]) : "r"(address) : "memory");
    return m;
}"#;

const MULTIPLY_ADD: &str = r#"FUNCTION matrix_sum NAME(matrix_factor a, matrix_factor b, matrix_sum c) {
    #pragma unroll
    for (int h = 0; h < 2; h++) {
#if __CUDA_ARCH__ >= 800
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.TYPE.TYPE.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c.r[4 * h]), "+f"(c.r[4 * h + 1]), "+f"(c.r[4 * h + 2]), "+f"(c.r[4 * h + 3])
            : "r"(a.r[0]), "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "r"(b.r[2 * h]), "r"(b.r[2 * h + 1]));
#else
        #pragma unroll
        for (int k = 0; k < 2; k++) {
            asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.TYPE.TYPE.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+f"(c.r[4 * h]), "+f"(c.r[4 * h + 1]), "+f"(c.r[4 * h + 2]), "+f"(c.r[4 * h + 3])
                : "r"(a.r[2 * k]), "r"(a.r[2 * k + 1]), "r"(b.r[2 * h + k]));
        }
#endif
    }
    return c;
}"#;

/// Where the `i`th of a lane's sums lies.
const PLACE: &str =
    "(lane / 4u + i / 2u % 2u * 8u) * stride + i / 4u * 8u + lane % 4u * 2u + i % 2u";

const STORE: &str = "FUNCTION void NAME(matrix_sum c, f32* start, u32 stride) {
    const u32 lane = threadIdx.x % 32u;
    #pragma unroll
    for (u32 i = 0u; i < 8u; i++) {
        start[PLACE] = c.r[i];
    }
}";

const LOAD_SUM: &str = "FUNCTION matrix_sum NAME(const f32* start, u32 stride) {
    const u32 lane = threadIdx.x % 32u;
    matrix_sum c;
    #pragma unroll
    for (u32 i = 0u; i < 8u; i++) {
        c.r[i] = start[PLACE];
    }
    return c;
}";

impl Unit<'_> {
    pub(super) fn matrix_type(&mut self, role: CooperativeRole) -> String {
        let (name, definition) = match role {
            CooperativeRole::C => ("matrix_sum", SUM),
            _ => ("matrix_factor", FACTOR),
        };
        self.declare(name.into(), |_, _| definition.into())
    }

    fn matrix_function(&mut self, name: &str, definition: &str) -> String {
        self.matrix_type(CooperativeRole::A);
        self.matrix_type(CooperativeRole::C);
        self.declare(name.into(), |_, name| {
            definition.replace("NAME", name).replace("PLACE", PLACE)
        })
    }
}

impl Body<'_, '_> {
    pub(super) fn load_matrix(&mut self, role: CooperativeRole, data: CooperativeData) -> String {
        if role == CooperativeRole::C {
            let load = self.unit.matrix_function("load_sum", LOAD_SUM);
            let start = self.render(data.pointer).address();
            return format!("{load}({start}, {})", self.value(data.stride));
        }
        let (order, row) = match data.row_major {
            true => ("rows", "lane % 16u * stride + lane / 16u * 16u"),
            false => ("columns", "(lane % 8u + lane / 16u * 8u) * stride + lane / 8u % 2u * 16u"),
        };
        // A register holds two neighbours along k.
        let transpose = if data.row_major == (role == CooperativeRole::A) { "" } else { ".trans" };
        let definition = LOAD.replace("ROW", row).replace("TRANSPOSE", transpose);
        let load = self.unit.matrix_function(&format!("load_{role:?}_by_{order}"), &definition);
        let unit = self.target_type(data.pointer).size(self.unit.module.to_ctx());
        let start = self.render(data.pointer).address();
        let stride = self.value(data.stride);
        format!("{load}({start}, {stride} * {unit}u)")
    }

    pub(super) fn multiply_matrices(&mut self, operands: [Handle<Expression>; 3]) -> String {
        let factors = if self.unit.shader.has_bf16_matrices { "bf16" } else { "f16" };
        let definition = MULTIPLY_ADD.replace("TYPE", factors);
        let multiply = self.unit.matrix_function("matrix_multiply_add", &definition);
        format!("{multiply}({})", list(&operands.map(|operand| self.value(operand))))
    }

    pub(super) fn store_matrix(&mut self, sum: Handle<Expression>, data: CooperativeData) {
        let store = self.unit.matrix_function("store_matrix", STORE);
        let start = self.render(data.pointer).address();
        let arguments = list(&[self.value(sum), start, self.value(data.stride)]);
        self.line(format_args!("{store}({arguments});"));
    }
}
