//! The sizes that suit a device: its workgroups, and matmul's default tiles or the winners of a search.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    DType, DeviceInfo, DeviceKind, Limits,
    op::MatmulSize,
    platform::files::cache::Entry,
    shader::builtin::{self, Staging, Tiles},
};

/// Hardware that multiplies square blocks of 16-bit floats into f32, a subgroup at a time.
#[derive(Clone, Copy)]
pub(crate) struct MatrixUnits {
    pub size: u32,
    pub subgroup: u32,
    pub takes_bf16: bool,
    /// Whether they load from an array of vectors. Metal's take a pointer to scalars, and count in those.
    pub takes_vectors: bool,
}

impl MatrixUnits {
    pub fn takes(self, dtype: DType) -> bool {
        dtype == DType::F16 || (dtype == DType::BF16 && self.takes_bf16)
    }

    /// From the best for large products to the best for small ones.
    fn tiles(self) -> impl Iterator<Item = Tiles> + Clone {
        let Self { size, subgroup, takes_vectors, .. } = self;
        let tiles = |threads, quads, steps: u32, has_vectors| Tiles {
            threads,
            quads,
            staging: Staging::Cooperative { size, subgroup, depth: steps * size, has_vectors },
        };
        [
            Some(tiles([2, 4], [4, 2], 2, takes_vectors)),
            Some(tiles([2, 4], [4, 2], 1, takes_vectors)),
            Some(tiles([2, 2], [2, 2], 2, takes_vectors)),
            // A driver may do better with scalars. After its twin, only a search can choose it.
            takes_vectors.then(|| tiles([2, 2], [2, 2], 2, false)),
            Some(tiles([2, 1], [1, 2], 2, takes_vectors)),
        ]
        .into_iter()
        .flatten()
    }
}

const fn direct(threads: [u32; 2], quads: [u32; 2]) -> Tiles {
    Tiles { threads, quads, staging: Staging::Direct }
}

const fn shared(threads: [u32; 2], quads: [u32; 2], depth: u32, warp_n: u32) -> Tiles {
    Tiles { threads, quads, staging: Staging::Shared { depth, warp_n } }
}

// Each list of defaults runs from the best for large products to the best for small ones.
const HARDWARE: &[Tiles] = &[
    shared([16, 16], [2, 2], 16, 4),
    shared([16, 16], [2, 2], 8, 4),
    shared([16, 16], [1, 1], 16, 4),
    shared([8, 8], [1, 1], 16, 4),
];
/// With more sums in an invocation, its loader or its epilogue would spill.
const FEW_REGISTERS: &[Tiles] = &[shared([16, 16], [1, 1], 16, 4), shared([8, 8], [1, 1], 16, 4)];
/// Software drivers are slow at barriers and workgroup memory.
const SOFTWARE: &[Tiles] = &[direct([8, 8], [2, 2]), direct([4, 8], [1, 1])];

/// Fits any device.
const SMALLEST: Tiles = direct([4, 4], [1, 1]);

const OTHERS: &[Tiles] = &[
    shared([16, 16], [2, 2], 16, 8),
    shared([16, 8], [2, 4], 16, 4),
    shared([8, 16], [4, 2], 8, 8),
    shared([16, 8], [2, 2], 16, 2),
    shared([8, 16], [2, 2], 16, 16),
    shared([8, 8], [2, 2], 32, 4),
    shared([16, 16], [2, 1], 16, 4),
    direct([16, 16], [2, 1]),
    direct([8, 8], [4, 4]),
    direct([8, 4], [1, 4]),
    direct([8, 8], [4, 2]),
    direct([16, 2], [1, 8]),
    direct([16, 2], [2, 4]),
    direct([16, 4], [1, 3]),
];

/// What a search keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Winners {
    pub single: Option<Tiles>,
    pub half: Option<Tiles>,
}

impl Winners {
    pub fn of(self, dtype: DType) -> Option<Tiles> {
        if dtype == DType::F16 { self.half } else { self.single }
    }
}

pub(crate) struct Tuning {
    defaults: &'static [Tiles],
    limits: Limits,
    max_invocations: AtomicU32,
    is_software: bool,
    /// Intel's invocations have at most 128, and others' twice as many.
    pub(super) has_few_registers: bool,
    matrix_units: Option<MatrixUnits>,
    entry: Entry,
    winners: Mutex<Winners>,
    forced: Mutex<Option<Tiles>>,
    avoids_vendor: AtomicBool,
}

impl Tuning {
    pub(super) fn load(info: &DeviceInfo, matrix_units: Option<MatrixUnits>) -> Self {
        let device = format!("{} {} {} {:?}", info.api, info.name, info.driver, info.limits);
        let entry = Entry::new("tuning", &[device.as_bytes(), builtin::MATMUL_VERSION.as_bytes()]);
        let winners =
            entry.read().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let is_software = info.kind == DeviceKind::Software;
        let has_few_registers = !is_software && info.name.to_lowercase().contains("intel");
        let hardware = if has_few_registers { FEW_REGISTERS } else { HARDWARE };
        Self {
            defaults: if is_software { SOFTWARE } else { hardware },
            has_few_registers,
            limits: info.limits,
            max_invocations: info.limits.max_workgroup_invocations.into(),
            is_software,
            matrix_units,
            entry,
            winners: Mutex::new(winners),
            forced: Mutex::default(),
            avoids_vendor: AtomicBool::new(false),
        }
    }

    /// What built-in kernels keep to.
    pub(super) fn limits(&self) -> Limits {
        Limits { max_workgroup_invocations: self.max_invocations.load(Relaxed), ..self.limits }
    }

    pub(super) fn limit_workgroups(&self, invocations: u32) {
        self.max_invocations.fetch_min(invocations.max(1), Relaxed);
    }

    /// About how many workgroups it takes to keep the device busy.
    pub(super) fn busy_workgroups(&self) -> usize {
        if self.is_software { 4 } else { 128 }
    }

    /// Tiles that use no matrix units.
    pub(super) fn tiles(&self, size: MatmulSize, dtype: DType) -> Tiles {
        // Twice the registers for each result leave room for only the small tiles.
        let suits = |tiles: &Tiles| {
            !tiles.is_cooperative()
                && tiles.fits(dtype, &self.limits())
                && (dtype != DType::F64 || tiles.quads == [1, 1])
        };
        let choices = self.winners().single.into_iter().chain(self.defaults.iter().copied());
        let forced = self.forced.lock().filter(suits);
        forced.or_else(|| self.first_filled(size, choices.filter(suits))).unwrap_or(SMALLEST)
    }

    /// Tiles for the matrix units: by default on hardware, and elsewhere once they have won.
    pub(super) fn cooperative_tiles(&self, size: MatmulSize, dtype: DType) -> Option<Tiles> {
        let offered = self.cooperative(dtype);
        let is_offered = |tiles: &Tiles| offered.clone().any(|other| other == *tiles);
        let forced = *self.forced.lock();
        let winner = self.winners().half;
        match (forced, winner) {
            (Some(_), _) => forced.filter(is_offered),
            (_, Some(winner)) if !is_offered(&winner) => None,
            (_, None) if self.is_software => None,
            _ => self.first_filled(size, winner.into_iter().chain(offered.clone())),
        }
    }

    fn cooperative(&self, dtype: DType) -> impl Iterator<Item = Tiles> + Clone {
        let all = self
            .matrix_units
            .filter(|units| units.takes(dtype))
            .into_iter()
            .flat_map(MatrixUnits::tiles);
        all.filter(move |tiles| tiles.fits(dtype, &self.limits()))
    }

    /// The first choice with which a product keeps the device busy, or else the last.
    fn first_filled(
        &self,
        size: MatmulSize,
        choices: impl Iterator<Item = Tiles> + Clone,
    ) -> Option<Tiles> {
        let is_filled = |tiles: &Tiles| {
            let [rows, columns] = tiles.extent();
            size.m >= rows
                && size.n >= columns
                && size.outputs() / (rows * columns) >= self.busy_workgroups()
        };
        choices.clone().find(is_filled).or(choices.last())
    }

    /// All that a search tries, the likeliest first. For 16-bit floats the question is only whether
    /// matrix units beat the default, and in which tiles.
    pub fn candidates(&self, dtype: DType) -> Vec<Tiles> {
        let mut all = self.defaults.to_vec();
        if dtype.size() == 2 {
            all.truncate(self.cooperative(dtype).count().min(1));
            all.extend(self.cooperative(dtype));
        } else {
            let mut rest = [HARDWARE, OTHERS, SOFTWARE].concat();
            rest.sort_by_key(|tiles| (tiles.staging == Staging::Direct) != self.is_software);
            for tiles in rest {
                if !all.contains(&tiles) {
                    all.push(tiles);
                }
            }
        }
        all.retain(|tiles| tiles.fits(dtype, &self.limits()));
        all
    }

    /// Makes every tiled product use these. For a device that nobody else has.
    pub fn force(&self, tiles: Tiles) {
        *self.forced.lock() = Some(tiles);
        self.avoid_vendor();
    }

    /// Makes every product use our own kernels. For a device that nobody else has.
    pub fn avoid_vendor(&self) {
        self.avoids_vendor.store(true, Relaxed);
    }

    pub(super) fn allows_vendor(&self) -> bool {
        !self.avoids_vendor.load(Relaxed)
    }

    pub(super) fn is_forced(&self) -> bool {
        self.forced.lock().is_some()
    }

    pub fn winners(&self) -> Winners {
        *self.winners.lock()
    }

    /// Uses the winners from now on, and tries to keep them for later processes.
    pub fn adopt(&self, winners: Winners) -> std::io::Result<&std::path::Path> {
        *self.winners.lock() = winners;
        self.entry.write(&serde_json::to_vec(&winners)?)
    }
}
