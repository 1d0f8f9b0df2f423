//! Recurrent layers.

use super::{
    activations::{elu, hard_sigmoid, softsign},
    common::*,
    gather::reversed_sequences,
};

pub(super) const OPERATORS: &[Operator] = &[
    operator("RNN", 3..=6, |node| layer(node, Cell::Plain, &["Tanh"])).outputs(2),
    operator("GRU", 3..=6, |node| {
        let resets_product = node.flag("linear_before_reset", false);
        layer(node, Cell::Gru { resets_product }, &["Sigmoid", "Tanh"])
    })
    .outputs(2),
    operator("LSTM", 3..=8, |node| {
        let couples_gates = node.flag("input_forget", false);
        layer(node, Cell::Lstm { couples_gates }, &["Sigmoid", "Tanh", "Tanh"])
    })
    .outputs(3),
];

#[derive(Clone, Copy)]
enum Cell {
    Plain,
    Gru { resets_product: bool },
    Lstm { couples_gates: bool },
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The hidden state, and in an LSTM the cell's.
    fn states(self) -> usize {
        if matches!(self, Self::Lstm { .. }) { 2 } else { 1 }
    }
}

type Activation = Box<dyn Fn(&Tensor) -> Tensor + Send + Sync>;

/// Those that have an alpha or a beta take the next of each list.
fn activations(
    node: &mut Attributes<'_>,
    defaults: &[&str],
    directions: usize,
) -> Option<Vec<Activation>> {
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| node.floats(name).unwrap_or_default().into_iter());
    let names = node
        .texts("activations")
        .map_or(defaults.repeat(directions), |names| names.iter().map(|name| &**name).collect());
    if names.len() < defaults.len() * directions {
        return node.refuse("with too few `activations`");
    }
    let activation = |name: &str| -> Option<Activation> {
        let mut alpha = |default| alphas.next().unwrap_or(default);
        let mut beta = |default| betas.next().unwrap_or(default);
        let with = |function: fn(&Tensor, f64, f64) -> Tensor, alpha, beta| {
            Box::new(move |x: &Tensor| function(x, alpha, beta))
        };
        Some(match &*name.to_ascii_lowercase() {
            "relu" => Box::new(Tensor::relu),
            "tanh" => Box::new(Tensor::tanh),
            "sigmoid" => Box::new(Tensor::sigmoid),
            "softsign" => Box::new(softsign),
            "softplus" => Box::new(Tensor::softplus),
            "affine" => with(|x, alpha, beta| x * alpha + beta, alpha(1.0), beta(0.0)),
            "scaledtanh" => with(|x, alpha, beta| (x * beta).tanh() * alpha, alpha(1.0), beta(1.0)),
            "hardsigmoid" => with(hard_sigmoid, alpha(0.2), beta(0.5)),
            "leakyrelu" => with(|x, alpha, _| x.leaky_relu(alpha), alpha(0.01), 0.0),
            "thresholdedrelu" => with(|x, alpha, _| x.greater(alpha).select(x, 0), alpha(1.0), 0.0),
            "elu" => with(|x, alpha, _| elu(x, alpha), alpha(1.0), 0.0),
            _ => return node.refuse(format!("with the activation {name}")),
        })
    };
    names.into_iter().map(activation).collect()
}

/// One direction of a layer, with its weights.
struct Pass<'a> {
    cell: Cell,
    activations: &'a [Activation],
    clip: Option<f64>,
    weight: Tensor,
    bias: Option<Tensor>,
    peepholes: Option<Vec<Tensor>>,
}

impl Pass<'_> {
    fn activate(&self, which: usize, x: Tensor) -> Tensor {
        self.activations[which](&self.clip.map_or(x.clone(), |clip| x.clamp(-clip, clip)))
    }

    /// The hidden state's share of some gates.
    fn product(&self, hidden: &Tensor, gates: std::ops::Range<usize>) -> Result<Tensor> {
        let rows = gates.start * hidden.shape()[1]..gates.end * hidden.shape()[1];
        let bias = self.bias.as_ref().map(|bias| bias.slice(0, rows.clone())).transpose()?;
        hidden.linear(&self.weight.slice(0, rows)?, bias.as_ref())
    }

    /// `from_input` is the input's share of every gate.
    fn step(&self, from_input: Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let hidden = &states[0];
        let size = hidden.shape()[1];
        match self.cell {
            Cell::Plain => Ok(vec![self.activate(0, self.product(hidden, 0..1)? + from_input)]),
            Cell::Gru { resets_product } => {
                let gates = self
                    .activate(0, self.product(hidden, 0..2)? + from_input.slice(1, ..2 * size)?)
                    .eval()?;
                let (update, reset) = (gates.slice(1, ..size)?, gates.slice(1, size..)?);
                let share = if resets_product {
                    self.product(hidden, 2..3)? * reset
                } else {
                    self.product(&(hidden * reset), 2..3)?
                };
                let candidate = self.activate(1, share + from_input.slice(1, 2 * size..)?);
                Ok(vec![(1f64 - &update) * candidate + update * hidden])
            }
            Cell::Lstm { couples_gates } => {
                // The gates of the input, the output and forgetting, and then the candidate.
                let sums = (self.product(hidden, 0..4)? + from_input).eval()?.split(4, 1)?;
                let gate = |which: usize, cell: &Tensor| match &self.peepholes {
                    Some(peepholes) => self.activate(0, cell * &peepholes[which] + &sums[which]),
                    None => self.activate(0, sums[which].clone()),
                };
                let input = gate(0, &states[1]);
                let kept = if couples_gates { 1f64 - &input } else { gate(2, &states[1]) };
                let cell = kept * &states[1] + input * self.activate(1, sums[3].clone());
                Ok(vec![gate(1, &cell) * self.activations[2](&cell), cell])
            }
        }
    }

    /// Returns the hidden state of each step. Past its sequence's length that is zero, and the states stay.
    fn run(
        &self,
        from_inputs: &Tensor,
        lengths: Option<&Tensor>,
        states: &mut Vec<Tensor>,
    ) -> Result<Tensor> {
        let shape = [&from_inputs.shape()[..1], states[0].shape()].concat();
        let mut outputs = Tensor::zeros(&shape, from_inputs.dtype(), from_inputs.device())?;
        for step in 0..if outputs.is_empty() { 0 } else { shape[0] } {
            let mut next = self.step(from_inputs.at(&[step as isize])?, states)?;
            let is_running =
                lengths.map(|lengths| lengths.greater(step as i64).expand_dims(1)).transpose()?;
            if let Some(is_running) = &is_running {
                next = next
                    .iter()
                    .zip(&*states)
                    .map(|(new, old)| is_running.select(new, old))
                    .collect();
            }
            *states = next.iter().map(Tensor::eval).collect::<Result<_>>()?;
            outputs.assign(
                &[step, 0, 0],
                &is_running.map_or(states[0].clone(), |own| own.select(&states[0], 0)),
            )?;
        }
        Ok(outputs)
    }
}

fn layer(node: &mut Attributes<'_>, cell: Cell, default_activations: &[&str]) -> Built {
    let backwards = node.choice::<&[bool]>(
        "direction",
        &[("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    );
    let (declared_size, clip) = (node.count("hidden_size"), node.optional_float("clip"));
    let batch_axis = if node.flag("layout", false) { 0 } else { 1 };
    let (activations, each) =
        (activations(node, default_activations, backwards.len())?, default_activations.len());

    many(move |call| {
        let given = call.floats(0)?;
        let x = widened(&given).swapaxes(1, batch_axis)?;
        let ([_, batch, inputs], directions) = (sizes_of(&x)?, backwards.len());
        let size = declared_size.map_or_else(|| size_along(call.peek(2)?, -1), Ok)?;
        let rows = cell.gates() * size;
        let operand = |position, role, shape: &[usize]| {
            let operand = call.floats(position)?.cast(x.dtype());
            check_shape(&operand, role, shape).map(|()| operand)
        };
        let optional = |position, role, shape: &[usize]| {
            call.has(position).then(|| operand(position, role, shape)).transpose()
        };
        let (of_input, of_hidden) = (
            operand(1, "W", &[directions, rows, inputs])?,
            operand(2, "R", &[directions, rows, size])?,
        );
        let (biases, peepholes) = (
            optional(3, "B", &[directions, 2 * rows])?,
            optional(7, "P", &[directions, 3 * size])?,
        );
        let lengths = call.optional(4, Call::indices)?;
        if let Some(lengths) = &lengths {
            check_shape(lengths, "the lengths", &[batch])?;
        }
        let state_shape =
            if batch_axis == 0 { [batch, directions, size] } else { [directions, batch, size] };
        let initial = |state: usize| {
            let given = optional(5 + state, "an initial state", &state_shape)?;
            given
                .map_or_else(|| Tensor::zeros(&state_shape, x.dtype(), x.device()), Ok)?
                .swapaxes(1, batch_axis)
        };

        let mut results = vec![Vec::new(); 1 + cell.states()];
        for (direction, &is_backwards) in backwards.iter().enumerate() {
            let own = |x: &Tensor| x.at(&[direction as isize]);
            let in_order = |x: Tensor| match (is_backwards, &lengths) {
                (false, _) => Ok(x),
                (true, None) => x.flip(&[0]),
                (true, Some(lengths)) => reversed_sequences(&x, lengths),
            };
            let biases =
                biases.as_ref().map(|both| own(both)?.split(2, 0)).transpose()?.unwrap_or_default();
            let pass = Pass {
                cell,
                activations: &activations[direction * each..],
                clip,
                weight: own(&of_hidden)?,
                bias: biases.get(1).cloned(),
                peepholes: peepholes.as_ref().map(|all| own(all)?.split(3, 0)).transpose()?,
            };
            let from_inputs =
                in_order(x.clone())?.linear(&own(&of_input)?, biases.first())?.eval()?;
            let mut states =
                (0..cell.states()).map(|state| own(&initial(state)?)).collect::<Result<_>>()?;
            let outputs = in_order(pass.run(&from_inputs, lengths.as_ref(), &mut states)?)?;
            for (all, own) in results.iter_mut().zip([outputs].into_iter().chain(states)) {
                all.push(own.cast(given.dtype()));
            }
        }
        // The directions go just before the batch, which `layout` then moves to the front.
        let joined = |parts: &Vec<Tensor>| {
            let stacked = Tensor::stack(parts, -3)?;
            if batch_axis == 0 { stacked.moveaxis(&[-2], &[0]) } else { Ok(stacked) }
        };
        results.iter().map(joined).collect()
    })
}
