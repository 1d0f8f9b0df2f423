//! Selection on machines that have misled other runtimes.

use std::{cell::RefCell, sync::Arc};

use super::{
    ranking::distinct,
    selection::{Machine, for_local_rank, prefer, require},
};
use crate::{
    Api::{self, *},
    DeviceInfo,
    DeviceKind::{self, Discrete, Integrated, Other, Software},
    Error, Result, Selector,
    backend::{Enumeration, Problem, Route, cpu},
};

fn route(name: &str, kind: DeviceKind, api: Api, address: &str) -> Route {
    let mut info = DeviceInfo::new(name, kind, api, "", cpu::enumerate().routes[0].info.limits);
    info.pci_address = Some(address.to_owned()).filter(|address| !address.is_empty());
    Route::new(info, |_| unreachable!("these tests open nothing"))
}

struct Pretend {
    enumerations: [Enumeration; Api::ALL.len()],
    broken: Vec<Api>,
    visible: Option<&'static str>,
    asked: RefCell<Vec<Api>>,
}

impl Pretend {
    fn new(routes: impl IntoIterator<Item = Route>) -> Self {
        let mut enumerations =
            Api::ALL.map(|api| if api == Cpu { cpu::enumerate() } else { Enumeration::default() });
        for route in routes {
            enumerations[route.info.api as usize].routes.push(Arc::new(route));
        }
        Self { enumerations, broken: Vec::new(), visible: None, asked: RefCell::default() }
    }

    fn chosen(&self, selector: &str) -> DeviceInfo {
        require(&self, &selector.parse().unwrap()).unwrap().info
    }

    fn listing(&self) -> Vec<Vec<Api>> {
        distinct(&self.cards(&Api::ALL)).map(|card| card.info().routes).collect()
    }
}

impl<'a> Machine<'a, ()> for &'a Pretend {
    fn enumerate(&self, api: Api) -> &'a Enumeration {
        self.asked.borrow_mut().push(api);
        &self.enumerations[api as usize]
    }

    fn open(&self, route: &Route) -> Result<()> {
        let failure = Error::Driver { device: route.info.to_string(), reason: "broken".into() };
        if self.broken.contains(&route.info.api) { Err(failure) } else { Ok(()) }
    }

    fn visible_devices(&self) -> Option<String> {
        self.visible.map(String::from)
    }

    fn diagnose(&self, _: &[Api]) -> Option<String> {
        None
    }
}

fn one_card_everywhere() -> Pretend {
    Pretend::new([
        route("NVIDIA GeForce RTX 3080", Discrete, OpenCl, "0000:01:00.0"),
        route("NVIDIA GeForce RTX 3080/PCIe/SSE2", Other, Gl, ""),
        route("NVIDIA GeForce RTX 3080", Discrete, Vulkan, "0000:01:00.0"),
        route("GeForce RTX 3080", Discrete, Cuda, "0000:01:00.0"),
    ])
}

#[test]
fn discrete_wins_in_either_order() {
    let intel = || route("Intel HD", Integrated, Vulkan, "");
    let nvidia = || route("NVIDIA GT", Discrete, Vulkan, "");
    for machine in [Pretend::new([intel(), nvidia()]), Pretend::new([nvidia(), intel()])] {
        for selector in ["auto", "gpu", "discrete", "vulkan", "WGPU:0", "name:nvidia"] {
            assert_eq!(machine.chosen(selector).name, "NVIDIA GT");
        }
        assert_eq!(machine.chosen("gpu:1").name, "Intel HD");
        assert_eq!(machine.chosen("integrated").name, "Intel HD");
    }
}

#[test]
fn a_gpu_on_a_later_opencl_platform_wins() {
    let mut machine = Pretend::new([
        route("pthread", Software, OpenCl, ""),
        route("gfx1030", Discrete, OpenCl, ""),
    ]);
    machine.enumerations[OpenCl as usize]
        .problems
        .push(Problem::other("the first platform failed"));
    assert_eq!(machine.chosen("opencl").name, "gfx1030");
    assert_eq!(machine.chosen("auto").name, "gfx1030");
}

#[test]
fn hardware_under_gl_beats_software_under_vulkan() {
    let machine =
        Pretend::new([route("llvmpipe", Software, Vulkan, ""), route("Quadro", Other, Gl, "")]);
    assert_eq!(machine.chosen("auto").api, Gl);
    assert_eq!(machine.chosen("wgpu").api, Gl);
    assert_eq!(machine.chosen("vulkan").name, "llvmpipe");
}

#[test]
fn dozen_is_listed_with_its_caveat() {
    let mut dozen = route("Microsoft Direct3D12 (RTX 4070)", Discrete, Vulkan, "");
    dozen.info.caveat = Some("not conformant".into());
    let machine = Pretend::new([route("llvmpipe", Software, Vulkan, ""), dozen]);
    assert_eq!(machine.chosen("auto").caveat.as_deref(), Some("not conformant"));
}

#[test]
fn a_container_with_only_cuda_uses_it() {
    let machine = Pretend::new([
        route("llvmpipe", Software, Vulkan, ""),
        route("Tesla T4", Discrete, Cuda, ""),
    ]);
    assert_eq!(machine.chosen("auto").api, Cuda);
}

#[test]
fn one_card_under_several_apis_is_one_device() {
    assert_eq!(one_card_everywhere().listing(), [vec![Cuda, Vulkan, Gl, OpenCl], vec![Cpu]]);
}

#[test]
fn identical_cards_stay_apart() {
    let colliding = Pretend::new((0..4).map(|_| route("RTX 3090", Discrete, Dx12, "0000:01:00.0")));
    assert_eq!(colliding.listing()[..4], [[Dx12]; 4]);

    let at = |api, bus| route("RTX 3090", Discrete, api, &format!("0000:0{bus}:00.0"));
    let pair = Pretend::new([
        at(Cuda, 1),
        at(Cuda, 2),
        at(Vulkan, 2),
        at(Vulkan, 1),
        route("RTX 3090", Other, Gl, ""),
    ]);
    assert_eq!(pair.listing(), [vec![Cuda, Vulkan], vec![Cuda, Vulkan], vec![Cpu]]);
    assert!(require(&&pair, &Selector::Gpu.nth(2)).is_err());
    assert_eq!(pair.chosen("gl").api, Gl);
    assert_eq!(pair.chosen("cuda:1").pci_address.unwrap(), "0000:02:00.0");
}

/// Two NVIDIA cards, of which CUDA lists some, and an integrated GPU.
fn cluster_node(visible: &'static str, cuda: &[u8]) -> Pretend {
    let card = |api, bus: u8| {
        let mut route =
            route(&format!("NVIDIA A{bus}"), Discrete, api, &format!("0000:0{bus}:00.0"));
        route.uuid = (api != Vulkan).then_some([0xa0 + bus; 16]);
        route
    };
    let others = [
        card(Vulkan, 2),
        card(Vulkan, 1),
        card(OpenCl, 1),
        card(OpenCl, 2),
        route("Intel HD", Integrated, Vulkan, ""),
    ];
    Pretend {
        visible: Some(visible),
        ..Pretend::new(cuda.iter().map(|&bus| card(Cuda, bus)).chain(others))
    }
}

#[test]
fn hidden_cards_are_passed_over_on_every_api() {
    for (visible, cuda, expected) in [
        ("", &[][..], "Intel HD"),
        ("-1,0", &[], "Intel HD"),
        ("2", &[], "Intel HD"),
        ("1", &[], "NVIDIA A2"),
        ("GPU-a2a2a2a2-a2", &[], "NVIDIA A2"),
        ("GPU-ffff", &[], "Intel HD"),
        // CUDA puts its fastest card first.
        ("0", &[2], "NVIDIA A2"),
    ] {
        let machine = cluster_node(visible, cuda);
        for selector in ["auto", "gpu", "gpu:0"] {
            assert_eq!(machine.chosen(selector).name, expected, "{visible}");
        }
        let reason = prefer(&&machine, &Selector::Auto).selection.reason;
        assert!(
            reason.contains(&format!("CUDA_VISIBLE_DEVICES={visible:?} hides NVIDIA A1")),
            "{reason}"
        );
        assert_eq!(
            [machine.chosen("vulkan").name, machine.chosen("name:a1").name],
            ["NVIDIA A1"; 2]
        );
        assert!(machine.chosen("name:a1").hidden.is_some());
    }
    let message = require(&&cluster_node("", &[]), &Selector::Discrete).err().unwrap().to_string();
    assert!(message.contains("hides NVIDIA A1, NVIDIA A2"), "{message}");
    assert!((&cluster_node("1,0", &[])).cards(&Api::ALL).iter().all(|card| card.hidden.is_none()));
}

#[test]
fn a_card_that_cuda_lists_but_cannot_compile_for_is_visible() {
    let mut machine = cluster_node("0", &[]);
    let problem =
        Problem { pci_address: Some("0000:02:00.0".into()), ..Problem::other("no NVRTC") };
    machine.enumerations[Cuda as usize].problems.push(problem);
    assert_eq!(machine.chosen("auto").name, "NVIDIA A2");
}

#[test]
fn naming_an_api_asks_no_other() {
    let machine = one_card_everywhere();
    assert_eq!(machine.chosen("vulkan").api, Vulkan);
    assert_eq!(*machine.asked.borrow(), [Vulkan]);
}

#[test]
fn a_route_that_fails_gives_way_to_the_next() {
    let machine = Pretend { broken: vec![Cuda], ..one_card_everywhere() };
    let choice = prefer(&&machine, &Selector::Auto);
    assert_eq!((choice.info.api, choice.selection.skipped.len()), (Vulkan, 1));
    let choice = prefer(&&machine, &Selector::Cuda);
    assert_eq!(choice.info.api, Vulkan);
    assert!(choice.selection.fallback.unwrap().cause.contains("broken"));
}

#[test]
fn software_is_never_a_gpu() {
    let machine = Pretend::new([route("llvmpipe", Software, Vulkan, "")]);
    assert_eq!(machine.chosen("auto").api, Cpu);
    let choice = prefer(&&machine, &Selector::Gpu);
    assert_eq!((choice.info.api, choice.selection.fallback.unwrap().found.len()), (Cpu, 2));
    let message = require(&&machine, &Selector::Discrete).err().unwrap().to_string();
    assert!(
        message.contains("`discrete`") && message.contains("llvmpipe [vulkan, software driver]"),
        "{message}"
    );
    assert!(require(&&machine, &Selector::Vulkan.nth(usize::MAX)).is_err());
}

#[test]
fn selectors_parse_or_list_the_choices() {
    for text in ["auto", "dx12", "opencl:3", "name:RTX 3080"] {
        assert_eq!(text.parse::<Selector>().unwrap().to_string(), text);
    }
    for text in ["", "nvidia", "cuda:", "cuda:-1", "name:", "gpu:1:2"] {
        assert!(text.parse::<Selector>().unwrap_err().to_string().contains("name:TEXT"), "{text}");
    }
}

/// What each of four ranks takes.
fn dealt(machine: &Pretend, selector: &str) -> [DeviceInfo; 4] {
    [0, 1, 2, 3].map(|local_rank| {
        let own = for_local_rank(&machine, selector.parse().unwrap(), local_rank);
        machine.chosen(&own.map_or(selector.into(), |own| own.to_string()))
    })
}

#[test]
fn ranks_take_the_gpus_in_turn() {
    let machine = Pretend::new([
        route("NVIDIA", Discrete, Cuda, "0000:01:00.0"),
        route("NVIDIA", Discrete, Vulkan, "0000:01:00.0"),
        route("AMD", Discrete, Vulkan, "0000:02:00.0"),
        route("Intel HD", Integrated, Vulkan, "0000:00:02.0"),
        route("llvmpipe", Software, Vulkan, ""),
    ]);
    let taken = |selector: &str| dealt(&machine, selector).map(|info| info.name);
    assert_eq!(taken("auto"), ["NVIDIA", "AMD", "NVIDIA", "AMD"]);
    assert_eq!(taken("vulkan"), ["AMD", "NVIDIA", "AMD", "NVIDIA"]);
    assert_eq!(taken("cuda"), ["NVIDIA"; 4]);
    assert_eq!(taken("gpu:1"), ["AMD"; 4]);
}

#[test]
fn ranks_share_a_discrete_gpu_and_leave_the_integrated_one() {
    let laptop = Pretend::new([
        route("Intel HD", Integrated, Vulkan, ""),
        route("NVIDIA GT", Discrete, Vulkan, ""),
    ]);
    assert_eq!(dealt(&laptop, "auto").map(|info| info.name), ["NVIDIA GT"; 4]);
}

#[test]
fn routes_that_cannot_tell_identical_cards_apart_are_not_more_cards() {
    let at = |bus| route("RTX 3090", Discrete, Vulkan, &format!("0000:0{bus}:00.0"));
    let vague = |api| route("RTX 3090", if api == Gl { Other } else { Discrete }, api, "");
    let pair = || Pretend::new([at(1), at(2), vague(Dx12), vague(Dx12), vague(Gl), vague(OpenCl)]);
    assert_eq!(pair().listing(), [[Vulkan], [Vulkan], [Cpu]]);
    let addresses = dealt(&pair(), "auto").map(|info| info.pci_address.unwrap());
    assert_eq!(addresses[..], ["0000:01:00.0", "0000:02:00.0"].repeat(2));
    // They still serve when the others do not open.
    assert_eq!(Pretend { broken: vec![Vulkan], ..pair() }.chosen("auto").api, Dx12);

    let one_known = Pretend::new([at(1), vague(Dx12), vague(Dx12)]);
    assert_eq!(one_known.listing(), [[Vulkan], [Dx12], [Cpu]]);
}
