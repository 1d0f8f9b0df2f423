//! NumPy's subscripts, and regions. Each tensor holds its own row-major positions, so the expected values are those.

use anygpu::{DType, Device, Region, Result, Subscript, Tensor};

use crate::reference::{assert_refused, vector};

crate::cases! {
    Host: reading, writing, regions, refusals_change_nothing;
}

fn positions(device: &Device) -> Result<Tensor> {
    vector(&Vec::from_iter(0..24i32), device).reshape(&[2, 3, 4])
}

struct Row {
    subscripts: Vec<Subscript>,
    shape: &'static [usize],
    expected: &'static [i32],
}

fn rows(device: &Device) -> Result<Vec<Row>> {
    use Subscript::{At, Ellipsis, NewAxis};
    let indices = |values: &[i64]| Subscript::Tensor(vector(values, device));
    let backwards = Subscript::Slice { start: Some(-1), stop: Some(0), step: -2 };
    let mask = vector(&[true, false, false, false, true, false], device).reshape(&[2, 3])?;
    let column = Subscript::Tensor(vector(&[1, 0], device).reshape(&[2, 1])?);
    let row = |subscripts, shape, expected| Row { subscripts, shape, expected };
    Ok(vec![
        row(vec![At(-1), (1..).into(), backwards.clone()], &[2, 2], &[19, 17, 23, 21]),
        row(vec![Ellipsis, NewAxis, At(0), (..1).into()], &[2, 1, 1], &[0, 12]),
        row(vec![(&vector::<bool>(&[], device)).into()], &[0, 3, 4], &[]),
        row(vec![(5..9).into()], &[0, 3, 4], &[]),
        row(vec![(..).into(), indices(&[-1])], &[2, 1, 4], &[8, 9, 10, 11, 20, 21, 22, 23]),
        row(vec![At(0), indices(&[2, 0]), backwards.clone()], &[2, 2], &[11, 9, 3, 1]),
        row(vec![At(1), (..2).into(), indices(&[3, 0])], &[2, 2], &[15, 19, 12, 16]),
        row(vec![column, indices(&[2, 0]), At(1)], &[2, 2], &[21, 13, 9, 1]),
        row(vec![(&mask).into(), backwards], &[2, 2], &[3, 1, 19, 17]),
        row(vec![Subscript::REVERSED, Ellipsis, indices(&[])], &[2, 3, 0], &[]),
    ])
}

fn reading(device: &Device) -> Result<()> {
    let x = positions(device)?;
    let in_another_order = x.t().copy()?.t();
    for Row { subscripts, shape, expected } in rows(device)? {
        for x in [&x, &in_another_order] {
            let part = x.index(&subscripts)?;
            assert_eq!(
                (part.shape(), &part.to_vec::<i32>()?[..]),
                (shape, expected),
                "{subscripts:?}"
            );
        }
    }
    Ok(())
}

fn writing(device: &Device) -> Result<()> {
    for Row { subscripts, shape, expected } in rows(device)? {
        let negated = vector(expected, device).reshape(shape)? * -1;
        for values in [negated, Tensor::full(&[], 99, device)?] {
            let mut x = positions(device)?;
            x.assign_index(&subscripts, &values)?;
            let new = |own: i32| if values.ndim() == 0 { 99 } else { -own };
            let all = Vec::from_iter(
                (0..24).map(|own| if expected.contains(&own) { new(own) } else { own }),
            );
            assert_eq!(x.to_vec::<i32>()?, all, "{subscripts:?}");
        }
    }
    Ok(())
}

fn regions(device: &Device) -> Result<()> {
    let mut x = positions(device)?;
    let reversed =
        Region::whole(x.shape())?.reshape(&[24])?.unwrap().index(&[Subscript::REVERSED])?.unwrap();
    let transposed = reversed.reshape(&[4, 6])?.unwrap().permute(&[1, 0])?;
    assert_eq!(transposed.reshape(&[24])?, None);
    let diagonal = transposed.diagonal(-3)?;
    let repeated = diagonal.broadcast_to(&[2, 3])?;
    assert_eq!(x.index_region(&repeated, &[])?.to_vec::<i32>()?, [20, 13, 6, 20, 13, 6]);

    let values = vector(&[-1, -2], device);
    x.assign_region(&diagonal, &[(&vector(&[2, 0], device)).into()], &values)?;
    assert_eq!(x.index_region(&diagonal, &[])?.to_vec::<i32>()?, [-2, 13, -1]);
    assert_refused(x.assign_region(&repeated, &[], &values), &["read-only"]);
    assert_refused(values.index_region(&diagonal, &[]), &["24 elements"]);
    Ok(())
}

fn refusals_change_nothing(device: &Device) -> Result<()> {
    let device = &crate::isolated(device);
    let mut x = positions(device)?;
    let zero = Tensor::zeros(&[], DType::I32, device)?;
    let computed = vector(&[0, 1], device) * 3;
    assert_refused(
        x.assign_index(&[(..).into(), (&computed).into()], &zero),
        &["index 3", "size 3"],
    );
    assert_refused(x.index(&[(&computed).into(), (&computed).into()])?.verify(), &["index 3"]);
    assert_refused(x.index(&[Subscript::At(-3)]), &["index -3", "size 2"]);
    assert_refused(x.index(&vec![Subscript::At(0); 4]), &["4 axes"]);
    assert_refused(x.index(&[(&vector(&[true; 3], device)).into()]), &["[3]", "[2]"]);
    assert_refused(x.assign_index(&[Subscript::At(0)], &computed), &["[2]", "[3, 4]"]);
    assert_eq!(x.to_vec::<i32>()?, Vec::from_iter(0..24));
    Ok(())
}
