//! Pools.

use super::{
    common::*,
    window::{Slide, Unfolding, Window, each, options},
};
use crate::WindowOptions;

pub(super) const OPERATORS: &[Operator] = &[
    operator("MaxPool", 1..=1, max_pool).outputs(2),
    operator("AveragePool", 1..=1, average_pool),
    operator("LpPool", 1..=1, lp_pool),
    operator("MaxUnpool", 2..=3, max_unpool),
    operator("GlobalAveragePool", 1..=1, |_| unary(|x| x.mean_keepdims(&axes_from(2, x)))),
    operator("GlobalMaxPool", 1..=1, |_| unary(|x| x.max_keepdims(&axes_from(2, x)))),
    operator("GlobalLpPool", 1..=1, global_lp_pool),
];

fn slides_over(x: &Tensor, window: &Window) -> Result<Vec<Slide>> {
    window.slides(spatial_sizes(x)?, window.taps.as_deref().unwrap_or_default())
}

type Pool = fn(&Tensor, &[usize], &WindowOptions) -> Result<Tensor>;

/// anygpu's pools take at most half a window of padding, so more is added first.
fn pooled(x: &Tensor, slides: &[Slide], pool: Pool, fill: f64) -> Result<Tensor> {
    let (taps, padding) = (
        each(slides, |slide| slide.taps),
        each(slides, |slide| (slide.before, slide.reached_after())),
    );
    let y = match slides
        .iter()
        .all(|slide| slide.before.max(slide.reached_after()) <= slide.extent() / 2)
    {
        true => pool(x, &taps, &options(slides).uneven_padding(&padding))?,
        false => {
            pool(&x.pad(&[&[(0, 0); 2], &padding[..]].concat(), fill)?, &taps, &options(slides))?
        }
    };
    (2..).zip(slides).try_fold(y, |y, (axis, slide)| y.slice(axis, ..slide.output))
}

fn max_pool(node: &mut Attributes<'_>) -> Built {
    let (window, is_column_major) = (Window::of_pool(node)?, node.flag("storage_order", false));
    many(move |call| {
        let x = call.tensor(0)?;
        let slides = slides_over(&x, &window)?;
        let floats = if x.dtype().size() == 1 { x.cast(DType::F32) } else { x.clone() };
        let greatest = pooled(&floats, &slides, Tensor::max_pool, f64::NEG_INFINITY)?;
        let mut results = vec![greatest.cast(x.dtype())];
        if call.wants(1) {
            results.push(positions_of(&greatest, &floats, &slides, is_column_major)?);
        }
        Ok(results)
    })
}

/// Where in all of `x` each window's greatest value first occurs.
fn positions_of(
    greatest: &Tensor,
    x: &Tensor,
    slides: &[Slide],
    is_column_major: bool,
) -> Result<Tensor> {
    let unfolding = Unfolding::new(slides, x.device())?;
    let taps = unfolding.take(x)?;
    let is_best = (taps.equal(greatest.flatten_axes(2, -1)?.expand_dims(2)?) | taps.isnan())
        & &unfolding.is_inside;
    let best = is_best.cast(DType::U8).argmax_keepdims(&[2])?;
    let within = unfolding.positions.expand_dims(0)?.expand_dims(0)?.take_along_axis(&best, 2)?;

    let mut shape = x.shape().to_vec();
    let mut order = axes_from(0, x);
    if is_column_major {
        shape[2..].reverse();
        order[2..].reverse();
    }
    let numbers = counter(x.len(), x.device())?.reshape(&shape)?.permute(&order)?;
    numbers.flatten_axes(2, -1)?.take_along_axis(&within.squeeze(2)?, 2)?.reshape(greatest.shape())
}

fn average_pool(node: &mut Attributes<'_>) -> Built {
    let (window, counts_padding) = (Window::of_pool(node)?, node.flag("count_include_pad", false));
    // ONNX's reference counts what `ceil_mode` adds, and ONNX Runtime does not. Without dilation, PyTorch settles it.
    let is_dilated = node
        .counts("dilations")
        .is_some_and(|dilations| dilations.iter().any(|&dilation| dilation > 1));
    if is_dilated && counts_padding && node.flag("ceil_mode", false) {
        return node.refuse("with `dilations`, `ceil_mode` and `count_include_pad` together");
    }
    one(move |call| {
        let x = call.floats(0)?;
        let slides = slides_over(&x, &window)?;
        let mut means = widened(&pooled(&x, &slides, Tensor::avg_pool, 0.0)?);
        for (axis, slide) in (2..).zip(slides) {
            // What `ceil_mode` adds never counts.
            let [before, after] = if counts_padding { [slide.before, slide.after] } else { [0, 0] };
            if before < slide.before || after < slide.reached_after() {
                let places = slide.places(x.device())?;
                let counts = places.greater_equal(-(before as i64))
                    & places.less((slide.input + after) as i64);
                let shares = counts.cast(means.dtype()).mean(&[0])?;
                means /= along(&shares, axis, x.ndim())?;
            }
        }
        Ok(means.cast(x.dtype()))
    })
}

fn lp_pool(node: &mut Attributes<'_>) -> Built {
    let (window, order) = (Window::of_pool(node)?, node.count("p").unwrap_or(2) as f64);
    one(move |call| {
        let x = call.floats(0)?;
        let slides = slides_over(&x, &window)?;
        let means = pooled(&widened(&x).abs().pow(order), &slides, Tensor::avg_pool, 0.0)?;
        let taps = product(&each(&slides, |slide| slide.taps));
        Ok((means * taps as f64).pow(1.0 / order).cast(x.dtype()))
    })
}

fn global_lp_pool(node: &mut Attributes<'_>) -> Built {
    let order = node.count("p").unwrap_or(2) as f64;
    unary(move |x| {
        let ones = vec![1; spatial_sizes(x)?.len()];
        x.vector_norm(order, &axes_from(2, x))?.reshape(&[&x.shape()[..2], &ones].concat())
    })
}

fn max_unpool(node: &mut Attributes<'_>) -> Built {
    let window = Window::of_pool(node)?;
    one(move |call| {
        let (x, positions) = (call.tensor(0)?, call.tensor(1)?);
        check_shape(&positions, "the indices", x.shape())?;
        let slides =
            window.unfitted(spatial_sizes(&x)?, window.taps.as_deref().unwrap_or_default())?;
        let size = |slide: Slide| {
            let last_start = slide.input.saturating_sub(1).saturating_mul(slide.stride);
            last_start.saturating_add(slide.extent()).saturating_sub(slide.before + slide.after)
        };
        let shape = call
            .optional(2, Call::sizes)?
            .unwrap_or_else(|| [&x.shape()[..2], &each(&slides, size)].concat());
        let mut result = Tensor::zeros(&shape, x.dtype(), x.device())?.flatten()?;
        result.put_along_axis(&positions.flatten()?, &x.flatten()?, 0)?;
        result.reshape(&shape)
    })
}
