//! Bind groups, kept so that a steady loop makes none.
//!
//! Sizes and scalars change from launch to launch, so their slots take dynamic offsets into the batch's
//! arena, and are no part of a group.

use std::{
    num::NonZeroU64,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Groups that go unused while this many others are made or revived are let go.
const GENERATION: usize = 8192;

/// Bytes of a buffer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Slice {
    pub buffer: wgpu::Buffer,
    pub range: Range<u64>,
}

impl Slice {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Bindings {
    pub layout: wgpu::BindGroupLayout,
    pub slices: SmallVec<[Slice; 6]>,
}

impl Bindings {
    pub fn create(
        &self,
        device: &wgpu::Device,
        signal: Option<&wgpu::TextureView>,
    ) -> wgpu::BindGroup {
        log::trace!(target: "anygpu::wgpu", "new bind group");
        let buffers = self.slices.iter().map(|slice| {
            wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: &slice.buffer,
                offset: slice.range.start,
                size: NonZeroU64::new(slice.len()),
            })
        });
        let resources = buffers.chain(signal.map(wgpu::BindingResource::TextureView));
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries,
        })
    }
}

/// A tensor's buffer. A group would keep its memory, so dropping it tells the cache.
pub(super) struct OwnedBuffer {
    pub buffer: wgpu::Buffer,
    pub freed: Arc<Freed>,
}

impl Drop for OwnedBuffer {
    fn drop(&mut self) {
        self.freed.has_any.store(true, Relaxed);
        if cfg!(web) {
            self.freed.buffers.lock().push(self.buffer.clone());
        }
    }
}

/// What has been dropped since the last submission.
#[derive(Default)]
pub(super) struct Freed {
    has_any: AtomicBool,
    /// A browser would keep these until it collects its garbage. Recorded work may still use them.
    buffers: parking_lot::Mutex<Vec<wgpu::Buffer>>,
}

#[derive(Default)]
pub(super) struct BindGroups {
    recent: FxHashMap<Bindings, wgpu::BindGroup>,
    older: FxHashMap<Bindings, wgpu::BindGroup>,
    pub freed: Arc<Freed>,
}

impl BindGroups {
    pub fn get(&mut self, device: &wgpu::Device, bindings: &Bindings) -> wgpu::BindGroup {
        if let Some(group) = self.recent.get(bindings) {
            return group.clone();
        }
        let group = self.older.remove(bindings).unwrap_or_else(|| bindings.create(device, None));
        if self.recent.len() == GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(bindings.clone(), group.clone());
        group
    }

    /// Buffers are freed rarely, and many at a time, so the cache starts anew.
    pub fn release_freed_buffers(&mut self) {
        if self.freed.has_any.swap(false, Relaxed) {
            for buffer in self.freed.buffers.lock().drain(..) {
                buffer.destroy();
            }
            self.recent.clear();
            self.older.clear();
        }
    }
}
