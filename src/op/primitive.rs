//! The table of elementwise primitives.

/// What a primitive asks of a device.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    /// A few instructions.
    Simple,
    /// Dozens of instructions.
    Long,
    /// Dozens of instructions, and in f64 only where there is a C library.
    Transcendental,
}

macro_rules! primitives {
    ($($(#[$doc:meta])* $Variant:ident: $name:literal, $Class:ident;)*) => {
        /// An elementwise operation that every back end implements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Primitive {
            $($(#[$doc])* $Variant,)*
        }

        impl Primitive {
            /// Its name in logs, and the stem of its WGSL functions.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$Variant => $name,)*
                }
            }

            pub fn class(self) -> Class {
                match self {
                    $(Self::$Variant => Class::$Class,)*
                }
            }
        }
    };
}

primitives! {
    Neg: "neg", Simple;
    Abs: "abs", Simple;
    Sqrt: "sqrt", Simple;
    Exp: "exp", Transcendental;
    Log: "log", Transcendental;
    /// This and the next are exact at the powers of their base, which a scaled `Log` is not.
    Log2: "log2", Transcendental;
    Log10: "log10", Transcendental;
    Sin: "sin", Transcendental;
    Cos: "cos", Transcendental;
    Tanh: "tanh", Transcendental;
    Tan: "tan", Transcendental;
    Log1p: "log1p", Transcendental;
    Expm1: "expm1", Transcendental;
    Erf: "erf", Transcendental;
    Floor: "floor", Simple;
    Ceil: "ceil", Simple;
    Round: "round", Simple;
    Add: "add", Simple;
    Sub: "sub", Simple;
    Mul: "mul", Simple;
    Div: "div", Simple;
    Copysign: "copysign", Simple;
    Pow: "pow", Transcendental;
    Atan2: "atan2", Transcendental;
    /// C's remainder of floats, which has the dividend's sign.
    Fmod: "fmod", Transcendental;
    /// Of integers. A divisor of 0 gives 0.
    FloorDivide: "floor_divide", Long;
    BitwiseAnd: "bitwise_and", Simple;
    BitwiseOr: "bitwise_or", Simple;
    BitwiseXor: "bitwise_xor", Simple;
    /// A count that is negative, or the width or more, shifts every bit out.
    LeftShift: "left_shift", Simple;
    RightShift: "right_shift", Simple;
    Minimum: "minimum", Simple;
    Maximum: "maximum", Simple;
    Equal: "equal", Simple;
    Less: "less", Simple;
    LessEqual: "less_equal", Simple;
    /// Of a condition, the value if it holds, and the value if not.
    Select: "select", Simple;
    Cast: "cast", Simple;
    /// Of a u32 position and a 32-bit value: an i64 that orders by the value, with NaN first, and
    /// then by the position, which is its low word.
    Rank: "rank", Simple;
    /// Of an axis's size and an i64 index, which may count from the end: a u32 that counts from the
    /// start, or `u32::MAX` if the index is out of range.
    Position: "position", Simple;
    /// The first word of Threefry-2x32, of a counter and the two words of a key.
    RandomLow: "random_low", Long;
    /// The second word of the same.
    RandomHigh: "random_high", Long;
}
