//! `anygpu devices`

use crate::{Format, Outcome, output};

pub fn run(format: &Format) -> Outcome {
    let devices = anygpu::devices();
    if format.json {
        return output::print_json(&devices);
    }
    let mut rows = vec![["RANK", "DEVICE", "KIND", "ROUTES", "MEMORY"].map(String::from).to_vec()];
    for (rank, device) in devices.iter().enumerate() {
        let routes: Vec<_> = device.routes.iter().map(ToString::to_string).collect();
        let memory = device.memory_bytes.map_or("-".into(), anygpu::internals::format_bytes);
        rows.push(vec![
            rank.to_string(),
            device.name.clone(),
            device.kind.to_string(),
            routes.join(", "),
            memory,
        ]);
    }
    output::print(output::table(&rows))?;
    for device in &devices {
        let hidden = device.hidden.iter().map(|setting| format!("hidden by {setting}"));
        for note in device.caveat.clone().into_iter().chain(hidden) {
            output::print(format_args!("{}: {note}", device.name))?;
        }
    }
    Ok(())
}
