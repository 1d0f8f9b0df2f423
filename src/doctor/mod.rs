//! The report on a machine: its devices, a test of each route, and the diagnosis.

mod isolation;
mod page;
mod probe;
mod report;

use self::probe::{Probe, RouteTest};
pub use self::{
    isolation::{answer_probe, diagnose_in_children},
    page::format_bytes,
    report::*,
};
use crate::{
    Api, Error, FindingKind, Result,
    backend::{Enumeration, Route},
    device::{
        ranking,
        selection::{self, Machine},
    },
    diagnosis::{Case, Diagnosis, System, better_gpu, packages, problem, problems},
};

/// Compares the GPUs in this machine with those that each API reaches, and explains each gap.
///
/// This loads the drivers into this process, but opens no device and changes nothing. The command
/// `anygpu doctor` also tests each route, in child processes.
///
/// ```
/// for finding in anygpu::diagnose().findings {
///     println!("{}. {}", finding.summary, finding.advice);
/// }
/// ```
pub fn diagnose() -> Report {
    report(&Api::ALL.map(Probe::of))
}

/// Records a test of each route, given its API's position and its own. A hidden card is left alone.
fn test_routes(probes: &mut [Probe; Api::ALL.len()], test: impl Fn(usize, usize) -> RouteTest) {
    let probed = Probed { enumerations: probes.each_ref().map(Probe::enumerate), probes };
    let cards = (&probed).cards(&Api::ALL);
    let visible = probed.enumerations.each_ref().map(|found| {
        found.routes.iter().map(|route| !ranking::is_hidden(&cards, route)).collect::<Vec<_>>()
    });
    for (api, probe) in probes.iter_mut().enumerate() {
        for (index, route) in probe.routes.iter_mut().enumerate() {
            route.test = visible[api][index].then(|| test(api, index));
        }
    }
}

/// The report on probes of every API, in the order of `Api::ALL`.
fn report(probes: &[Probe; Api::ALL.len()]) -> Report {
    let probed = Probed { enumerations: probes.each_ref().map(Probe::enumerate), probes };
    let facts = System::this_machine().facts();
    let cards = (&probed).cards(&Api::ALL);
    let problems = problems(|api| &probed.enumerations[api as usize]);
    let case = Case {
        facts: &facts,
        devices: &cards.iter().map(ranking::Card::info).collect::<Vec<_>>(),
        problems: &problems,
    };
    let devices: Vec<_> = cards.iter().map(|card| probed.describe(card)).collect();
    let diagnoses = case.diagnose();
    let choice = selection::auto(&&probed);
    let reason = better_gpu(&diagnoses, choice.info.kind)
        .filter(|_| choice.selection.requested == crate::Selector::Auto);
    let reason = reason
        .map_or(choice.selection.reason, |cause| format!("a better GPU is out of reach: {cause}"));
    Report {
        auto: AutoChoice { name: choice.info.name, api: choice.info.api, reason },
        cards: (facts.cards.iter())
            .map(|card| Card {
                pci_address: card.address.clone(),
                vendor: card.vendor,
                kernel_driver: card.driver.clone(),
                reached: case.reaches(card),
            })
            .collect(),
        unavailable: problems
            .iter()
            .map(|(api, problem)| Unavailable { api: *api, reason: problem.message.clone() })
            .collect(),
        cuda_libraries: probes.iter().flat_map(|probe| probe.libraries.clone()).collect(),
        findings: failed_tests(&devices)
            .chain(diagnoses)
            .map(|diagnosis| diagnosis.finding)
            .collect(),
        devices,
    }
}

fn failed_tests(devices: &[DeviceReport]) -> impl Iterator<Item = Diagnosis> {
    let routes =
        || devices.iter().flat_map(|device| device.routes.iter().map(move |route| (device, route)));
    let working = routes()
        .find(|(_, route)| route.self_test.as_ref().is_some_and(|test| test.passed))
        .map_or(Api::Cpu, |(_, route)| route.api);
    routes().filter_map(move |(device, route)| {
        let error = route.self_test.as_ref()?.error.as_ref()?;
        let kind = if error.starts_with("its driver") {
            FindingKind::DriverCrashed
        } else {
            FindingKind::SelfTestFailed
        };
        let advice = "Update or reinstall that driver. Until then, name a route that works.";
        Some(problem(
            kind,
            format!("{} fails through {}: {error}", device.name, route.api),
            advice,
            packages::prefer(working),
        ))
    })
}

/// A machine known only through probes.
struct Probed<'a> {
    probes: &'a [Probe],
    enumerations: [Enumeration; Api::ALL.len()],
}

impl Probed<'_> {
    fn test(&self, route: &Route) -> Option<&RouteTest> {
        let index = self.enumerations[route.info.api as usize]
            .routes
            .iter()
            .position(|known| std::ptr::eq(&**known, route))?;
        self.probes.iter().find(|probe| probe.api == route.info.api)?.routes[index].test.as_ref()
    }

    fn describe(&self, card: &ranking::Card<'_>) -> DeviceReport {
        let info = card.info();
        let routes = card.routes.iter().map(|route| RouteReport {
            api: route.info.api,
            driver: route.info.driver.clone(),
            caveat: route.info.caveat.clone(),
            limits: route.info.limits,
            self_test: self.test(route).map(|test| test.result.clone()),
        });
        let free_bytes = card.routes.iter().find_map(|route| self.test(route)?.free_bytes);
        DeviceReport {
            name: info.name,
            kind: info.kind,
            pci_address: info.pci_address,
            memory_bytes: info.memory_bytes,
            free_bytes,
            hidden: info.hidden,
            routes: routes.collect(),
        }
    }
}

impl<'a> Machine<'a, ()> for &'a Probed<'_> {
    fn enumerate(&self, api: Api) -> &'a Enumeration {
        &self.enumerations[api as usize]
    }

    fn open(&self, route: &Route) -> Result<()> {
        match self.test(route).filter(|test| !test.opens && route.info.api != Api::Cpu) {
            Some(test) => Err(Error::Driver {
                device: route.info.to_string(),
                reason: test.result.error.clone().unwrap_or_default(),
            }),
            None => Ok(()),
        }
    }

    fn diagnose(&self, _: &[Api]) -> Option<String> {
        None
    }
}
