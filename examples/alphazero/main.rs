//! Learns Connect Four by playing against itself, as AlphaZero does.
//!
//!     cargo run --example alphazero -- train --minutes 10 --save four.safetensors
//!     cargo run --example alphazero -- match four.safetensors --games 200
//!     cargo run --example alphazero -- play four.safetensors
//!
//! Built with `--features mpi` and started by `mpirun`, `train` spreads its games and batches over the ranks.

mod game;
mod network;
mod search;
#[path = "../support/mod.rs"]
mod support;
mod training;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anygpu::{Device, Group, optim::AdamW};
use clap::{Parser, Subcommand, ValueEnum};
use fastrand::Rng;
use game::Board;
use network::Network;
use search::Player;
use support::Outcome;
use training::{SelfPlay, everyones};

const BLOCKS: usize = 4;
const CHANNELS: usize = 32;
const LEARNING_RATE: f64 = 2e-3;
const SAVE_EVERY: Duration = Duration::from_secs(10);

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Trains by self-play. If the file exists, training goes on from it
    Train {
        #[arg(long, default_value = "10", value_parser = minutes)]
        minutes: Duration,
        /// Stops sooner, once the network has taken so many steps in all
        #[arg(long)]
        steps: Option<u64>,
        #[arg(long, default_value = "alphazero.safetensors", value_name = "FILE")]
        save: PathBuf,
    },
    /// Plays games from random openings, each with both colours
    Match {
        file: PathBuf,
        #[arg(long, default_value_t = 200)]
        games: u16,
        #[arg(long, default_value = "untrained")]
        against: Opponent,
        #[arg(long)]
        json: bool,
    },
    /// Lets you play, with the first move
    Play { file: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum Opponent {
    /// The same search, with the network that training starts from
    Untrained,
    /// A search of 200 random playouts a move
    Rollouts,
}

fn minutes(text: &str) -> Outcome<Duration> {
    Ok(Duration::try_from_secs_f64(60.0 * text.parse::<f64>()?)?)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.adapter.run_in_group(|group, device| match &options.command {
        Command::Train { minutes, steps, save } => train(*minutes, *steps, save, group, device),
        _ if group.size() > 1 => {
            Err("only `train` uses several ranks; run this without mpirun".into())
        }
        Command::Play { file } => play(&mut load(file, device)?.0),
        &Command::Match { ref file, games, against, json } => {
            let mut untrained = Network::new(BLOCKS, CHANNELS, device)?;
            let opponent = match against {
                Opponent::Untrained => Player::Network(&mut untrained),
                Opponent::Rollouts => Player::Rollouts(Rng::with_seed(0)),
            };
            let Score { won, drawn, lost } =
                compete([Player::Network(&mut load(file, device)?.0), opponent], games.into())?;
            match json {
                true => println!(r#"{{"won": {won}, "drawn": {drawn}, "lost": {lost}}}"#),
                false => println!("won {won}, drew {drawn}, lost {lost}"),
            }
            Ok(())
        }
    })
}

fn fresh(device: &Device) -> Outcome<(Network, AdamW)> {
    Ok((Network::new(BLOCKS, CHANNELS, device)?, AdamW::new(LEARNING_RATE)))
}

fn load(file: &Path, device: &Device) -> Outcome<(Network, AdamW)> {
    let (mut network, mut optimizer) = fresh(device)?;
    optimizer.load_checkpoint(file, &mut network)?;
    Ok((network, optimizer))
}

fn train(
    length: Duration,
    last_step: Option<u64>,
    file: &Path,
    group: &Group,
    device: &Device,
) -> Outcome {
    let (mut network, mut optimizer) =
        if file.exists() { load(file, device)? } else { fresh(device)? };
    let first_steps = everyones(optimizer.steps(), group)?;
    if first_steps.iter().any(|&steps| steps != optimizer.steps()) {
        return Err(format!(
            "the ranks would start at steps {first_steps:?}; put {} where all see it",
            file.display()
        )
        .into());
    }
    let leads = group.rank() == 0;
    if leads {
        // A file that cannot be written is better found out now.
        optimizer.save_checkpoint(file, &network)?;
        println!("starting at step {}", optimizer.steps());
    }
    let start = Instant::now();
    let mut saved = Instant::now();
    let mut games = SelfPlay::new(optimizer.steps(), group);
    loop {
        games.play(&mut network)?;
        let loss = games.learn(&mut network, &mut optimizer)?;
        let is_over = everyones((start.elapsed() >= length).into(), group)?.contains(&1)
            || last_step.is_some_and(|last| optimizer.steps() >= last);
        let finished: u64 = everyones(games.finished, group)?.iter().sum();
        if leads && (is_over || saved.elapsed() >= SAVE_EVERY) {
            optimizer.save_checkpoint(file, &network)?;
            saved = Instant::now();
            let loss = loss.map_or("not known yet".into(), |loss| format!("{loss:.3}"));
            let seconds = start.elapsed().as_secs();
            let step = optimizer.steps();
            println!("{seconds:4} s: {finished} games, step {step}, loss {loss}");
        }
        if is_over {
            group.barrier()?;
            if leads {
                println!("saved {}", file.display());
            }
            return Ok(());
        }
    }
}

/// For the first player.
#[derive(Default)]
struct Score {
    won: usize,
    drawn: usize,
    lost: usize,
}

fn compete(mut players: [Player<'_>; 2], games: usize) -> Outcome<Score> {
    let opening = |game: usize| {
        let mut rng = Rng::with_seed(game as u64 / 2);
        (0..4).fold(Board::default(), |board, _| board.after_random_move(&mut rng))
    };
    let mut score = Score::default();
    for starter in 0..2 {
        let (mut boards, mut mover): (Vec<_>, _) =
            ((starter..games).step_by(2).map(opening).collect(), starter);
        while !boards.is_empty() {
            let judgements = players[mover].search(&boards, None)?;
            for (board, judgement) in boards.iter_mut().zip(judgements) {
                *board = board.after(judgement.best_move());
            }
            for board in boards.extract_if(.., |board| board.outcome().is_some()) {
                *match board.outcome() {
                    Some(0.0) => &mut score.drawn,
                    _ if mover == 0 => &mut score.won,
                    _ => &mut score.lost,
                } += 1;
            }
            mover = 1 - mover;
        }
    }
    Ok(score)
}

fn play(network: &mut Network) -> Outcome {
    let mut board = Board::default();
    println!("{board}\nYou are X. Type a column, 1 to 7.");
    for line in std::io::stdin().lines() {
        let column = line?.trim().parse::<usize>().ok().and_then(|column| column.checked_sub(1));
        let Some(column) = column.filter(|&column| board.is_open(column)) else {
            println!(
                "Type one of {:?}.",
                Vec::from_iter(board.open_columns().map(|column| column + 1))
            );
            continue;
        };
        board = board.after(column);
        if board.outcome().is_none() {
            board = board.after(Player::Network(network).search(&[board], None)?[0].best_move());
        }
        println!("{board}");
        if let Some(outcome) = board.outcome() {
            let has_lost = board.moves_made().is_multiple_of(2);
            println!(
                "{}",
                if outcome == 0.0 {
                    "A draw."
                } else if has_lost {
                    "You lose."
                } else {
                    "You win."
                }
            );
            break;
        }
    }
    Ok(())
}
