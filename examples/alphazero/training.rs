//! Self-play, and learning from it.

use std::collections::VecDeque;

use anygpu::{Device, Group, Result, Tensor, optim::AdamW};
use fastrand::Rng;

use crate::{
    game::Board,
    network::{Batch, Judgement, Network},
    search::Player,
};

/// Over all ranks, as are `BATCH` and `REMEMBERED`.
const GAMES: usize = 128;
const BATCH: usize = 256;
/// For each move that is made in all the games.
const STEPS: usize = 3;
const REMEMBERED: usize = 40_000;
/// Until then moves are drawn at random, so that games differ.
const OPENING_MOVES: usize = 10;

#[derive(Clone, Copy)]
struct Example {
    board: Board,
    judgement: Judgement,
}

#[derive(Clone, Default)]
struct Game {
    board: Board,
    history: Vec<Example>,
}

pub struct SelfPlay<'a> {
    group: &'a Group,
    games: Vec<Game>,
    memory: VecDeque<Example>,
    pub finished: u64,
    rng: Rng,
}

/// Each rank's number.
pub fn everyones(own: u64, group: &Group) -> Result<Vec<u64>> {
    let all = group.all_gather(&Tensor::full(&[], own as i64, &Device::cpu())?)?.to_vec::<i64>()?;
    Ok(all.into_iter().map(|number| number as u64).collect())
}

impl<'a> SelfPlay<'a> {
    pub fn new(seed: u64, group: &'a Group) -> Self {
        Self {
            group,
            games: vec![Game::default(); GAMES.div_ceil(group.size())],
            memory: VecDeque::new(),
            finished: 0,
            rng: Rng::with_seed(seed * group.size() as u64 + group.rank() as u64),
        }
    }

    fn share(&self, total: usize) -> usize {
        total.div_ceil(self.group.size())
    }

    /// Makes a move in every game. One that ends is remembered, and starts anew.
    pub fn play(&mut self, network: &mut Network) -> Result<()> {
        let boards: Vec<_> = self.games.iter().map(|game| game.board).collect();
        for (game, judgement) in self
            .games
            .iter_mut()
            .zip(Player::Network(network).search(&boards, Some(&mut self.rng))?)
        {
            let is_opening = game.history.len() < OPENING_MOVES;
            game.history.push(Example { board: game.board, judgement });
            game.board = game.board.after(if is_opening {
                judgement.random_move(&mut self.rng)
            } else {
                judgement.best_move()
            });
            let Some(mut outcome) = game.board.outcome() else { continue };
            for mut example in std::mem::take(game).history.into_iter().rev() {
                outcome = -outcome;
                // The search's own estimate is the less noisy, and the outcome the less biased.
                example.judgement.value = example.judgement.value.midpoint(outcome);
                self.memory.push_back(example);
            }
            self.finished += 1;
        }
        self.memory.drain(..self.memory.len().saturating_sub(self.share(REMEMBERED)));
        Ok(())
    }

    /// Returns the last loss, unless too few games have ended yet.
    pub fn learn(
        &mut self,
        network: &mut Network,
        optimizer: &mut AdamW,
    ) -> Result<Option<Tensor>> {
        let mut loss = None;
        let rows = self.share(BATCH);
        if everyones(self.memory.len() as u64, self.group)?.iter().any(|&len| len < 4 * rows as u64)
        {
            return Ok(None);
        }
        for _ in 0..STEPS {
            let (boards, judgements): (Vec<_>, Vec<_>) =
                (0..rows).map(|_| self.recall()).map(|own| (own.board, own.judgement)).unzip();
            let batch = Batch::new(&boards, &judgements, network.device())?;
            loss = Some(network.learn(&batch, optimizer, self.group)?);
        }
        // Each rank has its own batch statistics, and devices round differently.
        *network = self.group.average(network)?;
        Ok(loss)
    }

    fn recall(&mut self) -> Example {
        let mut example = self.memory[self.rng.usize(..self.memory.len())];
        if self.rng.bool() {
            example.board = example.board.mirrored();
            example.judgement.policy.reverse();
        }
        example
    }
}
