//! What is learnt from the drivers, as data that can come from another process.

use serde::{Deserialize, Serialize};

use super::SelfTest;
use crate::{
    Api, CudaLibrary, Device, DeviceInfo, Error, Result,
    backend::{Enumeration, Problem, ProblemKind, Route},
    device::enumerate,
    trial::Trial,
};

/// One API's answer.
#[derive(Serialize, Deserialize)]
pub(super) struct Probe {
    pub(super) api: Api,
    pub(super) routes: Vec<ProbedRoute>,
    pub(super) problems: Vec<Problem>,
    pub(super) libraries: Vec<CudaLibrary>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ProbedRoute {
    info: DeviceInfo,
    uuid: Option<[u8; 16]>,
    high_performance: bool,
    pub test: Option<RouteTest>,
}

/// What opening a route and using it gave.
#[derive(Serialize, Deserialize)]
pub(super) struct RouteTest {
    pub(super) opens: bool,
    pub(super) result: SelfTest,
    pub(super) free_bytes: Option<u64>,
}

impl Probe {
    /// Lists an API's routes, in this process.
    pub fn of(api: Api) -> Self {
        let Enumeration { routes, problems } = enumerate(api);
        let routes = routes.iter().map(|route| ProbedRoute {
            info: route.info.clone(),
            uuid: route.uuid,
            high_performance: route.high_performance,
            test: None,
        });
        #[cfg(cuda)]
        let libraries =
            if api == Api::Cuda { crate::backend::cuda::libraries() } else { Vec::new() };
        #[cfg(not(cuda))]
        let libraries = Vec::new();
        Self { api, routes: routes.collect(), problems: problems.clone(), libraries }
    }

    /// Stands for an API whose probe did not come back.
    pub fn crashed(api: Api, how: &str) -> Self {
        let problem =
            Problem::new(ProblemKind::Crashed, format!("its driver {how} while listing devices"));
        Self { api, routes: Vec::new(), problems: vec![problem], libraries: Vec::new() }
    }

    /// For ranking. Its routes cannot be opened.
    pub(super) fn enumerate(&self) -> Enumeration {
        let routes = self.routes.iter().map(|probed| {
            let mut route = Route::new(probed.info.clone(), |info| {
                Err(Error::Driver { device: info.to_string(), reason: "it was only probed".into() })
            });
            (route.uuid, route.high_performance) = (probed.uuid, probed.high_performance);
            route
        });
        Enumeration { problems: self.problems.clone(), ..Enumeration::of(routes) }
    }
}

impl RouteTest {
    /// Tests one of an API's routes, in this process.
    pub fn of(api: Api, index: usize) -> Self {
        let Some(route) = enumerate(api).routes.get(index) else {
            return Self::failed(false, "it is no longer listed".into());
        };
        match Device::on_route(route) {
            Ok(device) => {
                Self::run(&device).unwrap_or_else(|error| Self::failed(true, error.to_string()))
            }
            Err(error) => Self::failed(false, error.to_string()),
        }
    }

    /// Stands for a test that did not come back.
    pub fn crashed(how: &str) -> Self {
        Self::failed(true, format!("its driver {how}"))
    }

    fn failed(opens: bool, error: String) -> Self {
        Self {
            opens,
            result: SelfTest { passed: false, gflops: None, error: Some(error) },
            free_bytes: None,
        }
    }

    fn run(device: &Device) -> Result<Self> {
        let free_bytes = device.engine().backend.free_bytes()?;
        let gflops = Trial::growing(device, std::time::Duration::from_millis(5))?;
        Ok(Self {
            opens: true,
            result: SelfTest { passed: true, gflops: Some(gflops), error: None },
            free_bytes,
        })
    }
}
