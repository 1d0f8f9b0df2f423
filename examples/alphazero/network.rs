//! A residual network with a policy head and a value head.

use anygpu::{
    Device, Group, Result, Tensor, WindowOptions,
    nn::{BatchNorm, Conv, Linear},
    optim::AdamW,
    parameters, value_and_grad_mut,
};

use crate::game::{Board, COLUMNS, ROWS};

/// Of each head.
const HEAD_CHANNELS: usize = 8;
const HIDDEN: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Training,
    Playing,
}

#[derive(Clone)]
struct Layer {
    conv: Conv,
    norm: BatchNorm,
}

parameters!(Layer { conv, norm });

impl Layer {
    fn new(inputs: usize, outputs: usize, side: usize, seed: u64, device: &Device) -> Result<Self> {
        let conv = Conv::new(
            inputs,
            outputs,
            &[side; 2],
            WindowOptions::default().padding(&[side / 2]),
            seed,
            device,
        )?;
        Ok(Self { conv: conv.without_bias(), norm: BatchNorm::new(outputs, device)? })
    }

    fn forward(&mut self, x: &Tensor, mode: Mode) -> Result<Tensor> {
        let x = self.conv.forward(x)?;
        if mode == Mode::Training { self.norm.forward_training(&x) } else { self.norm.forward(&x) }
    }
}

#[derive(Clone)]
pub struct Network {
    stem: Layer,
    blocks: Vec<[Layer; 2]>,
    neck: Layer,
    policy: Linear,
    value: [Linear; 2],
}

parameters!(Network { stem, blocks, neck, policy, value });

/// What the network thinks of a position, or should.
#[derive(Clone, Copy)]
pub struct Judgement {
    /// The probability of each move.
    pub policy: [f32; COLUMNS],
    /// From -1, if the player to move will lose, to 1.
    pub value: f32,
}

/// Positions and their judgements, on a device.
pub struct Batch {
    boards: Tensor,
    policies: Tensor,
    values: Tensor,
}

fn planes(boards: &[Board], device: &Device) -> Result<Tensor> {
    Tensor::from_vec(
        boards.iter().flat_map(|board| board.planes()).collect(),
        &[boards.len(), 3, ROWS, COLUMNS],
        device,
    )
}

impl Batch {
    pub fn new(boards: &[Board], judgements: &[Judgement], device: &Device) -> Result<Self> {
        Ok(Self {
            boards: planes(boards, device)?,
            policies: Tensor::from_vec(
                judgements.iter().flat_map(|own| own.policy).collect(),
                &[boards.len(), COLUMNS],
                device,
            )?,
            values: Tensor::from_vec(
                judgements.iter().map(|own| own.value).collect(),
                &[boards.len(), 1],
                device,
            )?,
        })
    }
}

impl Network {
    pub fn new(blocks: usize, channels: usize, device: &Device) -> Result<Self> {
        let block = |number: u64| {
            Ok([
                Layer::new(channels, channels, 3, 10 + 2 * number, device)?,
                Layer::new(channels, channels, 3, 11 + 2 * number, device)?,
            ])
        };
        let features = HEAD_CHANNELS * ROWS * COLUMNS;
        Ok(Self {
            stem: Layer::new(3, channels, 3, 0, device)?,
            blocks: (0..blocks as u64).map(block).collect::<Result<_>>()?,
            neck: Layer::new(channels, 2 * HEAD_CHANNELS, 1, 1, device)?,
            policy: Linear::new(features, COLUMNS, 2, device)?,
            value: [Linear::new(features, HIDDEN, 3, device)?, Linear::new(HIDDEN, 1, 4, device)?],
        })
    }

    pub fn device(&self) -> &Device {
        self.policy.weight.device()
    }

    /// The logits of the moves, and the values.
    fn forward(&mut self, boards: &Tensor, mode: Mode) -> Result<[Tensor; 2]> {
        let mut x = self.stem.forward(boards, mode)?.relu();
        for [first, second] in &mut self.blocks {
            x = (second.forward(&first.forward(&x, mode)?.relu(), mode)? + x).relu();
        }
        let heads = self.neck.forward(&x, mode)?.relu().flatten_axes(1, 3)?.split(2, 1)?;
        let hidden = self.value[0].forward(&heads[1])?.relu();
        Ok([self.policy.forward(&heads[0])?, self.value[1].forward(&hidden)?.tanh()])
    }

    /// With one wait for the device.
    pub fn judge(&mut self, boards: &[Board]) -> Result<Vec<Judgement>> {
        let [logits, values] = self.forward(&planes(boards, self.device())?, Mode::Playing)?;
        let both = Tensor::concatenate(&[logits.softmax(1)?, values], 1)?.into_vec::<f32>()?;
        Ok(both
            .as_chunks::<{ COLUMNS + 1 }>()
            .0
            .iter()
            .map(|&[policy @ .., value]| Judgement { policy, value })
            .collect())
    }

    /// Takes one step on all the ranks' batches, and returns the loss before it.
    pub fn learn(&mut self, batch: &Batch, optimizer: &mut AdamW, group: &Group) -> Result<Tensor> {
        let (loss, gradients) = value_and_grad_mut(self, |network| {
            let [logits, values] = network.forward(&batch.boards, Mode::Training)?;
            Ok(logits.cross_entropy(&batch.policies)?
                + (values - &batch.values).pow(2).mean_all()?)
        })?;
        let (loss, gradients) = group.average(&(loss, gradients))?;
        optimizer.step(self, &gradients).map(|()| loss)
    }
}
