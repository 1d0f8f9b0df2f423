//! The browser's GPU, as selection sees it.

use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::backend::{
    Enumeration,
    wgpu::web::{self, Opened},
};

/// It is replaced only after a loss or a failure.
static LATEST: Mutex<Option<&'static Opened>> = Mutex::new(None);

pub(super) fn enumerate() -> &'static Enumeration {
    static UNASKED: LazyLock<Enumeration> = LazyLock::new(|| {
        Enumeration::failed(
            "a browser's GPU cannot be waited for; await `Device::auto_async`, `prefer_async` or `require_async`",
        )
    });
    LATEST.lock().map_or(&UNASKED, |opened| &opened.enumeration)
}

pub(super) fn has_asked() -> bool {
    LATEST.lock().is_some()
}

/// Asks the browser for its GPU, unless that is open already.
pub(super) async fn ask() {
    let is_open = || {
        LATEST
            .lock()
            .is_some_and(|own| !own.enumeration.routes.is_empty() && own.lost.get().is_none())
    };
    if is_open() {
        return;
    }
    let failed =
        |problem| Opened { enumeration: Enumeration::failed(problem), lost: Default::default() };
    let opened = web::open().await.unwrap_or_else(failed);
    // Another task may have been quicker, and its tensors are on that device.
    if !is_open() {
        *LATEST.lock() = Some(Box::leak(Box::new(opened)));
    }
}

/// Why there is no GPU, if there is none.
pub(super) fn absence() -> Option<String> {
    let Enumeration { routes, problems } = enumerate();
    let software = routes.iter().find(|route| !route.info.kind.is_gpu());
    let software = software.map(|route| format!("WebGPU has only {}", route.info));
    problems.first().map(|problem| problem.message.clone()).or(software)
}
