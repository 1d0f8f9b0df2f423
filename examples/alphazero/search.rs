//! Monte Carlo tree search, in many games at once, so that their positions are judged in batches.

use anygpu::Result;
use fastrand::Rng;

use crate::{
    game::{Board, COLUMNS},
    network::{Judgement, Network},
};

const SIMULATIONS: usize = 64;
const PLAYOUTS: usize = 200;
const EXPLORATION: f32 = 1.5;

pub enum Player<'a> {
    Network(&'a mut Network),
    /// Judges a position by one random game.
    Rollouts(Rng),
}

impl Player<'_> {
    fn judge(&mut self, boards: &[Board]) -> Result<Vec<Judgement>> {
        match self {
            Self::Network(network) => network.judge(boards),
            Self::Rollouts(rng) => Ok(boards
                .iter()
                .map(|&board| Judgement { policy: [1.0; COLUMNS], value: playout(board, rng) })
                .collect()),
        }
    }

    /// For each board, the share of the search that went to each move, and the mean value that it found.
    /// `noise` makes it try moves that it would not.
    pub fn search(
        &mut self,
        boards: &[Board],
        mut noise: Option<&mut Rng>,
    ) -> Result<Vec<Judgement>> {
        let mut trees: Vec<_> =
            boards.iter().map(|&board| Tree(vec![Node::new(board, 0, 1.0)])).collect();
        // The first only expands the root.
        for simulation in 0..=if matches!(self, Self::Network(_)) { SIMULATIONS } else { PLAYOUTS }
        {
            let paths: Vec<_> = trees.iter().map(Tree::descend).collect();
            let leaves: Vec<_> = trees
                .iter()
                .zip(&paths)
                .map(|(tree, path)| tree.0[path[path.len() - 1]].board)
                .collect();
            for ((tree, path), mut judgement) in
                trees.iter_mut().zip(paths).zip(self.judge(&leaves)?)
            {
                if let (0, Some(rng)) = (simulation, &mut noise) {
                    // These are a draw from Dirichlet's distribution, once they are divided by their sum.
                    let draws = [0; COLUMNS].map(|_| -(1.0 - rng.f32()).ln());
                    let total: f32 = draws.iter().sum();
                    judgement.policy = std::array::from_fn(|column| {
                        0.75 * judgement.policy[column] + 0.25 * draws[column] / total
                    });
                }
                tree.back_up(&path, judgement);
            }
        }
        Ok(trees.iter().map(Tree::verdict).collect())
    }
}

impl Judgement {
    pub fn best_move(&self) -> usize {
        (0..COLUMNS).max_by(|&a, &b| self.policy[a].total_cmp(&self.policy[b])).unwrap_or(0)
    }

    pub fn random_move(&self, rng: &mut Rng) -> usize {
        let mut left = rng.f32();
        let is_drawn = |share: &f32| {
            left -= share;
            left < 0.0
        };
        self.policy.iter().position(is_drawn).unwrap_or(self.best_move())
    }
}

fn playout(board: Board, rng: &mut Rng) -> f32 {
    board.outcome().unwrap_or_else(|| -playout(board.after_random_move(rng), rng))
}

struct Node {
    board: Board,
    /// The move that led here, and its prior probability.
    column: usize,
    prior: f32,
    visits: f32,
    /// The sum of the values found, for the player to move here.
    total: f32,
    children: std::ops::Range<usize>,
}

impl Node {
    fn new(board: Board, column: usize, prior: f32) -> Self {
        Self { board, column, prior, visits: 0.0, total: 0.0, children: 0..0 }
    }
}

/// The root is first.
struct Tree(Vec<Node>);

impl Tree {
    /// The most promising way from the root to a leaf.
    fn descend(&self) -> Vec<usize> {
        let best_child = |&parent: &usize| {
            let promise = |child: usize| {
                let Node { prior, visits, total, .. } = self.0[child];
                -total / visits.max(1.0)
                    + EXPLORATION * prior * self.0[parent].visits.sqrt() / (1.0 + visits)
            };
            self.0[parent].children.clone().max_by(|&a, &b| promise(a).total_cmp(&promise(b)))
        };
        std::iter::successors(Some(0), best_child).collect()
    }

    fn back_up(&mut self, path: &[usize], Judgement { policy, value }: Judgement) {
        let (leaf, first) = (path[path.len() - 1], self.0.len());
        let board = self.0[leaf].board;
        if board.outcome().is_none() {
            let total: f32 = board.open_columns().map(|column| policy[column]).sum();
            let child = |column| {
                Node::new(
                    board.after(column),
                    column,
                    policy[column] / total.max(f32::MIN_POSITIVE),
                )
            };
            self.0.extend(board.open_columns().map(child));
            self.0[leaf].children = first..self.0.len();
        }
        let mut value = board.outcome().unwrap_or(value);
        for &node in path.iter().rev() {
            self.0[node].visits += 1.0;
            self.0[node].total += value;
            value = -value;
        }
    }

    fn verdict(&self) -> Judgement {
        let root = &self.0[0];
        let mut policy = [0.0; COLUMNS];
        for child in &self.0[root.children.clone()] {
            policy[child.column] = child.visits / (root.visits - 1.0);
        }
        Judgement { policy, value: root.total / root.visits }
    }
}
