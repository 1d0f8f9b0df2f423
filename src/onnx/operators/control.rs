//! Branches and loops.

use super::{
    super::signature::{Port, Size},
    common::*,
};

pub(super) const OPERATORS: &[Operator] = &[
    operator("If", 1..=1, branch).outputs(ANY),
    operator("Loop", 0..=ANY, repeat).outputs(ANY),
    operator("Scan", 1..=ANY, scan).outputs(ANY),
];

fn branch(node: &mut Attributes<'_>) -> Built {
    let (when_true, when_false) = (
        node.required("then_branch", Attributes::body)?,
        node.required("else_branch", Attributes::body)?,
    );
    values(move |call| {
        call.run_body(if call.scalar(0)? { when_true } else { when_false }, Vec::new())
    })
}

/// Takes the next states from the results of a step, and adds the others to their series.
fn take_step(
    mut results: Vec<Value>,
    states: &mut Vec<Value>,
    series: &mut Vec<Vec<Value>>,
) -> Result<()> {
    if results.len() < states.len() {
        return Err(bad_input(format!(
            "its body gives too few outputs for its {} states",
            states.len()
        )));
    }
    let entries = results.split_off(states.len());
    series.resize(entries.len(), Vec::new());
    for (all, entry) in series.iter_mut().zip(entries) {
        // Pending work would keep the step's other values alive.
        entry.tensor()?.eval()?;
        all.push(entry);
    }
    *states = results;
    Ok(())
}

fn stacked(call: &Call<'_, '_>, entries: &[Value], axis: isize) -> Result<Tensor> {
    Tensor::stack(&entries.iter().map(|entry| call.local(entry)).collect::<Result<Vec<_>>>()?, axis)
}

fn repeat(node: &mut Attributes<'_>) -> Built {
    let body = node.required("body", Attributes::body)?;
    if !node.has_input(0) && !node.has_input(1) {
        return node.refuse("with neither a count nor a condition, and so no end");
    }
    values(move |call| {
        let count = call.optional(0, Call::scalar)?.unwrap_or(i64::MAX);
        let on_host = |tensor: Result<Tensor>| tensor.map(Value::host);
        let mut condition = if call.has(1) {
            call.value(1)?.clone()
        } else {
            on_host(Tensor::full(&[], true, call.host()))?
        };
        let (mut states, mut series) = (call.values_from(2)?, Vec::new());
        for step in 0..count {
            if call.has(1) && !call.read_one::<bool>(&condition)? {
                break;
            }
            let inputs = [on_host(Tensor::full(&[], step, call.host()))?, condition]
                .into_iter()
                .chain(states.iter().cloned());
            let mut results = call.run_body(body, inputs.collect())?.into_iter();
            condition = results.next().ok_or_else(|| bad_input("its body gives no condition"))?;
            take_step(results.collect(), &mut states, &mut series)?;
        }
        for (number, port) in call.body(body).declared.iter().skip(1 + states.len()).enumerate() {
            let all = series.get(number).map_or_else(
                || empty_series(port, call.device()),
                |entries| stacked(call, entries, 0),
            )?;
            states.push(Value::Device(all));
        }
        Ok(states)
    })
}

/// Of a loop that took no step. Only the file says what its entries would have been.
fn empty_series(Port { name, dtype, shape, .. }: &Port, device: &Device) -> Result<Tensor> {
    let dtype = dtype.ok_or_else(|| {
        bad_input(format!(
            "it took no step, and the file gives no type for `{name}`; add types with `onnx.shape_inference`"
        ))
    })?;
    let sizes =
        shape.iter().flatten().map(|size| if let Size::Fixed(size) = size { *size } else { 0 });
    Tensor::zeros(&[0].into_iter().chain(sizes).collect::<Vec<_>>(), dtype, device)
}

/// How each scanned input is read, or each series written.
struct Ways {
    axes: Vec<isize>,
    backwards: Vec<i64>,
}

impl Ways {
    fn axis(&self, number: usize) -> isize {
        self.axes.get(number).copied().unwrap_or(0)
    }

    fn is_backwards(&self, number: usize) -> bool {
        self.backwards.get(number).is_some_and(|&flag| flag != 0)
    }
}

struct Scan {
    body: usize,
    scanned: usize,
    inputs: Ways,
    outputs: Ways,
}

fn scan(node: &mut Attributes<'_>) -> Built {
    let has_batch = node.opset < 9;
    let mut ways = |axes, backwards| Ways {
        axes: node.axes(axes).unwrap_or_default(),
        backwards: node.ints(backwards).unwrap_or_default(),
    };
    let inputs =
        ways("scan_input_axes", if has_batch { "directions" } else { "scan_input_directions" });
    let outputs = ways("scan_output_axes", "scan_output_directions");
    let (body, scanned) = (
        node.required("body", Attributes::body)?,
        node.required("num_scan_inputs", Attributes::count)?,
    );
    if scanned > node.input_count() - usize::from(has_batch) {
        return node.refuse("with fewer inputs than its `num_scan_inputs`");
    }
    let scan = Scan { body, scanned, inputs, outputs };
    if !has_batch {
        return values(move |call| scan.run(call, call.values_from(0)?));
    }
    if node.has_input(0) {
        return node.refuse("with the `sequence_lens` of opset 8");
    }
    values(move |call| {
        let (inputs, mut series) = (call.values_from(1)?, Vec::new());
        for entry in 0..size_along(call.peek(1)?, 0)? {
            let own =
                inputs.iter().map(|all| call.local(all)?.at(&[entry as isize]).map(Value::Device));
            take_step(scan.run(call, own.collect::<Result<_>>()?)?, &mut Vec::new(), &mut series)?;
        }
        series.iter().map(|entries| stacked(call, entries, 0).map(Value::Device)).collect()
    })
}

impl Scan {
    fn run(&self, call: &mut Call<'_, '_>, mut states: Vec<Value>) -> Result<Vec<Value>> {
        let scanned = states.split_off(states.len() - self.scanned);
        let steps_first =
            |(number, value)| call.local(value)?.moveaxis(&[self.inputs.axis(number)], &[0]);
        let scanned: Vec<_> = scanned.iter().enumerate().map(steps_first).collect::<Result<_>>()?;
        let count = scanned[0].shape()[0];
        if let Some(other) = scanned.iter().find(|x| x.shape()[0] != count) {
            return Err(bad_input(format!(
                "its inputs have {count} and {} steps",
                other.shape()[0]
            )));
        }

        // With no steps, one on zeros tells the shapes of the series.
        let (initial, mut series) = (states.clone(), Vec::new());
        for step in 0..count.max(1) as isize {
            let entry = |(number, x): (usize, &Tensor)| match count {
                0 => Tensor::zeros(&x.shape()[1..], x.dtype(), x.device()),
                _ => x.at(&[if self.inputs.is_backwards(number) { -1 - step } else { step }]),
            };
            let entries = scanned.iter().enumerate().map(|own| entry(own).map(Value::Device));
            let inputs = states.iter().cloned().map(Ok).chain(entries).collect::<Result<_>>()?;
            take_step(call.run_body(self.body, inputs)?, &mut states, &mut series)?;
        }
        let mut results = if count == 0 { initial } else { states };
        for (number, mut entries) in series.into_iter().enumerate() {
            if self.outputs.is_backwards(number) {
                entries.reverse();
            }
            let axis = self.outputs.axis(number);
            results.push(Value::Device(stacked(call, &entries, axis)?.slice(axis, ..count)?));
        }
        Ok(results)
    }
}
