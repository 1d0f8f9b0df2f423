//! Self-play, and learning from it.

use std::collections::VecDeque;

use anygpu::{Result, Tensor, optim::AdamW};
use fastrand::Rng;

use crate::{
    game::Board,
    network::{Batch, Judgement, Network},
    search::Player,
};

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

pub struct SelfPlay {
    games: Vec<Game>,
    memory: VecDeque<Example>,
    pub finished: usize,
    rng: Rng,
}

impl SelfPlay {
    pub fn new(seed: u64) -> Self {
        Self {
            games: vec![Game::default(); GAMES],
            memory: VecDeque::new(),
            finished: 0,
            rng: Rng::with_seed(seed),
        }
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
        self.memory.drain(..self.memory.len().saturating_sub(REMEMBERED));
        Ok(())
    }

    /// Returns the last loss, unless too few games have ended yet.
    pub fn learn(
        &mut self,
        network: &mut Network,
        optimizer: &mut AdamW,
    ) -> Result<Option<Tensor>> {
        let mut loss = None;
        for _ in 0..if self.memory.len() < 4 * BATCH { 0 } else { STEPS } {
            let (boards, judgements): (Vec<_>, Vec<_>) =
                (0..BATCH).map(|_| self.recall()).map(|own| (own.board, own.judgement)).unzip();
            loss = Some(
                network.learn(&Batch::new(&boards, &judgements, network.device())?, optimizer)?,
            );
        }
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
