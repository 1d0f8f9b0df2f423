//! LSTM and GRU.

use crate::{Device, Error, Parameters, Result, Tensor, Visitor, parameters};

/// The options of [`Lstm`] and [`Gru`]. By default there is one layer, which reads forwards.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RecurrentOptions {
    layers: usize,
    directions: usize,
}

impl Default for RecurrentOptions {
    fn default() -> Self {
        Self { layers: 1, directions: 1 }
    }
}

impl RecurrentOptions {
    /// Each layer after the first reads the outputs of the one before.
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Each layer also reads backwards, and joins both directions' outputs.
    pub fn bidirectional(self) -> Self {
        Self { directions: 2, ..self }
    }
}

/// Those of one direction of one layer. The gates lie one below the other, in PyTorch's order.
#[derive(Clone, Debug)]
pub struct RecurrentWeights {
    /// `[gates * hidden, inputs]`.
    pub weight_ih: Tensor,
    /// `[gates * hidden, hidden]`.
    pub weight_hh: Tensor,
    /// `[gates * hidden]`.
    pub bias_ih: Tensor,
    /// `[gates * hidden]`.
    pub bias_hh: Tensor,
}

/// Defines a stack of layers, whose tensors have PyTorch's names.
macro_rules! recurrent {
    ($(#[$doc:meta])* $Layer:ident, $gates:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Layer {
            /// For each layer, the forward direction, and then any backward one.
            pub layers: Vec<Vec<RecurrentWeights>>,
        }

        impl $Layer {
            /// With random values.
            pub fn new(inputs: usize, hidden: usize, options: RecurrentOptions, seed: u64, device: &Device) -> Result<Self> {
                Ok(Self { layers: initial_layers($gates, inputs, hidden, options, seed, device)? })
            }
        }

        impl Parameters for $Layer {
            fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
                Ok(Self { layers: rebuild_layers(&self.layers, visitor)? })
            }
        }
    };
}

recurrent! {
    /// Long short-term memory, as PyTorch's with `batch_first`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let lstm = nn::Lstm::new(3, 8, nn::RecurrentOptions::default().layers(2), 0, &device)?;
    /// let x = Tensor::ones(&[4, 5, 3], DType::F32, &device)?;
    /// let (outputs, state) = lstm.forward(&x, None)?;
    /// assert_eq!((outputs.shape(), state.cell.shape()), (&[4, 5, 8][..], &[2, 4, 8][..]));
    /// let (more, _) = lstm.forward(&x, Some(&state))?;
    /// # Ok::<(), Error>(())
    /// ```
    Lstm, 4
}

recurrent! {
    /// Gated recurrent units, as PyTorch's with `batch_first`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let gru = nn::Gru::new(3, 8, nn::RecurrentOptions::default().bidirectional(), 0, &device)?;
    /// let (outputs, _) = gru.forward(&Tensor::ones(&[4, 5, 3], DType::F32, &device)?, None)?;
    /// assert_eq!(outputs.shape(), [4, 5, 16]);
    /// # Ok::<(), Error>(())
    /// ```
    Gru, 3
}

/// What an [`Lstm`] remembers. Each is `[layers * directions, batch, hidden]`.
#[derive(Clone, Debug)]
pub struct LstmState {
    /// The last outputs.
    pub hidden: Tensor,
    /// The memory cells.
    pub cell: Tensor,
}

parameters!(LstmState { hidden, cell });

impl Lstm {
    /// Reads `[batch, steps, inputs]`, from a state or from zeros. Returns the last layer's outputs, as
    /// `[batch, steps, directions * hidden]`, and the new state.
    pub fn forward(&self, x: &Tensor, state: Option<&LstmState>) -> Result<(Tensor, LstmState)> {
        let state = state.map(|state| [&state.hidden, &state.cell]);
        let (outputs, [hidden, cell]) =
            run("lstm", &self.layers, x, state, |from_input, from_hidden, [_, cell]| {
                let gates = from_input.try_add(from_hidden)?.eval()?.split(4, 1)?;
                let [input, forget, candidate, output] = [0, 1, 2, 3].map(|gate| &gates[gate]);
                let cell = (forget.sigmoid().try_mul(cell)? + input.sigmoid() * candidate.tanh())
                    .eval()?;
                Ok([output.sigmoid() * cell.tanh(), cell])
            })?;
        Ok((outputs, LstmState { hidden, cell }))
    }
}

impl Gru {
    /// As [`Lstm::forward`]. The state is `[layers * directions, batch, hidden]`.
    pub fn forward(&self, x: &Tensor, state: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        let state = state.map(|hidden| [hidden]);
        let (outputs, [hidden]) =
            run("gru", &self.layers, x, state, |from_input, from_hidden, [hidden]| {
                let new = from_input.split(3, 1)?;
                let old = from_hidden.split(3, 1)?;
                let reset = new[0].try_add(&old[0])?.sigmoid();
                let update = (&new[1] + &old[1]).sigmoid();
                let candidate = (reset * &old[2] + &new[2]).tanh();
                Ok([hidden.try_sub(&candidate)? * update + candidate])
            })?;
        Ok((outputs, hidden))
    }
}

/// `cell` gets a step's projected input, its projected hidden values, and the state, whose first tensor is
/// the output. It works in the wide dtype.
fn run<const N: usize>(
    op: &'static str,
    layers: &[Vec<RecurrentWeights>],
    x: &Tensor,
    state: Option<[&Tensor; N]>,
    cell: impl Fn(&Tensor, &Tensor, &[Tensor; N]) -> Result<[Tensor; N]>,
) -> Result<(Tensor, [Tensor; N])> {
    x.check_float(op)?;
    let Some(first) = layers.iter().flatten().next() else {
        return Err(Error::argument(op, "it has no layers; give it at least one"));
    };
    let (&[batch, steps @ (1..), _], &[_, hidden]) = (x.shape(), first.weight_hh.shape()) else {
        let reason = "the input must be [batch, steps, inputs], with at least one step, and the weights matrices";
        return Err(Error::shapes(op, x.shape(), first.weight_hh.shape(), reason));
    };
    let shape = [layers.iter().flatten().count(), batch, hidden];
    let zeros = Tensor::zeros(&shape, x.dtype(), x.device())?;
    let initial = state.unwrap_or([&zeros; N]);
    for part in initial {
        x.check_compatible(op, part)?;
        if part.shape() != shape {
            return Err(Error::shapes(
                op,
                part.shape(),
                &shape,
                "a state must be [layers * directions, batch, hidden]",
            ));
        }
    }

    let mut x = x.clone();
    let mut finals: Vec<[Tensor; N]> = Vec::new();
    for layer in layers {
        let mut directions = Vec::new();
        for (direction, weights) in layer.iter().enumerate() {
            let inputs = x.linear(&weights.weight_ih, Some(&weights.bias_ih))?.eval()?;
            let mut state =
                each(initial, |part| Ok(part.index_axis(0, finals.len() as isize)?.widened()))?;
            let mut outputs = Vec::new();
            for number in 0..steps {
                let step = if direction == 0 { number } else { steps - 1 - number };
                let from_hidden =
                    state[0].cast(x.dtype()).linear(&weights.weight_hh, Some(&weights.bias_hh))?;
                let new = cell(
                    &inputs.index_axis(1, step as isize)?.widened(),
                    &from_hidden.widened(),
                    &state,
                )?;
                state = each(new.each_ref(), Tensor::eval)?;
                outputs.push(state[0].cast(x.dtype()));
            }
            if direction > 0 {
                outputs.reverse();
            }
            directions.push(Tensor::stack(&outputs, 1)?);
            finals.push(state);
        }
        x = match &directions[..] {
            [only] => only.clone(),
            both => Tensor::concatenate(both, 2)?,
        };
    }
    let stacked = |part: usize| {
        Tensor::stack(&Vec::from_iter(finals.iter().map(|state| state[part].cast(x.dtype()))), 0)
    };
    let state = each(std::array::from_fn(|part| part), stacked)?;
    Ok((x, state))
}

/// `array::try_map`, which is not stable.
fn each<T, const N: usize>(
    items: [T; N],
    make: impl FnMut(T) -> Result<Tensor>,
) -> Result<[Tensor; N]> {
    let made = items.into_iter().map(make).collect::<Result<Vec<_>>>()?;
    Ok(made.try_into().expect("there are as many as before"))
}

/// All values are within `1 / sqrt(hidden)` of zero.
fn initial_layers(
    gates: usize,
    inputs: usize,
    hidden: usize,
    options: RecurrentOptions,
    mut seed: u64,
    device: &Device,
) -> Result<Vec<Vec<RecurrentWeights>>> {
    if options.layers == 0 || hidden == 0 {
        let reason = format!(
            "got {} layers of {hidden} hidden features; give at least one of each",
            options.layers
        );
        return Err(Error::argument("new", reason));
    }
    let mut draw = |shape: &[usize]| {
        // Far from the small seeds of other layers.
        seed = seed.wrapping_add(1 << 40);
        ((Tensor::uniform(shape, seed, device)? * 2 - 1) / (hidden as f64).sqrt()).eval()
    };
    let rows = hidden.saturating_mul(gates);
    let mut weights = |layer: usize| {
        let columns = if layer == 0 { inputs } else { hidden.saturating_mul(options.directions) };
        Ok(RecurrentWeights {
            weight_ih: draw(&[rows, columns])?,
            weight_hh: draw(&[rows, hidden])?,
            bias_ih: draw(&[rows])?,
            bias_hh: draw(&[rows])?,
        })
    };
    (0..options.layers)
        .map(|layer| (0..options.directions).map(|_| weights(layer)).collect())
        .collect()
}

fn rebuild_layers(
    layers: &[Vec<RecurrentWeights>],
    visitor: &mut Visitor<'_>,
) -> Result<Vec<Vec<RecurrentWeights>>> {
    let mut rebuild = |layer: usize, direction: usize, weights: &RecurrentWeights| {
        let suffix = if direction == 0 { "" } else { "_reverse" };
        let mut field =
            |name: &str, x: &Tensor| visitor.field(format_args!("{name}_l{layer}{suffix}"), x);
        Ok(RecurrentWeights {
            weight_ih: field("weight_ih", &weights.weight_ih)?,
            weight_hh: field("weight_hh", &weights.weight_hh)?,
            bias_ih: field("bias_ih", &weights.bias_ih)?,
            bias_hh: field("bias_hh", &weights.bias_hh)?,
        })
    };
    let each_direction = |(layer, directions): (usize, &Vec<RecurrentWeights>)| {
        directions
            .iter()
            .enumerate()
            .map(|(direction, weights)| rebuild(layer, direction, weights))
            .collect()
    };
    layers.iter().enumerate().map(each_direction).collect()
}
