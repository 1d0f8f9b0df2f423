//! Every family of operations beside NumPy, on rows of every awkward length. `sweep.py` has the same
//! names. The conformance table checks the values.

use std::{cell::RefCell, time::Duration};

use anygpu::{DType, Device, Result, Side, Tensor};

use crate::{
    harness::{self, local, on_device, race, race_briefly, random, row},
    server::Server,
};

const ELEMENTS: usize = 4_000_000;
const COLUMNS: [usize; 6] = [1, 2, 3, 5, 17, 1000];
const TURN: Duration = Duration::from_millis(25);

/// All are `[ELEMENTS / columns, columns]`, unless their names say otherwise.
struct Operands {
    count: usize,
    columns: usize,
    x: Tensor,
    y: Tensor,
    column: Tensor,
    row: Tensor,
    transposed: Tensor,
    integers: Tensor,
    mask: Tensor,
    /// Indices of columns, a vector of indices of rows, and indices into a long vector.
    picks: Tensor,
    rows: Tensor,
    lookups: Tensor,
    target: RefCell<Tensor>,
}

impl Operands {
    fn new(columns: usize, cpu: &Device) -> Result<Self> {
        let count = ELEMENTS / columns;
        let shape = &[count, columns];
        // A copy forgets their range, so that they are checked as users' indices are.
        let below =
            |end: usize, shape: &[usize]| Tensor::randint(0..end as i64, shape, 1, cpu)?.copy();
        Ok(Self {
            count,
            columns,
            x: random(shape, 1, cpu),
            y: random(shape, 2, cpu),
            column: random(&[count, 1], 3, cpu),
            row: random(&[columns], 4, cpu),
            transposed: random(&[columns, count], 5, cpu).t(),
            integers: Tensor::randint(-1000..1000, shape, 1, cpu)?.cast(DType::I32).eval()?,
            mask: random(shape, 6, cpu).greater(0).eval()?,
            picks: below(columns, shape)?,
            rows: below(count, &[count])?,
            lookups: below(ELEMENTS / 4, shape)?,
            target: random(shape, 7, cpu).into(),
        })
    }

    fn update(&self, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<Tensor> {
        change(&mut self.target.borrow_mut()).map(|()| self.row.clone())
    }
}

type Work = (&'static str, fn(&Operands) -> Result<Tensor>);

const WORK: &[Work] = &[
    ("add", |o| Ok(&o.x + &o.y)),
    ("times_column", |o| Ok(&o.x * &o.column)),
    ("minus_row", |o| Ok(&o.x - &o.row)),
    ("add_transposed", |o| Ok(&o.x + &o.transposed)),
    ("scale_transposed", |o| Ok(&o.transposed * 2.0)),
    ("copy_transposed", |o| o.transposed.copy()),
    ("where", |o| Ok(o.mask.select(&o.x, &o.row))),
    ("compare", |o| Ok(o.x.less(&o.row))),
    ("logic", |o| Ok(&o.mask ^ o.column.greater(0))),
    ("cast", |o| Ok(o.x.cast(DType::F16))),
    ("exp", |o| Ok(o.x.exp())),
    ("square", |o| Ok(o.x.pow(2))),
    ("atan2", |o| Ok(o.x.atan2(&o.row))),
    ("floor_divide", |o| Ok(o.integers.floor_divide(7))),
    ("bits", |o| Ok((&o.integers >> 3) & 5)),
    ("sum_rows", |o| o.x.sum(&[1])),
    ("sum_columns", |o| o.x.sum(&[0])),
    ("sum_transposed", |o| o.transposed.sum(&[1])),
    ("max", |o| o.x.max(&[1])),
    ("argmax", |o| o.x.argmax(&[1])),
    ("argmax_columns", |o| o.x.argmax(&[0])),
    ("any", |o| o.x.greater(4).any(&[1])),
    ("prod", |o| (&o.x + 1.0).prod(&[1])),
    ("var", |o| o.x.var(&[1], 0)),
    ("logsumexp", |o| o.x.logsumexp(&[1])),
    ("softmax", |o| o.x.softmax(1)),
    ("layer_norm", |o| o.x.layer_norm(1, 1e-5)),
    ("cumsum_rows", |o| o.x.cumsum(1)),
    ("cumsum_columns", |o| o.x.cumsum(0)),
    ("sort", |o| o.x.sorted(1)),
    ("argsort", |o| o.x.argsort(1)),
    ("top_k", |o| Ok(o.x.top_k(o.columns.min(5), 1)?.1)),
    ("searchsorted", |o| o.row.sorted(0)?.searchsorted(&o.x, Side::Left)),
    ("bincount", |o| o.picks.bincount(o.columns)),
    ("nonzero", |o| o.mask.nonzero()?.iter().try_fold(o.row.clone(), |_, indices| indices.eval())),
    ("extract", |o| o.x.extract(&o.mask)),
    ("take_vector", |o| o.x.flatten()?.take(&o.lookups, 0)),
    ("take_rows", |o| o.x.take(&o.rows, 0)),
    ("take_transposed", |o| o.transposed.take(&o.rows, 0)),
    ("take_along_axis", |o| o.x.take_along_axis(&o.picks, 1)),
    ("put_along_axis", |o| o.update(|target| target.put_along_axis(&o.picks, &o.x, 1))),
    ("index_add", |o| o.update(|target| target.index_add(&o.rows, &o.x, 0))),
    ("assign", |o| o.update(|target| target.assign(&[0, 0], &o.x.slice(1, o.columns / 2..)?))),
    ("concatenate", |o| Tensor::concatenate(&[&o.x, &o.column], 1)),
    ("pad", |o| o.x.pad(&[(1, 1); 2], 0)),
    ("flip", |o| o.x.flip(&[1])),
    ("roll", |o| o.x.roll(1, 0)),
    ("repeat", |o| o.column.repeat(o.columns, 1)?.contiguous()),
    ("tile", |o| o.row.tile(&[o.count, 1])?.contiguous()),
    ("tril", |o| o.x.tril(0)),
    ("one_hot", |o| o.picks.index_axis(1, 0)?.one_hot(o.columns, DType::F32)),
    ("matvec", |o| o.x.matmul(&o.row)),
    ("einsum", |o| Tensor::einsum("ij,ij->i", &[&o.x, &o.y])),
    ("normal", |o| Tensor::normal(o.x.shape(), 1, o.x.device())),
    ("randint", |o| Tensor::randint(0..1000, o.x.shape(), 1, o.x.device())),
];

/// Prints a table of speed ratios. `SWEEP=a,b` runs only those rows.
pub fn run(python: &Server) {
    let (cpu, only) = (&Device::cpu(), std::env::var("SWEEP").ok());
    let is_wanted =
        |work: &&Work| only.as_ref().is_none_or(|only| only.split(',').any(|name| name == work.0));
    let by_columns = COLUMNS.map(|columns| {
        let operands = &Operands::new(columns, cpu).unwrap();
        let ratio = |(name, work): &Work| {
            // Some work on a single column is no work here, so there is no time to compare.
            let launches = cpu.stats().launches;
            let ours = on_device(|| work(operands));
            let is_view = cpu.stats().launches == launches;
            (!is_view).then(|| {
                // OpenBLAS's threads spin, so that row needs its rests.
                let both = [ours, python.contender(&format!("sweep_{name}"), &[columns])];
                let [ours, theirs] =
                    if *name == "matvec" { race(both) } else { race_briefly(both, TURN) };
                theirs / ours
            })
        };
        WORK.iter().filter(is_wanted).map(ratio).collect::<Vec<_>>()
    });
    println!(
        "\n| Work | {} |\n|---|{}",
        COLUMNS.map(|columns| columns.to_string()).join(" | "),
        "--:|".repeat(COLUMNS.len())
    );
    for (number, (name, _)) in WORK.iter().filter(is_wanted).enumerate() {
        let cells = by_columns
            .each_ref()
            .map(|ratios| ratios[number].map_or("view".into(), |ratio| format!("{ratio:.1}")));
        println!("| {name} | {} |", cells.join(" | "));
    }
    let all: Vec<_> = by_columns.into_iter().flatten().flatten().collect();
    println!(
        "\nThe least of {} is {:.2}.\n",
        all.len(),
        all.iter().copied().fold(f64::INFINITY, f64::min)
    );
    harness::geometric_mean("cpu: sweep", "NumPy", &all);
}

pub fn long_rows(python: &Server) {
    let (cpu, len) = (&Device::cpu(), 1 << 24);
    let x = random(&[len], 1, cpu);
    row(
        "cpu: argsort, 2^24",
        "NumPy",
        race([on_device(|| x.argsort(0)), python.contender("argsort_all", &[len])]),
    );
    row(
        "cpu: cumsum, 2^24",
        "NumPy",
        race([on_device(|| x.cumsum(0)), python.contender("cumsum_all", &[len])]),
    );
    let product = |dtype, is_transposed| {
        let [x, matrix] = [&[4096][..], &[4096, 4096]]
            .map(|shape| random(shape, 1, cpu).cast(dtype).eval().unwrap());
        local(move || {
            x.matmul(&if is_transposed { matrix.t() } else { matrix.clone() })
                .unwrap()
                .eval()
                .unwrap()
        })
    };
    for (what, is_transposed) in [
        ("cpu: f16 vector times matrix, 4096", false),
        ("cpu: f16 matrix times vector, 4096", true),
    ] {
        row(
            what,
            "anygpu in f32",
            race([product(DType::F16, is_transposed), product(DType::F32, is_transposed)]),
        );
    }
}
